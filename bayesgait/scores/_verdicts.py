"""Judging annotators of scores by their response curves, P(answer | signal).

Acuity, width and the transition matrix trade off against each other, and only the curve that they make
together is well determined. The signal is the difference of scores, or for ratings the score.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._ids import Ids
from bayesgait.scores._bins import bin_probabilities
from bayesgait.scores._data import ScoreData
from bayesgait.scores._likelihood import Terms, standardise
from bayesgait.scores._observation import Observation
from bayesgait.scores._signal import directions, holds_no_signal

MISLEADING = ("random", "reversed", "constant")
_DRAWS = 200
_NODES = 13
_FEWEST_LABELS = 15
_SURE = 0.9
_BIAS, _NARROW, _ONE_NOTE = 0.25, 0.7, 0.8
_MANY_GUESS, _BEYOND_LUCK = 0.4, 3.5
_OWN_VIEW, _CLEARLY_RELIABLE = 0.75, 0.6


def response_curves(terms: Terms, signal: Tensor, attribute: int, observation: Observation) -> Tensor:
    """(S, H, G, K) for items of the common ambiguity, with any tastes summed out.

    The signals are (G,), (S, G) or (S, H, G).
    """
    acuity, width, offset = (terms[name][..., None] for name in ("acuity", "width", "offset"))
    variance = (1 + (acuity * _taste_sd(terms, attribute)).square()) * (2 if observation.paired else 1)
    boundaries = terms["boundaries"][:, attribute].T[..., None, None]
    signal = signal if signal.dim() == 3 else signal[..., None, :]
    bins = bin_probabilities(standardise(boundaries, signal, variance, acuity, width, offset)).movedim(0, -1)
    curves = bins @ observation.matrices(terms["transition"], attribute) if "transition" in terms else bins
    return curves * observation.has[attribute]


def _taste_sd(terms: Terms, attribute: int) -> Tensor:
    """(S, H, 1)."""
    if "taste_scale" not in terms:
        return torch.zeros_like(terms["acuity"][..., None])
    return (terms["taste_scale"][:, attribute, None] * terms["taste_size"])[..., None]


def _without_tastes(terms: Terms) -> Terms:
    return {
        name: value for name, value in terms.items() if name not in ("taste", "taste_scale", "taste_size")
    }


def consensus(terms: Terms) -> Terms:
    """The same terms with one annotator, who has no habits and no tastes."""
    one = torch.ones_like(terms["acuity"][:, :1])
    kept = {name: value for name, value in _without_tastes(terms).items() if name != "transition"}
    return kept | {"acuity": one, "width": one, "offset": 0 * one}


def habit_table(
    terms: Terms, data: ScoreData, measured: Tensor, scale: Ids, interval: tuple[float, float]
) -> pd.DataFrame:
    """One row per set of habits. ``measured`` (I, R) marks the items with labels."""
    cell = data.habit * data.attributes + data.attribute
    counts = cell.bincount(minlength=data.habits * data.attributes).view(data.habits, -1) + 1e-9
    grades = counts.new_tensor(scale)
    step = max(1, len(terms["score"]) // _DRAWS) | 1  # Odd, because SVI's draws come in mirrored pairs.
    size = max(1, 2_000_000 // (data.habits * max(_NODES, data.grades) * data.grades))
    thinned = {name: value[::step].split(size) for name, value in terms.items() if name != "taste"}
    parts = [dict(zip(thinned, values, strict=True)) for values in zip(*thinned.values(), strict=True)]
    shares = counts / counts.sum(1, keepdim=True)
    found = torch.cat([_statistics(part, measured, shares, grades, data.observation) for part in parts], 1)
    correlation, consistency, bias, spread, _, taste = found
    lower, upper = np.quantile(correlation.abs().numpy(), interval, axis=0)
    table = {
        "labels": data.workload.numpy().astype(np.int64),
        "reliability": correlation.abs().mean(0).numpy(),
        "verdict": _verdicts(found, terms, data),
        "reliability_lower": lower,
        "reliability_upper": upper,
        "correlation": correlation.mean(0).numpy(),
        "bias": bias.mean(0).numpy(),
        "spread": spread.mean(0).numpy(),
    }
    if "taste" in terms:
        table |= {"consistency": consistency.abs().mean(0).numpy(), "taste": taste.median(0)[0].numpy()}
    return pd.DataFrame(table)


def _statistics(
    terms: Terms, measured: Tensor, shares: Tensor, grades: Tensor, observation: Observation
) -> Tensor:
    """(6, S, H), over Gaussian signals with the labelled items' variance, averaged over attributes.

    They are: the answer's correlation with the signal, and with the signal as the annotator sees it; the mean
    answer less the consensus's, and the answers' sd, both in units of the consensus's sd; the share of the
    commonest answer; and the sd of the annotator's tastes, in units of the scores'.
    """
    nodes = torch.linspace(-2.7, 2.7, _NODES, device=grades.device)
    mass = (-nodes.square() / 2).softmax(0)

    def moments(whose: Terms, attribute: int, centre: Tensor, sd: Tensor) -> tuple[Tensor, ...]:
        signal = 2**0.5 * sd * nodes if observation.paired else centre + sd * nodes
        curves = response_curves(whose, signal, attribute, observation)
        usage, expected = mass @ curves, curves @ grades
        mean = usage @ grades
        deviation = (usage @ grades.square() - mean.square()).clamp_min(1e-6).sqrt()
        correlation = expected @ (mass * nodes) / (deviation * (mass @ nodes.square()).sqrt())
        return correlation, mean, deviation, usage.amax(-1)

    total = torch.zeros((), device=grades.device)
    for attribute, known in enumerate(measured.T):
        scores = terms["score"][:, known if known.any() else ~known, attribute][:, None]
        sd, centre = torch.std_mean(scores, -1, correction=0, keepdim=True)
        correlation, mean, deviation, top = moments(terms, attribute, centre, sd)
        _, usual_mean, usual_deviation, _ = moments(consensus(terms), attribute, centre, sd)
        taste, consistency = _taste_sd(terms, attribute), correlation
        if "taste_scale" in terms:
            consistency = moments(_without_tastes(terms), attribute, centre, sd.hypot(taste))[0]
        found = [correlation, consistency, (mean - usual_mean) / usual_deviation, deviation / usual_deviation]
        total = total + torch.stack([*found, top, (taste / (sd + 1e-9))[..., 0]]) * shares[:, attribute]
    return total


def _verdicts(found: Tensor, terms: Terms, data: ScoreData) -> np.ndarray:
    def chance(event: Tensor) -> np.ndarray:
        return event.float().mean(0).numpy()

    correlation, consistency, bias, spread, top, _ = found
    # A hard task lowers everyone's correlation, so "uninformative" is relative to the better annotators.
    strength, busier = correlation.abs(), data.workload >= data.workload.median()
    at_least = strength.quantile(0.05, 0)
    floor = max(0.1, 0.4 * float(max(strength.mean(0)[busier].quantile(0.75), at_least[busier].max())))
    uninformative = chance(strength < floor)
    one_note = chance(top > _ONE_NOTE) > 0.5
    unproven = (at_least < _CLEARLY_RELIABLE).numpy() & holds_no_signal(data, directions(terms, data))
    few = data.workload.numpy() < _FEWEST_LABELS
    if (uninformative[~few] > 0.75).sum() >= _MANY_GUESS * max(1, (~few).sum()):
        # Among many guessers some correlate by chance, with an sd of one over the root of their labels.
        lucky = (strength.mean(0) * data.workload.sqrt() < _BEYOND_LUCK).numpy() & (uninformative <= 0.75)
        unproven = unproven | lucky
    own_view = (strength < _OWN_VIEW * consistency.abs()) & (consistency.abs() > _CLEARLY_RELIABLE)
    rules = {
        "constant": ~few & (_one_answer(data) | (one_note & (uninformative > 0.5))),
        "unsure": few | unproven,
        "reversed": (chance(correlation < 0) > 0.95) & (uninformative < 0.25),
        "differs": chance(own_view) > _SURE,
        "random": uninformative > 0.75,
        "biased": chance(bias.abs() > _BIAS) > _SURE,
        "narrow": chance(spread < _NARROW) > _SURE,
        "ok": chance(correlation > floor) > 0.75,
    }
    return np.select(list(rules.values()), list(rules), "unsure")


def _one_answer(data: ScoreData) -> np.ndarray:
    """(H,) who gave the same answer every time. A list of winners does, and means something by it."""
    assert data.answer is not None
    used = (data.habit * data.grades + data.answer).unique() // data.grades
    return (used.bincount(minlength=data.habits) == 1).numpy() & data.sided
