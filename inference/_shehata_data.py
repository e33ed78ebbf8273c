"""The data sets of the Shehata study: their labels, their walks' frozen descriptors, and their splits."""

import argparse
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _shehata_protocols import Mask, pair_split, walker_folds
from _study import run_cells

import bayesgait as bg
from bayesgait.core._errors import InputError
from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels, make_labels
from bayesgait.core._runtime import isolated, resolve_device
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.encoders._build import build_encoder
from bayesgait.inputs._base import digest
from bayesgait.inputs._space import InputSpace
from bayesgait.inputs.silhouettes._describe import describe
from bayesgait.inputs.silhouettes._read import Silhouettes, read_silhouettes
from bayesgait.runs._hashes import input_hashes
from bayesgait.shehata._scorer import side_by_side
from bayesgait.simulate._annotators import Panel
from bayesgait.simulate._scores import _pairs
from bayesgait.simulate._walkers import draw_walkers, render_walker

ATTRIBUTES = ["arm_swing", "cadence"]
"""One that shows in the poses, and one that shows only in their timing."""
PANELS = {
    3: ("careful",) * 2 + ("noisy",) * 2 + ("biased", "narrow"),
    7: ("careful",) * 4 + ("noisy",) * 2 + ("random", "reversed", "biased", "narrow"),
}


@dataclass(frozen=True, eq=False)
class Keyed:
    """A cell's argument that stands in the cell's key by a hash of what it holds."""

    value: object
    key: str

    def __str__(self) -> str:
        return self.key


@dataclass(frozen=True, eq=False)
class Split:
    """One seed's fold. ``inputs`` is (I, D), for ``labels.items``, and ``encoding`` is seconds per walk."""

    seed: int
    labels: Labels
    train_rows: Mask
    test_rows: Mask
    inputs: torch.Tensor
    encoding: float

    @property
    def train(self) -> Labels:
        return self.labels.select(self.train_rows)

    @property
    def test(self) -> Labels:
        return self.labels.select(self.test_rows)

    def tenth(self) -> "Split":
        """With a tenth of the training pairs, each with all its labels. Tuning needs at least two."""
        tenth = pair_split(self.train, seed=self.seed, least=2)[1]
        rows = np.zeros_like(self.train_rows)
        rows[np.flatnonzero(self.train_rows)[tenth]] = True
        return replace(self, train_rows=rows)

    def __str__(self) -> str:
        labels = input_hashes(self.labels, None, None, None, None)["labels"]
        return digest(self.seed, labels, self.train_rows, self.test_rows, self.inputs.numpy())


def simulated(grades: int, args: argparse.Namespace) -> list[Split]:
    """The paper's shapes: a ring of 1,200 walkers in six folds, or 1,200 pairs of 2,400 walkers."""
    pairs = 30 if args.quick else 1200
    (walks,) = run_cells(_describe_simulated, [{"count": 2 * pairs, **_encoder_options(args)}], args)
    walkers, panel = draw_walkers(2 * pairs, seed=0), Panel(PANELS[grades], grades)
    splits = []
    for seed in range(args.seeds):
        rng = np.random.default_rng([seed, grades])
        sides = _pairs(pairs, pairs, rng) if grades == 3 else rng.permutation(2 * pairs).reshape(2, -1)
        labels = make_labels("comparisons", panel.ask(walkers, sides, ATTRIBUTES, rng))
        if grades == 3:
            masks = walker_folds(labels, seed=seed, folds=2 if args.quick else 6, most_pairs=(800, 100))
        else:
            masks = [pair_split(labels, seed=seed)]
        splits += _reduced(seed, labels, masks, walks, args)
    return splits


def from_files(
    labels_file: Path, test_file: Path | None, folder: Path, args: argparse.Namespace
) -> list[Split]:
    labels = bg.read_labels(labels_file)
    if labels.kind != "comparisons":
        raise InputError(f"{labels_file} holds {labels.kind}, and this study is of comparisons.")
    given = len(labels)
    if test_file is not None:
        test = bg.read_labels(test_file, kind="comparisons", scale=labels.scale)
        labels = make_labels(
            "comparisons", pd.concat([labels.to_frame(), test.to_frame()]), scale=labels.scale
        )
    found = read_silhouettes(folder, items=labels.items, views=args.views)
    (walks,) = run_cells(_describe, [{"walks": Keyed(found, found.digest()), **_encoder_options(args)}], args)
    protocol = args.protocol or ("folds" if len(labels.scale) <= 3 else "pairs")
    splits = []
    for seed in range(args.seeds):
        if test_file is not None:
            masks = [(np.arange(len(labels)) < given, np.arange(len(labels)) >= given)]
        elif protocol == "folds":
            masks = walker_folds(labels, seed=seed, most_pairs=args.most_pairs)
        else:
            masks = [pair_split(labels, seed=seed)]
        splits += _reduced(seed, labels, masks, walks, args)
    return splits


def _encoder_options(args: argparse.Namespace) -> dict:
    """Published weights give the paper's embedding. An untrained network gets two simple images beside it."""
    blocks = ("embedding",) if args.encoder_weights else ("embedding", "shape", "motion")
    settings = EncoderSettings(motion=False, mirror=False, describe=blocks)
    with isolated(0):
        encoder = build_encoder(settings, args.encoder_weights)
    key = digest(*(value.numpy() for value in encoder.state_dict().values()))
    return {
        "encoder": Keyed(encoder, key),
        "settings": Keyed(settings, repr(blocks)),
        "device": Keyed(resolve_device(args.device), ""),
    }


def _describe_simulated(count: int, **options) -> dict:
    walkers = draw_walkers(count, seed=0).to_dict("records")
    # A few at a time: the drawings of all would take gigabytes.
    parts = [
        read_silhouettes({row["item"]: render_walker(row) for row in walkers[start : start + 100]})
        for start in range(0, count, 100)
    ]
    walks = Silhouettes((row["item"] for row in walkers), (clips for part in parts for clips in part.clips))
    return _describe(Keyed(walks, ""), **options)


def _describe(walks: Keyed, encoder: Keyed, settings: Keyed, device: Keyed) -> dict:
    clock = time.process_time if device.value.type == "cpu" else time.perf_counter
    started = clock()
    blocks = describe(encoder.value, walks.value, settings.value, device.value)
    blocks = {name: block.cpu().numpy() for name, block in blocks.items()}
    return {"items": walks.value.items, "blocks": blocks, "seconds": (clock() - started) / len(walks.value)}


def _reduced(
    seed: int, labels: Labels, masks: list[tuple[Mask, Mask]], walks: dict, args: argparse.Namespace
) -> list[Split]:
    at = positions(walks["items"], labels.items)
    blocks = {name: block[at] for name, block in walks["blocks"].items()}
    keyed = Keyed(blocks, digest(*blocks.values()))
    cells = [
        {
            "blocks": keyed,
            "seen": np.union1d(labels.item[rows], labels.second[rows]).tolist(),
            "size": args.components,
        }
        for rows, _ in masks
    ]
    return [
        Split(seed, labels, *rows, torch.from_numpy(inputs), walks["seconds"])
        for rows, inputs in zip(masks, run_cells(_principal_components, cells, args), strict=True)
    ]


def _principal_components(blocks: Keyed, seen: list[int], size: int) -> np.ndarray:
    """(I, at most ``size``), on axes that only the training walks decide."""
    tensors = {name: torch.from_numpy(block) for name, block in blocks.value.items()}
    table = side_by_side(
        InputSpace.fit({name: block[seen] for name, block in tensors.items()}).transform(tensors)
    )
    axes = torch.linalg.eigh(table[seen].T @ table[seen]).eigenvectors.flip(1)
    return (table @ axes[:, : min(size, len(seen) - 1)]).numpy()
