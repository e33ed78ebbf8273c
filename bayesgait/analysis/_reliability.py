"""``bayesgait.reliability``."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.analysis._agreement import COLUMNS, agreement_table, repeated, within
from bayesgait.analysis._correlations import bootstrap_interval, view_correlations
from bayesgait.api._open import opened
from bayesgait.checks._questions import Questions
from bayesgait.core._errors import warn
from bayesgait.runs._fit import Fit
from bayesgait.runs._record import interval
from bayesgait.tables._read_labels import read_labels

_MOST_ATTRIBUTES, _MOST_ANNOTATORS, _FEWEST_REPEATS = 20, 50, 5
_ENDS = ("", "_lower", "_upper")
_CORRELATIONS = [name + end for name in ("correlation", "raw", "halo") for end in _ENDS]
_SAID = {
    "ICC(2,1)": "ICC(2,1)",
    "krippendorff_alpha": "Krippendorff's alpha",
    "kappa_quadratic": "quadratic kappa",
    "SEM": "SEM",
    "MDC95": "MDC95",
}


@dataclass(frozen=True, eq=False, repr=False)
class Reliability:
    """Made by :func:`bayesgait.reliability`.

    Attributes
    ----------
    agreement
        A row per attribute and statistic, as in ``agreement.csv``. Those that end in ``_within`` compare
        annotators' repeated answers with their own.
    annotators
        The ``_within`` statistics of each annotator who repeated five questions or more; the 50 busiest.
    correlations
        For every two attributes: the ``correlation`` corrected for noise and halo, the ``raw`` one of mean
        answers, and the ``halo``, which is the correlation of one annotator's errors.
    """

    agreement: pd.DataFrame
    annotators: pd.DataFrame
    correlations: pd.DataFrame
    level: float

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The usual figures for each attribute."""
        lines = [f"With {100 * self.level:g}% intervals:"]
        for attribute, rows in self.agreement.groupby("attribute", sort=False):
            known = (
                rows.dropna(subset="value").set_index("statistic").rename({"ICC_within": "ICC(2,1)_within"})
            )
            for suffix, title in (("", "between annotators"), ("_within", "within an annotator")):
                said = [
                    f"{words} {_figure(*known.loc[name + suffix, ['value', 'lower', 'upper']])}"
                    for name, words in _SAID.items()
                    if name + suffix in known.index
                ]
                if said or not suffix:
                    lines.append(f"{attribute}, {title}: {', '.join(said) or rows['note'].iloc[0]}.")
        for row in self.correlations.dropna(subset="correlation").itertuples():
            corrected = _figure(row.correlation, row.correlation_lower, row.correlation_upper)
            lines.append(
                f"{row.attribute} with {row.other}: corrected correlation {corrected}, raw {row.raw:.2f}."
            )
        return "\n".join(lines)


def _figure(value: float, lower: float, upper: float) -> str:
    return f"{value:.2f}" + ("" if np.isnan(lower) else f" ({lower:.2f} to {upper:.2f})")


def reliability(labels: Any, *, level: float | None = None, seed: int | None = None) -> Reliability:
    """Agreement between annotators and within them, and correlations between attributes. It needs no fit.

    Parameters
    ----------
    labels
        A table (path or DataFrame), the result of :func:`read_labels`, a fit, or a run folder.
    level, seed
        Of the intervals, and of the resampling behind them. By default a run's own, or else 0.9 and 0.
    """
    usual = 0.9, 0
    if isinstance(labels, Fit) or (isinstance(labels, str | os.PathLike) and Path(labels).is_dir()):
        record = opened(labels).posterior.record
        labels, usual = record.labels, (record.settings.level, record.settings.seed)
    level, seed = usual[0] if level is None else level, usual[1] if seed is None else seed
    ends, rng = interval(level), np.random.default_rng(seed)
    questions = Questions(read_labels(labels))
    return Reliability(
        agreement_table(questions, seed, level),
        _each_annotator(questions, ends, rng),
        _correlations(questions, ends, rng),
        level,
    )


def _each_annotator(
    questions: Questions, ends: tuple[float, float], rng: np.random.Generator
) -> pd.DataFrame:
    labels, found = questions.labels, []
    again = repeated(questions, np.arange(len(labels) * questions.ordered))
    busiest = np.argsort(-np.bincount(labels.annotator[again]), kind="stable")[:_MOST_ANNOTATORS]
    for at, attribute in enumerate(labels.attributes):
        for who in np.sort(busiest):
            rows = again[(labels.attribute[again] == at) & (labels.annotator[again] == who)]
            if len(np.unique(questions.question[rows])) >= _FEWEST_REPEATS:
                found += [
                    (labels.annotators[who], attribute, *row) for row in within(questions, rows, ends, rng)
                ]
    return pd.DataFrame(found, columns=["annotator", *COLUMNS]).drop(columns=["annotators", "k"])


def _correlations(questions: Questions, ends: tuple[float, float], rng: np.random.Generator) -> pd.DataFrame:
    labels, rows = questions.labels, []
    names = labels.attributes[:_MOST_ATTRIBUTES]
    if len(labels.attributes) > len(names):
        warn(f"Correlations are given for the first {len(names)} attributes only.")
    view = np.where(labels.attribute < len(names), labels.attribute, -1)
    for one, other, found in view_correlations(questions, view, len(names), rng) if len(names) > 1 else ():
        figures = [figure for values in found.values() for figure in bootstrap_interval(values, ends)]
        rows.append((names[one], names[other], *figures))
    return pd.DataFrame(rows, columns=["attribute", "other", *_CORRELATIONS])
