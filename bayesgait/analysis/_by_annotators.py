"""``contrast --annotators``: groups of annotators, such as experts and the crowd."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.analysis._contrast_result import Contrast
from bayesgait.analysis._correlations import bootstrap_interval, view_correlations
from bayesgait.analysis._effects import DRAWS, described, estimable
from bayesgait.analysis._group_model import fit_groups
from bayesgait.analysis._label_likelihood import indicators
from bayesgait.analysis._study_table import StudyTable
from bayesgait.checks._questions import Questions
from bayesgait.core._errors import InputError, warn
from bayesgait.core._ids import Index
from bayesgait.core._labels import components
from bayesgait.runs._record import interval
from bayesgait.scores._result import ScoreFit

_HABITS = ("reliability", "consistency", "bias", "spread")
_SEVERITY = ("bias", "mean grade")
_NODES = (np.arange(15) + 0.5) / 15
_MOST_ANNOTATORS = 3_000


def by_annotators(
    fit: ScoreFit, table: StudyTable, by: Hashable, baseline: Hashable | None, level: float
) -> Contrast:
    table.need(by)
    table = table.keep(table.filled(by)).in_run()
    base, others = table.baseline(by, baseline)
    groups, labels = table.rows[by].astype(object), fit.labels
    if (sizes := groups.value_counts()).min() < 2 or len(groups) > _MOST_ANNOTATORS:
        raise InputError(
            f"{table.source}: a contrast takes two annotators or more in each group, and up to "
            f"{_MOST_ANNOTATORS:,} in all. {str(sizes.idxmin())!r} has {sizes.min():,} of {len(groups):,}."
        )
    rng, questions = np.random.default_rng(fit.posterior.record.settings.seed), Questions(labels)
    habits, panel = list(_habits(fit)), _panels(fit)
    rows, draws = [], {}

    def add(
        attribute: Hashable, term: str, group: Hashable, values: np.ndarray, found: dict[str, Any]
    ) -> None:
        draws[attribute, term, group] = values
        names = {"attribute": attribute, "term": term, "group": group, "baseline": base}
        rows.append(names | found | {"annotators": sizes[[group, base]].sum()})

    for group in others:
        both = groups[groups.isin([group, base])]
        who, later = both.index.to_numpy(), (both == group).to_numpy().astype(int)
        found, own = np.unique(panel[who], return_inverse=True)
        linked = estimable(later[:, None] * 1.0, indicators(own, len(found)).toarray())[0]
        if not linked:
            warn(f"No items link {str(group)!r} with {str(base)!r}, so their severity cannot be compared.")
        for attribute, term, values in habits:
            difference = _difference(values[who], later, rng) + (
                0 if linked or term not in _SEVERITY else np.nan
            )
            add(attribute, term, group, difference, described("estimate", difference, level))
        side = np.full(len(labels.annotators), -1)
        side[who] = later
        for at, attribute in enumerate(labels.attributes):
            view = np.where(labels.attribute == at, side[labels.annotator], -1)
            values = next(view_correlations(questions, view, 2, rng))[2]["correlation"]
            ends = zip(
                ("estimate", "lower", "upper"), bootstrap_interval(values, interval(level)), strict=True
            )
            add(attribute, "correlation", group, np.resize(values[1:], DRAWS), dict(ends))
    return Contrast(
        pd.DataFrame(rows),
        draws=pd.DataFrame(draws).rename_axis(columns=["attribute", "term", "group"]),
        level=level,
        cautions=tuple(fit.posterior.cautions),
    )


def _habits(fit: ScoreFit) -> Iterator[tuple[Hashable, str, np.ndarray]]:
    """(A,) the annotators' habits as ``annotators.csv`` has them, and their mean grades of all items."""
    for attribute, table in fit.annotators().groupby("attribute", sort=False):
        yield from ((attribute, name, table[name].to_numpy()) for name in _HABITS if name in table)
    scores = fit.posterior.score_draws.numpy()
    for at, attribute in enumerate(() if fit.posterior.paired else fit.labels.attributes):
        signals = np.quantile(scores[:, fit.posterior.counts[:, at] > 0, at], _NODES)
        curves = fit.response_curves(signals.tolist(), attribute=attribute)
        grades = (curves["probability"] * curves["answer"]).to_numpy(float)
        yield attribute, "mean grade", grades.reshape(len(fit.labels.annotators), -1).sum(1) / len(signals)


def _panels(fit: ScoreFit) -> Index:
    """(A,) equal for annotators whom ratings of the same items link, on every attribute."""
    labels = fit.labels
    panels = np.zeros((len(labels.annotators), len(labels.attributes)), dtype=np.int64)
    if labels.second is None:
        panels[labels.annotator, labels.attribute] = components(labels)[labels.attribute, labels.item]
    return np.unique(panels.clip(min=1), axis=0, return_inverse=True)[1].ravel()


def _difference(values: np.ndarray, later: Index, rng: np.random.Generator) -> np.ndarray:
    """Draws of the difference of means, in the populations that the annotators come from."""
    if (sd := values.std()) < 1e-9:
        return np.zeros(DRAWS)
    exact, standard = 1e4, (values - values.mean()) / sd
    means = fit_groups(exact * np.eye(len(values)), exact * standard, later, 1.0, DRAWS, rng).means
    return sd * (means[:, 1] - means[:, 0])
