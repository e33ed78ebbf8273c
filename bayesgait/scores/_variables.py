"""A score fit's draws under named dimensions, for ArviZ."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import pyro
import torch
from torch import Tensor

from bayesgait.core._errors import InputError
from bayesgait.runs._record import Variables
from bayesgait.scores._guide import latent_sites
from bayesgait.scores._likelihood import Terms
from bayesgait.scores._model import in_common_unit, shared_sites

if TYPE_CHECKING:
    from bayesgait.scores._posterior import ScorePosterior


def score_coordinates(posterior: "ScorePosterior") -> dict[str, Sequence[Hashable]]:
    labels = posterior.labels
    return {
        "item": labels.items,
        "attribute": labels.attributes,
        "annotator": labels.annotators,
        "perceived": labels.scale,
        "answer": labels.scale,
        "boundary": [f"{low}|{high}" for low, high in zip(labels.scale, labels.scale[1:], strict=False)],
    }


def score_variables(posterior: "ScorePosterior", terms: Terms, shared: dict[str, Tensor]) -> Variables:
    """Scores are centred. Terms that the model holds fixed are left out."""
    variables: Variables = {
        "score": (("item", "attribute"), terms["score"] - posterior.centre_of(terms["score"]))
    }
    habit = ("annotator", "attribute") if posterior.per_attribute else ("annotator",)
    dimensions = {"ambiguity": ("item", "attribute"), "boundaries": ("attribute", "boundary")}
    dimensions_of_habits = {"acuity": (), "width": (), "offset": (), "transition": ("perceived", "answer")}
    for name, value in terms.items():
        if name == "score" or (len(value) > 1 and torch.equal(value[0], value[-1])):
            continue
        if name in dimensions:
            variables[name] = (dimensions[name], value)
        else:
            by_habit = (
                value.unflatten(1, (len(posterior.labels.annotators), -1))
                if posterior.per_attribute
                else value
            )
            variables[name] = (habit + dimensions_of_habits[name], by_habit)
    for name, value in shared.items():
        if name in ("gap", "location"):  # The boundaries say the same.
            continue
        own = tuple(f"{name}_dim_{axis}" for axis in range(value.dim() - 1))
        variables[name] = (("attribute",) if name == "score_scale" else own, value)
    return variables


@torch.no_grad()
def prior_draws(posterior: "ScorePosterior", count: int) -> tuple[Terms, dict[str, Tensor]]:
    """Draws of the terms and shared sites before any label, and with items taken as independent."""
    if posterior.model is None:
        raise InputError(
            "The prior of this run is a custom model's. Pass it: bayesgait.load(path, model=...)."
        )
    data = posterior.data.rows(slice(0, 1))
    names = latent_sites(posterior.model, data)
    traces = [pyro.poutine.trace(posterior.model).get_trace(data).nodes for _ in range(count)]
    sites = {name: torch.stack([trace[name]["value"] for trace in traces]) for name in names}
    sites = in_common_unit(sites, data)
    return posterior.model.derive(sites, data), shared_sites(sites)
