"""Hashes of what a fit read, as parsed: the same data saved another way has the same hash."""

import pandas as pd
from torch import nn

from bayesgait.core._labels import Labels
from bayesgait.inputs._base import Inputs, digest
from bayesgait.runs._fit import Fit


def input_hashes(
    labels: Labels,
    inputs: Inputs | None,
    gold: pd.DataFrame | None,
    encoder: nn.Module | None,
    start: Fit | None,
) -> dict[str, str]:
    ids = (labels.items, labels.annotators, labels.attributes, labels.scale)
    rows = (labels.item, labels.second, labels.annotator, labels.attribute, labels.answer)
    hashes = {"labels": digest(labels.kind, *ids, *rows)}
    if inputs is not None:
        hashes[inputs.kind] = inputs.digest()
    if gold is not None:
        hashes["gold"] = digest(tuple(gold["item"]), tuple(gold["label"]))
    if encoder is not None:
        hashes["encoder"] = digest(*(value.cpu().double().numpy() for value in encoder.state_dict().values()))
    if start is not None:
        hashes["start"] = digest(*start.posterior.record.hashes.values())
    return hashes
