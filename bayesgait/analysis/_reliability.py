"""``bayesgait.reliability``."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.analysis._agreement import COLUMNS, STATISTICS, agreement_table, repeated, within
from bayesgait.analysis._correlations import bootstrap_interval, view_correlations
from bayesgait.api._load import opened
from bayesgait.checks._questions import Questions
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Index, absent, take
from bayesgait.core._labels import Labels
from bayesgait.runs._fit import Fit
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._record import interval
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.study._read import described_items, read_study
from bayesgait.tables._read_labels import read_labels

_MOST_ATTRIBUTES, _MOST_ANNOTATORS, _FEWEST_REPEATS, _FEWEST_SUBJECTS = 20, 50, 5, 6
_ENDS = ("", "_lower", "_upper")
_CORRELATIONS = [name + end for name in ("correlation", "raw", "halo") for end in _ENDS]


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
    subjects
        A sentence on what the intervals take to be independent.
    """

    agreement: pd.DataFrame
    annotators: pd.DataFrame
    correlations: pd.DataFrame
    level: float
    subjects: str

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The usual figures for each attribute."""
        lines = [f"With {100 * self.level:g}% intervals. {self.subjects}"]
        for (attribute, whose), rows in in_print(self.agreement).groupby(["attribute", "whose"], sort=False):
            said = [
                f"  {row.name:<21} {figure(row.value, row.lower, row.upper):<24} {row.note}".rstrip()
                for row in rows.itertuples()
            ]
            lines += [f"{attribute}, {whose}:", *said]
        for row in self.correlations.dropna(subset="correlation").itertuples():
            corrected = figure(row.correlation, row.correlation_lower, row.correlation_upper)
            lines.append(
                f"{row.attribute} with {row.other}: corrected correlation {corrected}, raw {row.raw:.2f}."
            )
        return "\n".join(lines)


def in_print(agreement: pd.DataFrame) -> pd.DataFrame:
    """The table with each statistic's plain ``name``, and ``whose`` agreement it is."""
    bare = agreement["statistic"].str.removesuffix("_within")
    whose = np.where(bare == agreement["statistic"], "between annotators", "within an annotator")
    return agreement.assign(name=bare.replace(STATISTICS | {"ICC": "ICC(2,1)"}), whose=whose)


def figure(value: float, lower: float, upper: float) -> str:
    ends = f" ({lower:z.2f} to {upper:z.2f})" * (not np.isnan(lower))
    return "-" if np.isnan(value) else f"{value:z.2f}{ends}"


def reliability(
    labels: Any,
    *,
    items: Any = None,
    subject: str | None = None,
    votes: bool = False,
    level: float | None = None,
    seed: int | None = None,
) -> Reliability:
    """Agreement between annotators and within them, and correlations between attributes. It needs no fit.

    Parameters
    ----------
    labels
        A table (path or DataFrame), the result of :func:`read_labels`, a fit, or a run folder.
    items, subject
        A table with a row per ``item``, and its column that says whose each item is.
    votes
        The table was read from counts of votes, so each label is by another person, whose name is unknown.
    level, seed
        Of the intervals, and of the resampling behind them. By default a run's own, or else 0.9 and 0.
    """
    usual = 0.9, 0
    if isinstance(labels, Fit) or (isinstance(labels, str | os.PathLike) and Path(labels).is_dir()):
        record = (posterior := opened(labels).posterior).record
        items, subject = stored_subjects(posterior) if items is None and subject is None else (items, subject)
        labels, usual = record.labels, (record.settings.level, record.settings.seed)
    level, seed = usual[0] if level is None else level, usual[1] if seed is None else seed
    labels, rng = read_labels(labels), np.random.default_rng(seed)
    if labels.kind == "rankings":
        raise InputError("These coefficients are not for rankings: a rank depends on what else was shown.")
    if votes and len(labels.annotators) == 1:
        labels = replace(labels, annotators=tuple(range(len(labels))), annotator=np.arange(len(labels)))
    whose, said = subjects_of(labels, items, subject)
    questions = Questions(labels, subject=whose)
    tables = _each_annotator(questions, level, rng), _correlations(questions, interval(level), rng)
    return Reliability(agreement_table(questions, seed, level), *tables, level, said)


def stored_subjects(posterior: Posterior) -> tuple[pd.DataFrame | None, str | None]:
    """A run's table of items and its column of subjects, if it has them for every item."""
    study = posterior.study if isinstance(posterior, ScorePosterior) else None
    if study and study.subject and study.layout.inside.all():
        return study.items, study.subject
    return None, None


def subjects_of(labels: Labels, items: Any = None, column: str | None = None) -> tuple[Index | None, str]:
    """(I,) whose each item is, and a sentence that says how that is known.

    Without a table, ids that start alike are kept together: that costs little if they are not one subject's.
    """
    advice = "name the subjects with --items FILE --subject COLUMN."
    if items is not None:
        layout = read_study([labels], items, subject=column).layout
        (whose, names), name = layout.subjects(), layout.subject or column or "item"
        unlisted = absent(labels.items, described_items(items)["item"])
        if lost := unlisted or take(labels.items, np.flatnonzero(whose < 0)).tolist():
            raise InputError(
                f"The table of items has no row, or no subject, for the items {name_list(lost)}."
            )
        return whose, f"They count {len(names):,} subjects, by the column {name!r}."
    if column is not None:
        raise InputError("--subject names a column of --items, so give that table too.")
    parts = [re.findall(r"[^-_/ ]+[-_/ ]*", str(item)) for item in labels.items]
    for depth in range(1, max(map(len, parts))):
        whose, starts = pd.factorize(np.array(["".join(part[:depth]) for part in parts]))
        if _FEWEST_SUBJECTS <= len(starts) < len(parts):
            said = f"They count {len(starts):,} subjects, by how the ids start: {name_list(starts, 2)}."
            return whose, f"{said} If that is wrong, {advice}"
    return None, f"They count each item as a subject. If one has several, they are too narrow: {advice}"


def _each_annotator(questions: Questions, level: float, rng: np.random.Generator) -> pd.DataFrame:
    labels, found = questions.labels, []
    again = repeated(questions, np.flatnonzero(labels.item != labels.second))
    busiest = np.argsort(-np.bincount(labels.annotator[again]), kind="stable")[:_MOST_ANNOTATORS]
    for at, attribute in enumerate(labels.attributes):
        for who in np.sort(busiest):
            rows = again[(labels.attribute[again] == at) & (labels.annotator[again] == who)]
            if len(np.unique(questions.question[rows])) >= _FEWEST_REPEATS:
                ids = labels.annotators[who], attribute
                found += [(*ids, *row) for row in within(questions, rows, level, rng)]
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
