"""``agreement.csv``: agreement between annotators and within them, with intervals and no model.

An interval allows for the luck of the subjects, by a jackknife; for rare grades, by two imaginary items, as
Clopper and Pearson's does by one more success and one more failure; and for the luck of the raters' severity.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, logit, ndtri

from bayesgait.analysis._coefficients import Anova, anovas, kappas
from bayesgait.checks._alpha import alphas
from bayesgait.checks._questions import Questions, place_within
from bayesgait.core._ids import Index
from bayesgait.runs._record import interval

MDC = float(ndtri(0.975) * np.sqrt(2))
COLUMNS = ("attribute", "statistic", "value", "lower", "upper", "questions", "annotators", "k", "note")
STATISTICS = {
    "ICC(2,1)": "ICC(2,1)",
    "ICC(3,1)": "ICC(3,1)",
    "ICC(1,1)": "ICC(1,1)",
    "krippendorff_alpha": "Krippendorff's alpha",
    "kappa_quadratic": "quadratic kappa",
    "kappa_linear": "linear kappa",
    "kappa_cohen": "Cohen's kappa",
    "kappa_fleiss": "Fleiss's kappa",
    "percent_agreement": "percent agreement",
    "SEM": "SEM",
}
"""In the order of the table, with their names in print."""
_NOTES = {"ICC(1,1)": "one-way", "ICC(2,1)": "two-way, absolute", "ICC(3,1)": "two-way, consistency"}
_UNSQUARED = ("kappa_linear", "kappa_cohen", "percent_agreement")
_POOLING = ("ICC(1,1)", "krippendorff_alpha", "kappa_fleiss")
"""These pool the raters' answers, and so count a small panel's severity for more than it is."""
_GROUPS, _DRAWS, _VAST = 30, 4000, 1e4


def agreement_table(questions: Questions, seed: int, level: float = 0.9) -> pd.DataFrame:
    rng, labels, rows = np.random.default_rng(seed), questions.labels, []
    for at, attribute in enumerate(labels.attributes):
        own = np.flatnonzero((labels.attribute == at) & (labels.item != labels.second))
        found = [*_rows(questions, own, questions.question, labels.annotator, level, rng, between=True)]
        if not found:
            found = [("krippendorff_alpha", *[np.nan] * 3, 0, 0, np.nan, "no question has two annotators")]
        found += within(questions, repeated(questions, own), level, rng)
        rows += [(attribute, *row) for row in found]
    return pd.DataFrame(rows, columns=COLUMNS)


def repeated(questions: Questions, rows: Index) -> Index:
    """Those rows whose annotator answered their question more than once."""
    vote = questions.votes[1]
    return rows[np.bincount(vote)[vote[rows]] > 1]


def within(questions: Questions, rows: Index, level: float, rng: Generator) -> Iterator[tuple]:
    """Annotators' agreement with themselves, from one attribute's :func:`repeated` rows."""
    labels, vote = questions.labels, questions.votes[1]
    order = rows[np.lexsort((rows if labels.time is None else labels.time[rows], vote[rows]))]
    showing = np.zeros(len(labels), dtype=np.int64)
    showing[order] = place_within(vote[order])
    # Each annotator's showings are raters of their own, so that nobody's lean passes for agreement.
    rater = labels.annotator * (showing.max() + 1) + showing
    for name, *row in _rows(questions, rows, vote, rater, level, rng, between=False):
        yield name.removesuffix("(2,1)") + "_within", *row


def _numbered(index: Index) -> Index:
    return (np.bincount(index) > 0).cumsum()[index] - 1


def _rows(
    questions: Questions, rows: Index, unit: Index, rater: Index, level: float, rng: Generator, between: bool
) -> Iterator[tuple]:
    """How far the (N,) raters agree on each of the (N,) units, in some rows of one attribute."""
    labels, unit, rater = questions.labels, _numbered(unit[rows]), _numbered(rater[rows])
    first = np.zeros(len(rows), dtype=np.int64)
    first[np.unique(unit * len(rows) + rater, return_index=True)[1]] = 1
    if (voters := np.bincount(unit, first)).max(initial=0) < 2:
        return
    grades, k = questions.numbers[labels.attribute[rows[0]]], float(1 / np.mean(1 / voters))
    votes = np.stack([unit, rater, questions.aligned(labels.answer)[rows], first])
    sizes = len(np.unique(questions.question[rows])), len(np.unique(labels.annotator[rows]))
    whole, tables = _measure(questions, votes, grades, between)

    sides = questions.subject[[side[rows] for side in (labels.item, labels.second) if side is not None]]
    found, subject = np.unique(sides, return_inverse=True)
    group = (rng.permutation(len(found)) % _GROUPS)[subject.reshape(sides.shape)]
    groups = len(np.unique(group[:, voters[unit] > 1]))
    votes, group = _with_imaginary(votes, group, len(grades))
    kept = ((group != out).all(0) for out in range(group.max() + 1))
    parts = [_measure(questions, votes[:, some], grades, between)[0] for some in kept]
    # A jackknife of variances has heavy tails, and so fewer degrees of freedom than groups.
    spread, growth, pooled = rng.standard_t(groups / 2, _DRAWS), np.ones(1), 1.0
    if between and np.isfinite(whole.get("ICC(2,1)", np.nan)):
        growth = _severity(tables["ICC(2,1)"], rng)
        pooled = (1 + 1e-9 - whole["ICC(2,1)"]) / (1 + 1e-9 - whole["ICC(1,1)"])
    for name in _in_order(whole, tables):
        found = np.array([whole[name], np.nan, np.nan])
        if groups > 2 and np.isfinite(found[0]):
            values = np.array([part.get(name, np.nan) for part in parts])
            draws = _limits(name, values, voters[voters > 1].mean(), spread, growth, pooled)
            found[1:] = np.quantile(draws, interval(level), axis=1).diagonal()
            if name in tables:  # Never narrower than the textbook's.
                found = np.append(found, tables[name].interval(interval(level)))
            found = np.array([found[0], found.min(), found.max()])
        note = _NOTES.get(name, "") if np.isfinite(found[0]) else "the answers hardly vary"
        if name == "SEM":
            yield name, *np.sqrt(found), *sizes, 1.0, "standard error of measurement, in grades"
            yield "MDC95", *(MDC * np.sqrt(found)), *sizes, 1.0, "minimal detectable change, in grades"
        elif name in tables:
            yield name, *found, *sizes, 1.0, note
            if between:  # By Spearman and Brown's formula.
                mean = (k * found / (1 + (k - 1) * found).clip(min=1e-12)).clip(min=-1)
                yield name.replace("1)", "k)"), *mean, *sizes, k, note
        else:
            yield name, *(found * (100 if name == "percent_agreement" else 1)), *sizes, np.nan, note


def _in_order(found: dict[str, float], tables: dict[str, Anova]) -> list[str]:
    """The one-way ICC leads where most items have raters of their own."""
    crossed = "ICC(2,1)" in tables and 2 * tables["ICC(2,1)"].free_error >= tables["ICC(1,1)"].free_error
    return sorted(filter(found.__contains__, STATISTICS), key=lambda name: crossed or name != "ICC(1,1)")


def _measure(
    questions: Questions, votes: Index, grades: np.ndarray, between: bool
) -> tuple[dict[str, float], dict[str, Anova]]:
    """From (4, n) rows: the unit, the rater, the answer, and whether it is that rater's first."""
    labels, (unit, rater, answer) = questions.labels, votes[:3, votes[3] > 0]
    shared = np.bincount(unit)[unit] > 1
    found = kappas(_numbered(unit[shared]), _numbered(rater[shared]), answer[shared], grades)
    if not questions.ordered:
        del found["kappa_linear"], found["kappa_quadratic"]
    tables = anovas(_numbered(unit), _numbered(rater), grades[answer]) if labels.kind == "ratings" else {}
    if tables:
        found |= {name: table.icc() for name, table in tables.items()} | {"SEM": tables["ICC(1,1)"].error}
    if not between:
        return {name: value for name, value in found.items() if name not in (*_POOLING, "ICC(3,1)")}, tables
    return found | {"krippendorff_alpha": alphas(votes[0], votes[1], votes[2:3], labels)[0]}, tables


def _with_imaginary(votes: Index, group: Index, size: int) -> tuple[Index, Index]:
    """Two more units, as the last two groups: a typical unit's raters agree on one, and split on the other.

    They use the commonest two answers, so they weigh little unless one of those, or disagreement, is rare.
    """
    unit, rater, answer = votes[:3, votes[3] > 0]
    voters, used = np.bincount(unit), np.bincount(answer, minlength=size)
    who = rater[unit == np.argsort(voters, kind="stable")[-1 - np.count_nonzero(voters > 1) // 2]]
    usual, other = np.resize(np.lexsort((np.abs(np.arange(size) - used.argmax()), -used)), 2)
    new, answers = np.repeat([1, 2], len(who)), np.repeat([other, usual], [len(who) + 1, len(who) - 1])
    added = np.stack([unit.max() + new, np.tile(who, 2), answers, np.ones_like(new)])
    return np.hstack([votes, added]), np.hstack([group, np.tile(group.max() + new, (len(group), 1))])


def _severity(table: Anova, rng: Generator) -> np.ndarray:
    """Draws of the error variance among all such raters, severity included, over that in this panel.

    Two or three raters hardly bound the sd of severity, so it has a half-normal prior as wide as the ratings.
    """
    squares = table.raters * np.append(1, table.free_raters / rng.chisquare(table.free_raters, _DRAWS))
    errors = table.error + (squares - table.error) / table.per_rater
    weights = np.exp(-errors[1:] / (2 * (errors[0] + max(0.0, table.items - table.error) / table.per_item)))
    return rng.choice(errors[1:], _DRAWS, p=weights / weights.sum()) / errors[0]


def _jackknife(apart: np.ndarray, top: float, spread: np.ndarray) -> np.ndarray:
    """(2, D) draws of a disagreement between 0 and ``top``: without the imaginary split, and with only that.

    ``apart`` is its value without each group. The draws are even in its log odds, as Fisher's z is.
    """
    offset = 2 * abs(np.nan_to_num(apart[-2] - apart[-1])) + 1e-9  # Keeps perfect agreement finite.
    share = (apart.clip(0, top) + offset) / (top + 2 * offset)
    odds = logit(np.where(np.isnan(share), np.nanmean(share), share))
    drawn = odds[[-1, -2], None] + np.sqrt((len(odds) - 1) * odds.var()) * spread
    return (expit(drawn) * (top + 2 * offset) - offset).clip(0, top)


def _limits(
    name: str, values: np.ndarray, voters: float, spread: np.ndarray, growth: np.ndarray, pooled: float
) -> np.ndarray:
    """(2, D) draws for a statistic's lower limit and for its upper one. ``growth`` is :func:`_severity`."""
    if name == "SEM":
        return _jackknife(values, _VAST * np.nanmax(values), spread) * growth
    apart = _jackknife(1 - values, 1 if name == "percent_agreement" else voters / (voters - 1), spread)
    if name in _POOLING:
        apart *= pooled
    if name in _UNSQUARED:  # Without severity these fall as an sd does, and not as a variance.
        apart, growth = apart * np.sqrt(growth.clip(max=1)), growth.clip(min=1)
    if name != "ICC(3,1)":
        apart /= np.where(apart < 1, apart + (1 - apart) / growth, 1)
    return 1 - apart[::-1]
