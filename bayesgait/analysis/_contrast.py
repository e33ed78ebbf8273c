"""``bayesgait.contrast``."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayesgait.analysis._group_model import WIDE, fit_groups
from bayesgait.analysis._label_likelihood import Likelihood, score_likelihoods
from bayesgait.api._open import FitOrRun, opened
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import positions
from bayesgait.runs._record import INTERVAL
from bayesgait.scores._result import ScoreFit
from bayesgait.tables._truth import read_items

_BASELINES = ("baseline", "before", "pre", "control", "placebo")
_MOST_SUBJECTS = 3_000
_SUBJECT_COLUMNS = ["attribute", "group", "baseline", "subject", "change", "lower", "upper", "p_positive"]


@dataclass(frozen=True, eq=False, repr=False)
class Contrast:
    """Differences between groups of items, with 90% intervals. Made by :func:`bayesgait.contrast`.

    Attributes
    ----------
    differences
        One row per attribute and group. ``difference`` is the group's mean score less the baseline's, in the
        population that the subjects come from, and ``p_positive`` the chance that it is above zero.
        ``subject_sd`` is how much subjects differ: in their change if paired, otherwise in their scores.
    subjects
        Each subject's ``change``. It has no rows unless the contrast is paired.
    """

    differences: pd.DataFrame
    subjects: pd.DataFrame

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """Each difference in a sentence."""
        return "\n".join(map(_sentence, self.differences.itertuples()))


def _sentence(row: Any) -> str:
    start = f"{row.attribute}: {str(row.group)!r} less {str(row.baseline)!r}"
    if np.isnan(row.difference):
        return f"{start} cannot be told from these labels."
    verdict = "higher" if row.lower > 0 else "lower" if row.upper < 0 else "not clearly different"
    design = f"{row.subjects:,} {'paired' if row.paired else 'unpaired'} subjects"
    return (
        f"{start} is {row.difference:+.2f} (90% interval {row.lower:+.2f} to {row.upper:+.2f}; {design}): "
        f"{str(row.group)!r} is {verdict}."
    )


def contrast(
    fit: FitOrRun, items: Any, *, by: str, paired: str | None = None, baseline: Hashable | None = None
) -> Contrast:
    """Compare the scores of groups of items, such as walks after treatment with walks before it.

    A fit shrinks every score towards the common mean, and so would hide part of a real difference. This goes
    back to what the labels say, and shrinks each subject towards their own group instead. The interval allows
    for the doubt in the scores and for the variation between subjects. Inputs play no part in it.

    Parameters
    ----------
    fit
        A fit of comparisons or ratings, or its run folder.
    items
        A table (path or DataFrame) with a column ``item``. Rows with a blank group are left out.
    by
        Its column of groups. Each group is compared with the baseline.
    paired
        Its column of subjects. A subject's several items in one group are averaged.
    baseline
        By default the group called baseline, before, pre, control or placebo, or else the first listed.
    """
    source = os.fspath(items) if isinstance(items, str | os.PathLike) else "The table of items"
    table = _groups(read_items(items), source, by, paired)
    fit = opened(fit)
    if not isinstance(fit, ScoreFit):
        raise InputError("A contrast compares scores, so it needs a run of comparisons or ratings.")
    table["at"] = positions(fit.labels.items, table["item"])
    if (unknown := table["at"] < 0).all():
        raise InputError(
            f"{source}: none of its items has labels in the run, whose items are "
            f"{name_list(fit.labels.items)}."
        )
    if unknown.any():
        warn(
            f"{source}: the items {name_list(table['item'][unknown])} have no labels in the run, and "
            "are left out."
        )
    levels = list(table["group"].unique())
    base = _baseline(levels, baseline, source, by)
    table, rng = table[~unknown], np.random.default_rng(fit.posterior.record.settings.seed)
    differences, subjects = [], []
    for at, likelihood in enumerate(score_likelihoods(fit)):
        measured = table[fit.posterior.counts[table["at"], at] > 0]
        for level in (level for level in levels if level != base):
            names = {"attribute": fit.labels.attributes[at], "group": level, "baseline": base}
            rows = measured[measured["group"].isin([level, base])]
            design = _design(rows, names, len(fit.labels.items), paired)
            difference, changes = _estimate(fit, at, likelihood, design, rng)
            if np.isnan(difference["difference"]):
                warn(f"{_about(names)}: {_why_not(design)}.")
            differences.append(names | difference)
            subjects += [names | change for change in changes]
    found = pd.DataFrame(differences)
    if found["difference"].isna().all():
        raise InputError(f"{source}: no difference can be estimated, because {_why_not(design)}.")
    return Contrast(found, pd.DataFrame(subjects, columns=_SUBJECT_COLUMNS))


def _groups(table: pd.DataFrame, source: str, by: str, paired: str | None) -> pd.DataFrame:
    for name in (by, paired):
        if name is not None and name not in table:
            raise InputError(
                f"{source} has no column {name!r}. Its columns are {name_list(table.columns, 12)}."
            )
    if by in (paired, "item"):
        raise InputError(f"The column of groups, {by!r}, cannot also be the items or the subjects.")

    def blank(column: pd.Series) -> pd.Series:
        return column.isna() | (column.astype(str).str.strip() == "")

    table = table[~blank(table[by])]
    subject = table[paired or "item"]
    if blank(subject).any():
        raise InputError(
            f"{source}: the items {name_list(table['item'][blank(subject)])} have no {paired!r}."
        )
    return pd.DataFrame({"item": table["item"], "group": table[by], "subject": subject}).astype(object)


def _baseline(levels: list[Hashable], asked: Hashable | None, source: str, by: str) -> Hashable:
    if len(levels) < 2:
        raise InputError(
            f"{source}: the column {by!r} needs two groups or more, and has only {name_list(levels)}."
        )
    if asked is None:
        usual = [level for name in _BASELINES for level in levels if str(level).lower() == name]
        return (usual or levels)[0]
    if (at := positions(levels, [asked])[0]) < 0:
        raise InputError(
            f"{source}: the column {by!r} has no group {str(asked)!r}. It has {name_list(levels, 12)}."
        )
    return levels[at]


@dataclass(frozen=True, eq=False)
class _Design:
    """P subjects' values as (P, I) ``weights`` on the scores: a change if paired, otherwise a mean score."""

    paired: bool
    subjects: np.ndarray
    group: np.ndarray
    weights: csr_array

    @property
    def enough(self) -> bool:
        return bool(np.bincount(self.group, minlength=1 if self.paired else 2).min() >= 2)


def _design(rows: pd.DataFrame, names: dict[str, Hashable], items: int, column: str | None) -> _Design:
    both = rows.groupby("subject", sort=False)["group"].transform("nunique") == 2
    paired = bool(both.any())
    if paired and not both.all():
        warn(
            f"{_about(names)}: the subjects {name_list(rows['subject'][~both].unique())} are not in both, "
            "and are left out."
        )
    if column is not None and not paired and len(rows):
        warn(f"{_about(names)}: no {column!r} is in both, so the groups' subjects are compared unpaired.")
    rows = rows[both] if paired else rows
    subject, subjects = pd.factorize(rows["subject"])
    if len(subjects) > _MOST_SUBJECTS:
        raise InputError(
            f"A contrast takes up to {_MOST_SUBJECTS:,} subjects, and this has {len(subjects):,}. "
            "List a random sample of them."
        )
    later = (rows["group"] == names["group"]).to_numpy().astype(int)
    shares = 1 / np.bincount(2 * subject + later)[2 * subject + later]
    group = np.zeros(len(subjects), dtype=int)
    if paired:
        shares = shares * (2 * later - 1)
    else:
        group[subject] = later
    weights = csr_array((shares, (subject, rows["at"].to_numpy())), shape=(len(subjects), items))
    return _Design(paired, np.asarray(subjects), group, weights)


def _estimate(
    fit: ScoreFit, attribute: int, likelihood: Likelihood, design: _Design, rng: np.random.Generator
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    facts = {"paired": design.paired, "subjects": len(design.subjects)}
    nothing = dict.fromkeys(("difference", "lower", "upper", "p_positive", "subject_sd"), np.nan) | facts
    if not design.enough:
        return nothing, []
    sds = (
        fit.posterior.terms["score"]
        .numpy()[:, fit.posterior.counts[:, attribute] > 0, attribute]
        .std(1, float)
        .clip(min=1e-3)
    )
    unit = float(sds.mean())
    # Twice the scores' variance, so that the scores outside the contrast are hardly shrunk either.
    draws = fit_groups(*likelihood.of(design.weights, 2 * unit**2), design.group, unit, rng)
    difference = draws.means[:, -1] - (0 if design.paired else draws.means[:, 0])
    if difference.std() > WIDE / 2 * unit:
        return nothing, []
    # The likelihood was taken with the scores' unit known, and the posterior stretches it a little.
    stretch = np.exp(np.log(sds).std() * rng.standard_normal(len(difference)))
    found = _described("difference", difference * stretch)
    found["subject_sd"] = np.median(np.sqrt(np.square(draws.spreads).mean(1)))
    changes = zip(design.subjects, draws.values.T, strict=True) if design.paired else ()
    return found | facts, [{"subject": name} | _described("change", own * stretch) for name, own in changes]


def _described(name: str, draws: np.ndarray) -> dict[str, Any]:
    lower, middle, upper = np.quantile(draws, (INTERVAL[0], 0.5, INTERVAL[1]))
    return {name: middle, "lower": lower, "upper": upper, "p_positive": (draws > 0).mean()}


def _about(names: dict[str, Hashable]) -> str:
    return f"{names['attribute']}, {str(names['group'])!r} against {str(names['baseline'])!r}"


def _why_not(design: _Design) -> str:
    if design.enough:
        return "no label, or chain of labels, compares an item of one group with an item of the other"
    return "it takes two subjects or more with labels in each group"
