"""``bayesgait.explain``: which named measures go with the scores or classes."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wishart

from bayesgait.analysis._subjects import ADVICE
from bayesgait.api._load import FitOrRun, opened
from bayesgait.api._refit import redesigned, refit
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Index, positions
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._clusters import tight_clusters
from bayesgait.inputs._columns import read_columns
from bayesgait.inputs._features import read_features
from bayesgait.runs._fit import Fit
from bayesgait.runs._record import INTERVAL
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.study._study import Study

MAX_MEASURES = 60
_FEWEST_ITEMS = 6
_DRAWS = 6_000
_Target = tuple[Hashable, np.ndarray, np.ndarray]
"""An attribute or class, (I,) whether each item has labels for it, and (S, I) draws of what is explained."""


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What goes with a fit's scores or classes. Made by :func:`bayesgait.explain`.

    Attributes
    ----------
    table
        A row for each ``attribute`` (or ``class``) and ``measure``, with its ``items``. ``alone`` is their
        correlation. ``given_others`` is the standardised coefficient among all the measures, and ``clear``
        says that its sign is beyond reasonable doubt. ``unexplained`` is the share of the variance that the
        measures together leave, in the ``unexplained_items`` that have them all. Each has
        a 90% interval, ``_lower`` to ``_upper``.
    """

    table: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Explanation: {self.table['measure'].nunique()} measures>"

    def summary(self) -> str:
        """The findings in plain words."""
        groups = self.table.groupby(self.table.columns[0], sort=False)
        lines = [_in_words(name, rows) for name, rows in groups]
        return "\n".join([*lines, "These are associations. They do not show what causes the judgements."])


def _in_words(name: Hashable, rows: pd.DataFrame) -> str:
    clear = rows[rows["clear"]].sort_values("given_others", key=abs, ascending=False)
    named = ", ".join(
        f"{'more' if row.given_others > 0 else 'less'} {row.measure} ({row.given_others:+.2f})"
        for row in clear.itertuples()
    )
    text = f"{name}: given the other measures, " + (f"it goes with {named}." if named else "none stands out.")
    single = rows[~rows["clear"] & (rows["alone_lower"] * rows["alone_upper"] > 0)]
    if len(single := single.sort_values("alone", key=abs, ascending=False)[:4]):
        listed = ", ".join(
            f"{row.measure} ({row.alone_lower:+.2f} to {row.alone_upper:+.2f})" for row in single.itertuples()
        )
        text += f" Taken alone, it {'also ' if named else ''}correlates with {listed}."
    share, lower, upper, items = rows.iloc[0].filter(like="unexplained")
    if pd.notna(share):
        text += f" Unexplained: {share:.0%} ({lower:.0%} to {upper:.0%}), over {items:,} items."
    return text


def explain(
    fit: FitOrRun,
    measures: Any,
    *,
    items: Any = None,
    subject: str | None = None,
    progress: Progress = silent,
) -> Explanation:
    """How far each named measure goes with each attribute's scores, or with each class.

    The intervals allow for the uncertainty of the scores and for the number of subjects, whose items are
    averaged. Scores are fitted again with the measures as their inputs: scores that were shrunk towards
    anything else would hide part of the association. For a class it explains the items' probabilities of it.

    Parameters
    ----------
    fit
        A fit, or its run folder.
    measures
        A table (path or DataFrame) of ``item`` and then numbers, such as :func:`measure` gives. Blanks are
        allowed.
    items, subject
        As in :func:`fit`; by default the run's own. If nothing names the subjects, items whose measures fall
        into a tight cluster count as one. ``subject="item"`` says that each item is another subject.
    """
    fit = opened(fit)
    table = _measures(measures, fit.labels.items)
    for caution in fit.posterior.cautions:
        warn(caution)
    rng = np.random.default_rng(fit.posterior.record.settings.seed)
    study = fit.posterior.study if isinstance(fit, ScoreFit) else Study((fit.labels,))
    if items is not None or subject is not None:
        study = redesigned(study, items, subject=subject)
    whose = study.layout.subjects()[0]
    if study.subject is None and subject is None:
        clusters = tight_clusters(((table - table.mean()) / table.std()).fillna(0).to_numpy())
        if clusters is not None:
            whose = clusters
            count = f"{whose.max() + 1:,} tight clusters"
            warn(f"The measures fall into {count}, and each counts as one subject. {ADVICE}")
    noun = "attribute" if isinstance(fit, ScoreFit) else "class"
    targets = _attributes(fit, study, table, progress) if isinstance(fit, ScoreFit) else _classes(fit)
    parts = []
    for name, labelled, draws in targets:
        parts.append(_associations(table[labelled & (whose >= 0)], draws, whose, rng))
        parts[-1].insert(0, noun, name)
    if not parts or (found := pd.concat(parts, ignore_index=True))["alone"].isna().all():
        raise InputError(
            f"Nothing can be estimated: it takes {_FEWEST_ITEMS} subjects with labels and a measure."
        )
    if len(apart := found.loc[found["given_others"].isna(), "measure"].unique()):
        warn(
            f"The measures {name_list(apart)} are not weighed against the others: they are blank for over a "
            "third of the items, follow from the others, or are too many for so few items."
        )
    return Explanation(found)


def _measures(source: Any, items: tuple[Hashable, ...]) -> pd.DataFrame:
    """A row for each of the run's items, in order, and the columns of numbers that vary among them."""
    name, table = read_columns(source)
    places = positions(table.index, items)
    if (places < 0).all():
        raise InputError(
            f"{name}: none of its items has labels in the run, whose items are {name_list(items)}."
        )
    if (places < 0).any():
        warn(f"{name} lacks the items {name_list(np.array(items, object)[places < 0])}, which are left out.")
    table = table.reset_index(drop=True).reindex(places).reset_index(drop=True)
    usable = [column for column in table.select_dtypes(float) if table[column].nunique() > 1]
    if not 0 < len(usable) <= MAX_MEASURES:
        raise InputError(
            f"{name} needs from 1 to {MAX_MEASURES} columns of numbers that vary, not {len(usable)}."
        )
    if len(others := table.columns.difference(usable, sort=False)):
        warn(f"{name}: the columns {name_list(others)} are text, blank or constant, and are left out.")
    return table[usable]


def _attributes(fit: ScoreFit, study: Study, table: pd.DataFrame, progress: Progress) -> Iterator[_Target]:
    measures = read_features((table.fillna(table.mean()).to_numpy(), fit.labels.items))
    draws = refit(fit.posterior, study, measures, progress).score_draws.double().numpy()
    for at, attribute in enumerate(fit.labels.attributes):
        if (labelled := fit.posterior.counts[:, at] > 0).any():
            yield attribute, labelled, draws[..., at]


def _classes(fit: Fit) -> Iterator[_Target]:
    """The probabilities as they are. Undoing their shrinkage would overshoot wherever they are cautious."""
    table = fit.posterior.tables()["classes.csv"]
    table = table.iloc[positions(table["item"], fit.labels.items)]
    for name in fit.labels.scale:
        chance = table[f"p_{name}"].to_numpy(float)
        if chance.std() > 1e-3:
            yield name, np.ones(len(chance), bool), chance[None]


def _regress(
    values: np.ndarray, measures: pd.DataFrame, subject: Index, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the population's standardised coefficients, and of the share of variance that they leave.

    Each draw of the (S, I) ``values`` gets a draw from the usual posterior of a regression on the subjects.
    """
    whose = subject[measures.index]
    x, y = (own.groupby(whose).mean() for own in (measures, pd.DataFrame(values.T[measures.index])))
    (count, size), x, y = x.shape, ((x - x.mean()) / x.std()).to_numpy(), (y - y.mean()).to_numpy()
    slopes, which = np.linalg.lstsq(x, y, rcond=None)[0], np.arange(_DRAWS) % len(values)
    noise = np.square(y - x @ slopes).sum(0)[which] / rng.chisquare(count - size - 1, _DRAWS)
    inverse = np.linalg.inv(x.T @ x)
    errors = rng.standard_normal((_DRAWS, size)) @ np.linalg.cholesky(inverse).T
    slopes = slopes.T[which] + np.sqrt(noise)[:, None] * errors
    covariance = np.linalg.inv(wishart(count - 1, inverse).rvs(_DRAWS, rng).reshape(-1, size, size))
    total = np.einsum("si,sij,sj->s", slopes, covariance, slopes) + noise
    return slopes * np.sqrt(covariance.diagonal(0, 1, 2) / total[:, None]), noise / total


def _associations(
    table: pd.DataFrame, values: np.ndarray, subject: Index, rng: np.random.Generator
) -> pd.DataFrame:
    """``table`` is indexed by the items' positions in the run."""
    by_subject = table.groupby(subject[table.index]).mean()
    found = pd.DataFrame({"measure": table.columns, "items": table.count().to_numpy()}, index=table.columns)
    for name in ("alone", "given_others", "unexplained"):
        found[_with_interval(name)] = np.nan
    found.insert(8, "clear", False)
    found["unexplained_items"] = 0
    for name in table:
        if by_subject[name].count() >= _FEWEST_ITEMS and by_subject[name].std() > 1e-9 * table[name].std():
            draws = _regress(values, table[[name]].dropna(), subject, rng)[0]
            found.loc[[name], _with_interval("alone")] = _described(draws)
    if (together := table[_together(by_subject)].dropna()).shape[1]:
        draws, left = _regress(values, together, subject, rng)
        found.loc[together.columns, _with_interval("given_others")] = _described(draws)
        found[_with_interval("unexplained")] = _described(left[:, None]).repeat(len(found), 0)
        found["unexplained_items"] = len(together)
        # Bonferroni's correction: one chance in twenty of naming any measure that has no part.
        doubt = np.minimum((draws > 0).mean(0), (draws < 0).mean(0))
        found.loc[together.columns, "clear"] = doubt < 0.025 / together.shape[1]
    return found


def _together(table: pd.DataFrame) -> list[Hashable]:
    """The measures that can be weighed against each other."""
    chosen: list[Hashable] = []
    for name in table.count().sort_values(ascending=False, kind="stable").index:
        rows = table[[*chosen, name]].dropna()
        enough = len(rows) >= max(_FEWEST_ITEMS, 2 * len(table.dropna(how="all")) / 3, 2 * len(chosen) + 4)
        if enough and rows.nunique().min() > 1 and np.linalg.eigvalsh(rows.corr())[0] > 1e-6:
            chosen.append(name)
    return chosen


def _with_interval(name: str) -> list[str]:
    return [name, f"{name}_lower", f"{name}_upper"]


def _described(draws: np.ndarray) -> np.ndarray:
    return np.column_stack([draws.mean(0), *np.quantile(draws, INTERVAL, axis=0)])
