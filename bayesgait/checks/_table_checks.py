"""Checks of the table as a whole: agreement, intransitive triples and calibration."""

import numpy as np
import torch

from bayesgait.checks._alarms import Family
from bayesgait.checks._alpha import krippendorff_alpha
from bayesgait.checks._questions import Questions, pairs_within, place_within
from bayesgait.checks._replication import Draw
from bayesgait.classes._result import ClassFit
from bayesgait.core._ids import Index
from bayesgait.core._labels import grade_mask
from bayesgait.runs._fit import Fit

BINS = 10
_WEDGES = 5_000_000
_TRIPLES = 100_000


def check_alpha(questions: Questions, tables: np.ndarray) -> Family:
    """Krippendorff's alpha, for each attribute, on the questions that two annotators or more answered."""
    labels, voters = questions.labels, np.bincount(questions.question[questions.votes[0]])
    rows = np.flatnonzero((voters[questions.question] > 1) & (labels.item != labels.second))
    counts = np.bincount(labels.attribute[rows], minlength=len(labels.attributes))
    alpha = np.full((len(tables), len(counts)), np.nan)
    if len(rows):
        alpha = krippendorff_alpha(labels.select(rows), tables[:, rows])
    # Alpha is undefined where all the answers are the same, which for a replicate is perfect agreement.
    alpha[1:] = np.nan_to_num(alpha[1:], nan=1.0)
    counts, keys = counts * np.isfinite(alpha[0]), {"attribute": labels.attributes}
    return Family("alpha", counts, alpha, keys, reach=2, negligible=0.03)


def check_triples(questions: Questions, tables: np.ndarray, rng: np.random.Generator) -> Family:
    """Among three items of which each two were compared, the share whose mean grades run in a circle."""
    labels = questions.labels
    triples, attribute = _triples(questions, rng)
    counts = np.bincount(attribute, minlength=len(labels.attributes))
    circles = np.zeros((len(tables), len(counts)))
    for found, answers in zip(circles, tables, strict=True):
        wins = np.sign(np.bincount(questions.question, questions.grades[questions.aligned(answers)]))
        circular = np.abs(wins[triples[0]] + wins[triples[1]] - wins[triples[2]]) == 3
        found[:] = np.bincount(attribute, circular, len(counts)) / counts.clip(min=1)
    # One label can turn a pair, and with it some of the triples that the pair is in.
    reach = max(1.0, 0.25 * triples.size / max(1, len(np.unique(triples))))
    return Family("intransitive", counts, circles, {"attribute": labels.attributes}, reach, negligible=0.01)


def _triples(questions: Questions, rng: np.random.Generator) -> tuple[Index, Index]:
    """(3, T) the questions (a, b), (b, c) and (a, c) for items a < b < c, and (T,) their attributes."""
    labels = questions.labels
    assert labels.second is not None
    size, row = len(labels.items), np.unique(questions.question, return_index=True)[1]
    low = labels.attribute[row] * size + np.minimum(labels.item, labels.second)[row]
    high = np.maximum(labels.item, labels.second)[row]
    key = low * size + high  # Rising, because that is how questions are numbered.
    edges = rng.permutation(np.flatnonzero(low % size != high))
    edges = edges[np.argsort(low[edges], kind="stable")]
    place = place_within(low[edges])
    most = np.searchsorted(np.bincount(place, place).cumsum(), _WEDGES, side="right")
    edges = np.sort(edges[place < most])
    near, far = (edges[side] for side in pairs_within(low[edges]))
    wanted = (low[near] // size * size + high[near]) * size + high[far]
    between = np.searchsorted(key, wanted).clip(max=len(key) - 1)
    closed = np.sort(rng.permutation(np.flatnonzero(key[between] == wanted))[:_TRIPLES])
    return np.stack([near[closed], between[closed], far[closed]]), low[near[closed]] // size


class Calibration:
    """How often an answer is given, among the possible answers that the model gives about the same chance.

    A class label's chance comes from its item's other labels, since a sampled class has seen that label.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit, labels = fit, fit.labels
        self._possible = slice(None) if labels.scales is None else grade_mask(labels)[labels.attribute]

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        chances = draw.probabilities
        if isinstance(self._fit, ClassFit):
            one, given = slice(draw.number, draw.number + 1), torch.tensor(answers, device="cpu")
            chances = self._fit.posterior.held_out_probabilities(one, given)[0].numpy()
        bins = (chances * (BINS * (1 - 1e-6))).astype(np.intp).clip(max=BINS - 1)
        hits = np.bincount(bins[np.arange(len(answers)), answers], minlength=BINS)
        bins, chances = bins[self._possible].ravel(), chances[self._possible].ravel()
        return np.stack([hits, np.bincount(bins, chances, BINS), np.bincount(bins, minlength=BINS)])

    def families(self, values: np.ndarray) -> list[Family]:
        hits, predicted, possible = values.swapaxes(0, 1)
        # A bin's members change from draw to draw, so a replicate is judged by its own excess.
        shares = (predicted[0] + hits - predicted) / possible[0].clip(min=1)
        names = [f"{low / BINS:.1f} to {(low + 1) / BINS:.1f}" for low in range(BINS)]
        return [Family("calibration", possible[0], shares, {"detail": names}, negligible=0.03)]
