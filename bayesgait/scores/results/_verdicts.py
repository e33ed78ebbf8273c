"""Judging annotators of scores by their response curves, P(answer | signal).

Acuity, width, spacing and the transition matrix trade off against each other, and only the curve that they
make together is well determined. The signal is the difference of scores, or for ratings the score.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._labels import Labels
from bayesgait.scores.model._data import Table
from bayesgait.scores.model._likelihood import HABITS
from bayesgait.scores.model._observation import Observation, Perception, Terms
from bayesgait.scores.model._signal import directions, holds_no_signal
from bayesgait.scores.results._columns import described, grid

if TYPE_CHECKING:
    from bayesgait.scores.results._draws import ScoreDraws

MISLEADING = ("random", "reversed", "constant")
_PERSONAL = ("taste", "taste_scale", "taste_size", "camp", "camp_scale", "camp_view")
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
    noise = (
        terms["ambiguity"][..., attribute].log().mean(1).exp()[:, None, None] if "ambiguity" in terms else 1
    )
    variance = noise**2 + (acuity * _taste_sd(terms, attribute)).square()
    signal = signal if signal.dim() == 3 else signal[..., None, :]
    seen = Perception(acuity * signal + offset, variance * (1 if observation.absolute else 2), acuity, width)
    return observation.curves(seen, terms, attribute)


def _taste_sd(terms: Terms, attribute: int) -> Tensor:
    """(S, H, 1) of all that an annotator sees in an item beyond its score: tastes, and their camp's view."""
    sd = torch.zeros_like(terms["acuity"])
    for scale, size in (("taste_scale", "taste_size"), ("camp_scale", "camp")):
        sd = sd.hypot(terms[scale][:, attribute, None] * terms[size]) if scale in terms else sd
    return sd[..., None]


def _without_tastes(terms: Terms) -> Terms:
    return {name: value for name, value in terms.items() if name not in _PERSONAL}


def consensus(terms: Terms) -> Terms:
    """The same terms with one annotator, who has no habits and no tastes."""
    one = torch.ones_like(terms["acuity"][:, :1])
    kept = {name: value for name, value in _without_tastes(terms).items() if name not in HABITS}
    return kept | {"acuity": one, "width": one, "offset": 0 * one}


def annotator_table(posterior: "ScoreDraws", level: float) -> pd.DataFrame:
    """One row per set of habits."""
    labels, data, terms = posterior.labels, posterior.data, posterior.terms
    cell = data.habit * data.attributes + data.attribute
    counts = cell.bincount(minlength=data.habits * data.attributes).view(data.habits, -1) + 1e-9
    step = max(1, len(terms["score"]) // _DRAWS)
    size = max(1, 2_000_000 // (data.habits * max(_NODES, data.grades) * data.grades))
    thinned = {name: value[::step] for name, value in terms.items() if name != "taste"}
    thinned["offset"] = thinned["offset"] + thinned["acuity"] * _lasting_shift(thinned, data)
    starts = range(0, len(thinned["score"]), size)
    parts = [{name: value[at : at + size] for name, value in thinned.items()} for at in starts]
    shares, measured = counts / counts.sum(1, keepdim=True), torch.from_numpy(posterior.counts > 0)
    found = torch.cat([_statistics(part, measured, shares, labels, data.observation) for part in parts], 1)
    correlation, consistency, bias, spread, _, taste, severity = found
    reliability = described("reliability", correlation.abs(), level, "reliability_")
    columns = {
        "labels": data.workload.numpy().astype(np.int64),
        "reliability": reliability.pop("reliability"),
        "verdict": _verdicts(found[:-1], terms, data),
        **(reliability if posterior.draw_count > 1 else dict.fromkeys(reliability, np.nan)),
        "correlation": correlation.mean(0).numpy(),
        "bias": bias.mean(0).numpy(),
        "spread": spread.mean(0).numpy(),
    }
    if "taste" in terms or "camp" in terms:
        columns |= {"consistency": consistency.abs().mean(0).numpy(), "taste": taste.median(0)[0].numpy()}
    columns |= {name: terms[name].mean(0).numpy() for name in ("acuity", "width", "offset")}
    if not posterior.paired:  # The labels tell only differences of severity.
        severity = severity - severity[:, data.workload > 0].mean(1, True)
        columns |= described("severity", severity, level, "severity_")
    attributes = labels.attributes if posterior.per_attribute else ("all",)
    table = grid(annotator=labels.annotators, attribute=attributes).assign(**columns)
    # Whether someone is right can only be told from what others say of the same items.
    alone = ~_overlapping(posterior)
    table.loc[alone, table.columns.str.match("reliability|correlation|consistency|severity")] = np.nan
    table.loc[alone & (table["verdict"] != "constant"), "verdict"] = "unsure"
    return table.astype(dict.fromkeys(table.select_dtypes("float32"), float))


def _lasting_shift(terms: Terms, data: Table) -> Tensor:
    """(S, H) what the study's blocks, such as the effect of being an expert, add to all that one sees."""
    total = torch.zeros_like(terms["offset"])
    for block, design in data.loads:
        if block.levels and block.node is None and not block.folded and block.name in terms:
            total.index_add_(1, data.habit, design(block.flat(terms[block.name])))
    return total / data.workload.clamp_min(1)


def _overlapping(posterior: "ScoreDraws") -> np.ndarray:
    """(H,) who judged an item that somebody else judged too, in any table."""
    data, people = posterior.data, len(posterior.labels.annotators)
    tables = posterior.prepared.tables
    cells = torch.cat([side * people + own.habit // own.sets for own in tables for side in own.sides])
    judges = (cells.unique() // people).bincount(minlength=data.items * data.attributes)
    shared = torch.stack([judges[side] > 1 for side in data.sides]).any(0)
    return (data.habit[shared].bincount(minlength=data.habits) > 0).numpy()


def _statistics(
    terms: Terms, measured: Tensor, shares: Tensor, labels: Labels, observation: Observation
) -> Tensor:
    """(7, S, H), over Gaussian signals with the labelled items' variance, averaged over attributes.

    They are: the answer's correlation with the signal, and with the signal as the annotator sees it; the mean
    answer less the consensus's, and the answers' sd, both in units of the consensus's sd; the share of the
    commonest answer; the sd of the annotator's tastes, in units of the scores'; and that difference of mean
    answers again, in the scale's own numbers.
    """
    grades = shares.new_tensor(observation.answer_values(labels))
    nodes = torch.linspace(-2.7, 2.7, _NODES, device=grades.device)
    mass = (-nodes.square() / 2).softmax(0)

    def moments(whose: Terms, attribute: int, centre: Tensor, sd: Tensor) -> tuple[Tensor, ...]:
        signal = centre + sd * nodes if observation.absolute else 2**0.5 * sd * nodes
        curves = response_curves(whose, signal, attribute, observation)
        usage, expected = mass @ curves, curves @ grades
        mean = usage @ grades
        deviation = (usage @ grades.square() - mean.square()).clamp_min(1e-6).sqrt()
        correlation = expected @ (mass * nodes) / (deviation * (mass @ nodes.square()).sqrt())
        return correlation, mean, deviation, usage

    total = torch.zeros((), device=grades.device)
    for attribute, known in enumerate(measured.T):
        scores = terms["score"][:, known if known.any() else ~known, attribute][:, None]
        sd, centre = torch.std_mean(scores, -1, correction=0, keepdim=True)
        correlation, mean, deviation, usage = moments(terms, attribute, centre, sd)
        _, usual_mean, usual_deviation, usual = moments(consensus(terms), attribute, centre, sd)
        taste, consistency = _taste_sd(terms, attribute), correlation
        if "taste_scale" in terms or "camp" in terms:
            consistency = moments(_without_tastes(terms), attribute, centre, sd.hypot(taste))[0]
        found = [correlation, consistency, (mean - usual_mean) / usual_deviation, deviation / usual_deviation]
        severity = 0 * mean
        if observation.absolute:
            numbers = grades.new_tensor(labels.grade_values(attribute))
            severity = (usage - usual)[..., observation.has[attribute]] @ numbers
        found += [usage.amax(-1), (taste / (sd + 1e-9))[..., 0], severity]
        total = total + torch.stack(found) * shares[:, attribute]
    return total


def _verdicts(found: Tensor, terms: Terms, data: Table) -> np.ndarray:
    def chance(event: Tensor) -> np.ndarray:
        return event.float().mean(0).numpy()

    correlation, consistency, bias, spread, top, _ = found
    # A hard task lowers everyone's correlation, so "uninformative" is relative to the better annotators.
    strength, busier = correlation.abs(), data.workload >= data.workload[data.workload > 0].median()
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


def _one_answer(data: Table) -> np.ndarray:
    """(H,) who gave the same answer every time. A list of winners does, and means something by it."""
    assert data.answer is not None
    used = (data.habit * data.grades + data.answer).unique() // data.grades
    return (used.bincount(minlength=data.habits) == 1).numpy() & data.sided
