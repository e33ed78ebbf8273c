"""The tables of items, subjects, ranks, prevalence and tastes."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri
from torch import Tensor

from bayesgait.core._errors import InputError
from bayesgait.core._ids import Ids, positions, take
from bayesgait.runs._record import Located, interval
from bayesgait.scores.model._unit import subject_means
from bayesgait.scores.results._columns import described, grid
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._grades import Seen
from bayesgait.scores.study._study import components

TOTAL = "total"


def rated(posterior: ScoreDraws) -> ScoreDraws | None:
    """The fit as its first table of ratings sees it. Grades are on that table's scales."""
    return next((own for own in posterior.by_table if not own.paired), None)


def score_rows(
    posterior: ScoreDraws,
    ids: Ids,
    draws: Tensor,
    ambiguity: Tensor,
    seen: Seen | None,
    level: float,
    **more: Any,
) -> pd.DataFrame:
    """A row for each id and attribute: its (S, J, R) centred scores, ``more`` columns, and any grades."""
    table = grid(item=ids, attribute=posterior.labels.attributes).assign(**described("mean", draws, level))
    table.insert(3, "sd", draws.numpy().std(0).ravel().astype(float))
    if posterior.draw_count == 1:  # A point estimate has no interval.
        table[["sd", "lower", "upper"]] = np.nan
    table["ambiguity"] = ambiguity.mean(0).expand(draws.shape[1:]).flatten().double().numpy()
    return table.join(pd.DataFrame(more | (seen.columns(level) if seen else {}), table.index))


def score_table(posterior: ScoreDraws, training: pd.DataFrame, level: float, *, total: bool) -> pd.DataFrame:
    """The ``training`` table and the unlabelled items, best first; and perhaps each item's total grade."""
    others = [] if posterior.unlabelled is None else [new_table(posterior, posterior.unlabelled, level)]
    table = _best_first(posterior, pd.concat([training, *others]))
    return pd.concat([table, _totals(posterior, level)], ignore_index=True) if total else table


def _best_first(posterior: ScoreDraws, table: pd.DataFrame) -> pd.DataFrame:
    order = positions(posterior.labels.attributes, table["attribute"])
    return table.iloc[np.lexsort((-table["mean"], table["labels"] == 0, order))].reset_index(drop=True)


def training_table(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    draws, ambiguity, ratings = posterior.score_draws, posterior.terms["ambiguity"], rated(posterior)
    seen = Seen.of(ratings) if ratings else None
    counted = _counted(posterior.counts, components(posterior.study).T)
    table = score_rows(posterior, posterior.labels.items, draws, ambiguity, seen, level, **counted)
    if posterior.anchor is not None:
        table = posterior.anchor.as_published(table, level)
    return _ranked(table, draws, level)


def new_table(posterior: ScoreDraws, new: Located, level: float) -> pd.DataFrame:
    """Its intervals are Gaussian, since they include the variance that the draws leave out."""
    terms, ratings = posterior.new_terms(new), rated(posterior)
    draws, none = terms["score"] - posterior.centre, np.zeros(terms["score"].shape[1:], np.int64)
    seen = Seen.of(ratings, new) if ratings else None
    table = score_rows(posterior, new.items, draws, terms["ambiguity"], seen, level, **_counted(none, none))
    table["sd"] = np.sqrt(table["sd"] ** 2 + terms["residual"].mean(0).flatten().numpy())
    table["lower"], table["upper"] = (table["mean"] + table["sd"] * ndtri(end) for end in interval(level))
    return _ranked(table, draws, level)


def subject_table(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    """A subject's score is the mean of their items' scores without those items' own parts."""
    (codes, names), ratings = posterior.study.layout.subjects(), rated(posterior)
    subject, draws = torch.from_numpy(codes), posterior.shared["subject_score"] - posterior.centre
    counts, parts = (
        pd.DataFrame(values[codes >= 0]).groupby(codes[codes >= 0])
        for values in (posterior.counts, components(posterior.study).T)
    )
    counted = _counted(counts.sum().to_numpy(), parts.max().to_numpy())
    seen = None
    if ratings is not None:
        seen = Seen.of(ratings).of_subjects(ratings.terms["score"], subject, ratings.shared["subject_score"])
    ambiguity = subject_means(posterior.terms["ambiguity"], subject)
    table = score_rows(posterior, tuple(names), draws, ambiguity, seen, level, **counted)
    return _best_first(posterior, _ranked(table, draws, level)).rename(columns={"item": "subject"})


def _counted(labels: np.ndarray, parts: np.ndarray) -> dict[str, Any]:
    """From (J, R) counts of labels and linked parts. The rank only keeps its place among the columns."""
    component = pd.Series(parts.ravel(), dtype="Int64").where(labels.ravel() > 0)
    return {"labels": labels.ravel(), "component": component, "rank": 0}


def _ranked(table: pd.DataFrame, draws: Tensor, level: float) -> pd.DataFrame:
    """Those without labels have no rank."""
    measured = table["labels"] > 0
    rank = table["mean"].where(measured).groupby(table["attribute"]).rank(ascending=False, method="min")
    lower, upper, _ = _rank_figures(draws, measured.to_numpy().reshape(draws.shape[1:]), level)
    table = table.assign(rank=rank, rank_lower=lower, rank_upper=upper)
    return table.astype(dict.fromkeys(("rank", "rank_lower", "rank_upper"), "Int64"))


def _rank_figures(draws: Tensor, measured: np.ndarray, level: float) -> np.ndarray:
    """(3, J R) the ends of each rank's interval, and the chance of being top, among the (J, R) measured."""
    found, (low, high) = np.full((3, *measured.shape), np.nan), interval(level)
    for at, own in enumerate(measured.T if len(draws) > 1 else ()):
        ranks = (-draws.numpy()[:, own, at]).argsort(1).argsort(1) + 1
        ends = np.quantile(ranks, low, 0, method="lower"), np.quantile(ranks, high, 0, method="higher")
        found[:, own, at] = *ends, (ranks == 1).mean(0)
    return found.reshape(3, -1)


def rank_table(posterior: ScoreDraws, training: pd.DataFrame, level: float) -> pd.DataFrame:
    lower, upper, first = _rank_figures(posterior.score_draws, posterior.counts > 0, level)
    table = _best_first(posterior, training.assign(lower=lower, upper=upper, p_first=first))
    ranks = dict.fromkeys(("rank", "lower", "upper"), int)
    table = table.loc[table["labels"] > 0, ["item", "attribute", *ranks, "p_first"]]
    return table.astype(ranks).reset_index(drop=True)


def prevalence_table(ratings: ScoreDraws, level: float) -> pd.DataFrame:
    """Each subject counts once. A Bayesian bootstrap of the subjects goes from them to their population."""
    subject, seen, rows = ratings.study.layout.subjects()[0], Seen.of(ratings), []
    rng = np.random.default_rng(ratings.record.settings.seed)
    weights = rng.exponential(size=(ratings.draw_count, subject.max() + 1))
    for at, attribute in enumerate(ratings.labels.attributes):
        used = (ratings.counts[:, at] > 0) & (subject >= 0)
        own = weights[:, subject[used]] / np.bincount(subject[used])[subject[used]]
        for grade, chance in seen.at_least(at).items() if used.any() else ():
            shares = (own * chance.numpy()[:, used]).sum(1) / own.sum(1)
            rows.append((attribute, grade, shares.mean(), *np.quantile(shares, interval(level))))
    return pd.DataFrame(rows, columns=["attribute", "grade", "share", "lower", "upper"]).dropna()


def _totals(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    labels = posterior.labels
    if (ratings := rated(posterior)) is None:
        raise InputError(f"A total adds up the grades of ratings, and these labels are {labels.kind}.")
    if TOTAL in map(str, labels.attributes):
        raise InputError(
            f"An attribute is already named {TOTAL!r}, so no total can be added under that name."
        )
    groups = [None, *([posterior.unlabelled] if posterior.unlabelled else [])]
    sums = torch.cat([Seen.of(ratings, group).grades().sum(-1) for group in groups], 1)
    counts = np.pad(posterior.counts.sum(1), (0, sums.shape[1] - len(posterior.counts)))
    table = pd.DataFrame({"item": list(posterior.items), "attribute": TOTAL, "labels": counts})
    table = table.assign(**described("grade", sums, level, "grade_"))
    if posterior.anchor is not None:
        table = posterior.anchor.totals_as_published(table, level)
    return table.sort_values("grade", ascending=False, kind="stable")


def taste_table(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    labels, load = posterior.labels, posterior.data.load("taste")
    if load is None or load[0].habit is None or load[0].node is None:
        return pd.DataFrame(columns=["annotator", "item", "attribute", "mean", "lower", "upper"])
    item, attribute = np.divmod(load[0].node.numpy(), len(labels.attributes))
    ids = {
        "annotator": take(labels.annotators, load[0].habit.numpy() // posterior.data.sets),
        "item": take(labels.items, item),
        "attribute": take(labels.attributes, attribute),
    }
    return pd.DataFrame(ids | described("mean", posterior.terms["taste"], level))
