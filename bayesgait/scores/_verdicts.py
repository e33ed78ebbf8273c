"""Judging annotators of scores by their response curves, P(answer | signal).

Acuity, width and the transition matrix trade off against each other, and only the curve that they make
together is well determined. The signal is the difference of scores, or for ratings the score.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.runs._record import INTERVAL
from bayesgait.scores._bins import bin_probabilities
from bayesgait.scores._likelihood import Terms, standardise

_DRAWS = 200
_NODES = 13
_FEWEST_LABELS = 15
_SURE = 0.9
_BIAS, _NARROW, _ONE_NOTE = 0.25, 0.7, 0.8


def response_curves(terms: Terms, signal: Tensor, attribute: int, *, paired: bool) -> Tensor:
    """(S, H, G, K) at (G,) or (S, G) signals, for items of the common ambiguity."""
    habits = (terms[name][..., None] for name in ("acuity", "width", "offset"))
    boundaries = terms["boundaries"][:, attribute].T[..., None, None]
    edges = standardise(boundaries, signal[..., None, :], 2.0 if paired else 1.0, *habits)
    bins = bin_probabilities(edges).movedim(0, -1)
    return bins @ terms["transition"] if "transition" in terms else bins


def consensus(terms: Terms) -> Terms:
    """The same terms with one annotator, who has no habits."""
    one = torch.ones_like(terms["acuity"][:, :1])
    kept = {name: value for name, value in terms.items() if name != "transition"}
    return kept | {"acuity": one, "width": one, "offset": 0 * one}


def habit_table(
    terms: Terms, measured: Tensor, counts: Tensor, grades: Tensor, *, paired: bool
) -> pd.DataFrame:
    """One row per set of habits.

    ``measured`` (I, R) marks the items with labels, ``counts`` is (H, R) labels, and ``grades`` is (K,).
    """
    step = max(1, len(terms["score"]) // _DRAWS) | 1  # Odd, because SVI's draws come in mirrored pairs.
    size = max(1, 2_000_000 // (len(counts) * _NODES * len(grades)))
    thinned = {name: value[::step].split(size) for name, value in terms.items()}
    parts = [dict(zip(thinned, values, strict=True)) for values in zip(*thinned.values(), strict=True)]
    shares = (counts + 1e-9) / (counts + 1e-9).sum(1, keepdim=True)
    found = torch.cat([_statistics(part, measured, shares, grades, paired) for part in parts], 1)
    correlation, bias, spread, top = found
    labels = counts.sum(1)
    reliability = correlation.abs()
    lower, upper = np.quantile(reliability.numpy(), INTERVAL, axis=0)
    table = {
        "labels": labels.numpy().astype(np.int64),
        "reliability": reliability.mean(0).numpy(),
        "verdict": _verdicts(correlation, bias, spread, top, labels),
        "reliability_lower": lower,
        "reliability_upper": upper,
        "correlation": correlation.mean(0).numpy(),
        "bias": bias.mean(0).numpy(),
        "spread": spread.mean(0).numpy(),
    }
    return pd.DataFrame(table)


def _statistics(terms: Terms, measured: Tensor, shares: Tensor, grades: Tensor, paired: bool) -> Tensor:
    """(4, S, H), over Gaussian signals with the labelled items' variance, averaged over attributes.

    They are: the correlation of answer and signal; the mean answer less the consensus's, and the answers' sd,
    both in units of the consensus's sd; and the share of the commonest answer.
    """
    nodes = torch.linspace(-2.7, 2.7, _NODES, device=grades.device)
    mass = (-nodes.square() / 2).softmax(0)
    total = torch.zeros((), device=grades.device)
    for attribute, known in enumerate(measured.T):
        scores = terms["score"][:, known if known.any() else ~known, attribute]
        sd = scores.std(1, correction=0, keepdim=True)
        signal = 2**0.5 * sd * nodes if paired else scores.mean(1, keepdim=True) + sd * nodes
        moments = []
        for whose in (terms, consensus(terms)):
            curves = response_curves(whose, signal, attribute, paired=paired)
            usage, expected = mass @ curves, curves @ grades
            mean = usage @ grades
            deviation = (usage @ grades.square() - mean.square()).clamp_min(1e-6).sqrt()
            correlation = expected @ (mass * nodes) / (deviation * (mass @ nodes.square()).sqrt())
            moments.append((correlation, mean, deviation, usage.amax(-1)))
        (correlation, mean, deviation, top), (_, usual_mean, usual_deviation, _) = moments
        found = torch.stack(
            [correlation, (mean - usual_mean) / usual_deviation, deviation / usual_deviation, top]
        )
        total = total + found * shares[:, attribute]
    return total


def _verdicts(correlation: Tensor, bias: Tensor, spread: Tensor, top: Tensor, labels: Tensor) -> np.ndarray:
    def chance(event: Tensor) -> np.ndarray:
        return event.float().mean(0).numpy()

    # A hard task lowers everyone's correlation, so "uninformative" is relative to the better annotators.
    strength = correlation.abs().mean(0)
    floor = max(0.1, 0.4 * float(strength[labels >= labels.median()].quantile(0.75)))
    uninformative = chance(correlation.abs() < floor)
    one_note = chance(top > _ONE_NOTE) > 0.5
    enough = labels.numpy() >= _FEWEST_LABELS
    rules = {
        "unsure": ~enough,
        "reversed": (chance(correlation < 0) > 0.95) & (uninformative < 0.5),
        "random": (uninformative > 0.75) & ~one_note,
        "biased": chance(bias.abs() > _BIAS) > _SURE,
        "narrow": (chance(spread < _NARROW) > _SURE) | (one_note & (uninformative > 0.5)),
        "ok": chance(correlation > floor) > 0.75,
    }
    return np.select(list(rules.values()), list(rules), "unsure")
