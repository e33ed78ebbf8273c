"""``contrast --annotators``: groups of annotators, such as experts and the crowd."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.analysis._contrast_result import Contrast
from bayesgait.analysis._correlations import bootstrap_interval, view_correlations
from bayesgait.checks._questions import Questions
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Index, positions
from bayesgait.core._labels import attribute_scales, components
from bayesgait.runs._record import interval
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.results._effects import summary
from bayesgait.scores.study._read import described_annotators
from bayesgait.scores.study._variables import Variable, required_column
from bayesgait.tables._spelling import fold

_HABITS = ("reliability", "consistency", "bias", "spread")
_SEVERITY = ("bias", "mean grade")
_NODES = (np.arange(15) + 0.5) / 15
DRAWS = 4_000


def by_annotators(
    fit: ScoreFit, source: Any, by: str, baselines: Sequence[Hashable], level: float
) -> Contrast:
    labels, table = fit.labels, described_annotators(source, fit.labels.annotators)
    cells = table[required_column(table, by, "The table of annotators")]
    variable = Variable.of(by, "annotator", cells, groups=True, baselines=[*map(str, baselines)])
    groups = variable.values(cells).set_axis(positions(labels.annotators, table["annotator"])).dropna()
    groups, (base, *others) = groups[groups.index >= 0], variable.levels or ("",)
    if baselines and fold(baselines[0]) != fold(base):
        raise InputError(
            f"The column {by!r} has no group {str(baselines[0])!r}. It has {name_list([base, *others])}."
        )
    if not others or groups.value_counts().min() < 2:
        raise InputError(f"A contrast takes two groups or more in {by!r}, each with two annotators or more.")
    rng, questions = np.random.default_rng(fit.posterior.record.settings.seed), Questions(labels)
    habits, panel = list(_habits(fit)), _panels(fit)
    rows, draws = [], {}
    for group in others:
        both = groups[groups.isin([group, base])]
        who, later = both.index.to_numpy(), (both == group).to_numpy().astype(int)
        linked = len(np.intersect1d(panel[who[later == 0]], panel[who[later == 1]])) > 0
        if not linked:
            warn(f"No items link {str(group)!r} with {str(base)!r}, so their severity cannot be compared.")
        found = {}
        for attribute, term, values in habits:
            unknown = 0 if linked or term not in _SEVERITY else np.nan
            difference = draws[attribute, term, group] = _difference(values[who], later, rng) + unknown
            found[attribute, term] = summary("estimate", difference, level)
        side = np.full(len(labels.annotators), -1)
        side[who] = later
        for at, attribute in enumerate(labels.attributes):
            view = np.where(labels.attribute == at, side[labels.annotator], -1)
            values = next(view_correlations(questions, view, 2, rng))[2]["correlation"]
            estimate, lower, upper = bootstrap_interval(values, interval(level))
            draws[attribute, "correlation", group] = np.resize(values[1:], DRAWS)
            found[attribute, "correlation"] = {"estimate": estimate, "lower": lower, "upper": upper}
        for (attribute, term), figures in found.items():
            names = {"attribute": attribute, "term": term, "group": group, "baseline": base}
            rows.append(names | figures | {"annotators": len(both)})
    table = pd.DataFrame(draws).rename_axis(columns=["attribute", "term", "group"])
    return Contrast(pd.DataFrame(rows), draws=table, level=level, cautions=tuple(fit.posterior.cautions))


def _habits(fit: ScoreFit) -> Iterator[tuple[Hashable, str, np.ndarray]]:
    """(A,) the annotators' habits as ``annotators.csv`` has them, and their mean grades of all items."""
    for attribute, table in fit.posterior.annotators.groupby("attribute", sort=False):
        yield from ((attribute, name, table[name].to_numpy()) for name in _HABITS if name in table)
    scores = fit.posterior.score_draws.numpy()
    for at, attribute in enumerate(() if fit.posterior.paired else fit.labels.attributes):
        signals = np.quantile(scores[:, fit.posterior.counts[:, at] > 0, at], _NODES)
        curves = fit.response_curves(signals.tolist(), attribute=attribute)
        numbers = dict(zip(attribute_scales(fit.labels)[at], fit.labels.grade_values(at), strict=True))
        grades = (curves["probability"] * curves["answer"].map(numbers).fillna(0)).to_numpy(float)
        yield attribute, "mean grade", grades.reshape(len(fit.labels.annotators), -1).sum(1) / len(signals)


def _panels(fit: ScoreFit) -> Index:
    """(A,) equal for annotators whom ratings of the same items link, on every attribute."""
    labels = fit.labels
    panels = np.zeros((len(labels.annotators), len(labels.attributes)), dtype=np.int64)
    if labels.second is None:
        panels[labels.annotator, labels.attribute] = components(labels)[labels.attribute, labels.item]
    return np.unique(panels.clip(min=1), axis=0, return_inverse=True)[1].ravel()


def _difference(values: np.ndarray, later: Index, rng: np.random.Generator) -> np.ndarray:
    """Draws of the difference of means, in the annotators' populations (Behrens and Fisher)."""
    groups = [values[(later == side) & ~np.isnan(values)] for side in (0, 1)]
    if min(map(len, groups)) < 2:
        return np.full(DRAWS, np.nan)
    first, second = (
        own.mean() + own.std(ddof=1) / len(own) ** 0.5 * rng.standard_t(len(own) - 1, DRAWS) for own in groups
    )
    return second - first
