"""The tables of items, subjects, prevalence and tastes."""

from collections.abc import Callable
from dataclasses import replace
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
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._grades import Seen
from bayesgait.scores.results._ranking import rank_draws
from bayesgait.scores.study._study import components

TOTAL = "total"


def rated(posterior: ScoreDraws) -> ScoreDraws | None:
    """The fit as its first table of ratings sees it. Grades are on that table's scales."""
    return next((own for own in posterior.by_table if not own.paired), None)


def score_table(posterior: ScoreDraws, training: pd.DataFrame, level: float, *, total: bool) -> pd.DataFrame:
    """The ``training`` table and the unlabelled items, best first; and perhaps each item's total grade."""
    table = training
    if posterior.unlabelled is not None:
        table = pd.concat([table, new_table(posterior, posterior.unlabelled, level)], ignore_index=True)
    return pd.concat(
        [_best_first(posterior, table), *([_totals(posterior, level)] if total else [])], ignore_index=True
    )


def _best_first(posterior: ScoreDraws, table: pd.DataFrame) -> pd.DataFrame:
    order = positions(posterior.labels.attributes, table["attribute"])
    return table.iloc[np.lexsort((-table["mean"], table["labels"] == 0, order))].reset_index(drop=True)


def training_table(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    draws, ratings = posterior.score_draws, rated(posterior)
    table = _of_draws(posterior, posterior.labels.items, draws, posterior.terms["ambiguity"], level)
    table["labels"] = posterior.counts.ravel()
    table["component"] = pd.Series(components(posterior.study).T.ravel(), dtype="Int64").where(
        table["labels"] > 0
    )
    table = _with_grades(table.assign(rank=0), Seen.of(ratings) if ratings else None, level)
    if posterior.anchor is not None:
        table = posterior.anchor.as_published(table, level)
    return _ranked(table, draws, level)


def new_table(posterior: ScoreDraws, new: Located, level: float) -> pd.DataFrame:
    terms, ratings = posterior.new_terms(new), rated(posterior)
    draws = (terms["score"] - posterior.centre).numpy()
    mean, sd = draws.mean(0), np.sqrt(draws.var(0) + terms["residual"].mean(0).numpy())
    ends = np.stack([mean + sd * ndtri(end) for end in interval(level)])
    table = _table(posterior, new.items, terms["ambiguity"], mean, sd, ends)
    missing = pd.Series(pd.NA, index=table.index, dtype="Int64")
    table = table.assign(labels=0, component=missing, rank=missing)
    return _with_grades(table, Seen.of(ratings, new) if ratings else None, level).assign(
        rank_lower=missing,
        rank_upper=missing,
    )


def updated_table(
    posterior: ScoreDraws, new: Located, scores: Callable[[ScoreDraws], Tensor]
) -> pd.DataFrame:
    """The columns of :func:`new_table` that labels change, given the items' scores as any table sees them."""
    ratings, usual = rated(posterior), posterior.new_terms(new)["ambiguity"]
    level = posterior.record.settings.level
    table = _of_draws(posterior, new.items, scores(posterior) - posterior.centre, usual, level)
    return _with_grades(table, Seen.of(ratings, new, scores(ratings)) if ratings else None, level)


def subject_table(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    """A subject's score is the mean of their items' scores without those items' own parts."""
    layout, ratings = posterior.study.layout, rated(posterior)
    codes, names = layout.subjects(layout.described)
    subject, draws = torch.from_numpy(codes), posterior.shared["subject_score"] - posterior.centre
    table = _of_draws(
        posterior, tuple(names), draws, subject_means(posterior.terms["ambiguity"], subject), level
    )
    table["labels"] = (
        pd.DataFrame(posterior.counts[codes >= 0]).groupby(codes[codes >= 0]).sum().to_numpy().ravel()
    )
    parts = pd.DataFrame(components(posterior.study).T[codes >= 0]).groupby(codes[codes >= 0]).max()
    table["component"] = pd.Series(parts.to_numpy().ravel(), dtype="Int64").where(table["labels"] > 0)
    seen = _of_subjects(ratings, subject) if ratings else None
    table = _ranked(_with_grades(table.assign(rank=0), seen, level), draws, level)
    return _best_first(posterior, table).rename(columns={"item": "subject"})


def new_subject_table(posterior: ScoreDraws, names: Ids, expected: Tensor, level: float) -> pd.DataFrame:
    """From (S, J, R) uncentred draws of the subjects' scores."""
    usual = posterior.terms["ambiguity"].log().mean(1, True).exp().expand_as(expected)
    table = _of_draws(posterior, names, expected - posterior.centre, usual, level).rename(
        columns={"item": "subject"}
    )
    if posterior.paired:
        return table
    variance = Seen.of(posterior).variance.mean(1, True) + posterior.shared["score_scale"].square()[:, None]
    return _with_grades(table, Seen(posterior, expected, variance.expand_as(expected)), level)


def _of_subjects(ratings: ScoreDraws, subject: Tensor) -> Seen:
    """What would be seen in one more item of each subject."""
    items, score, expected = Seen.of(ratings), ratings.terms["score"], ratings.shared["subject_score"]
    own = ratings.shared["score_scale"].square()[:, None]
    shift, variance = (subject_means(values, subject) for values in (items.mean - score, items.variance))
    return replace(items, mean=expected + shift, variance=variance + own)


def prevalence_table(ratings: ScoreDraws, level: float) -> pd.DataFrame:
    """Each subject counts once. A Bayesian bootstrap of the subjects goes from them to their population."""
    layout, seen, rows = ratings.study.layout, Seen.of(ratings), []
    subject = layout.subjects(layout.described)[0]
    weights = np.random.default_rng(ratings.record.settings.seed).exponential(
        size=(ratings.draw_count, subject.max() + 1)
    )
    for at, attribute in enumerate(ratings.labels.attributes):
        used = (ratings.counts[:, at] > 0) & (subject >= 0)
        own = weights[:, subject[used]] / np.bincount(subject[used])[subject[used]]
        for grade, chance in seen.at_least(at).items() if used.any() else ():
            shares = (own * chance.numpy()[:, used]).sum(1) / own.sum(1)
            rows.append((attribute, grade, shares.mean(), *np.quantile(shares, interval(level))))
    return pd.DataFrame(rows, columns=["attribute", "grade", "share", "lower", "upper"]).dropna()


def _of_draws(
    posterior: ScoreDraws, items: Ids, draws: Tensor, ambiguity: Tensor, level: float
) -> pd.DataFrame:
    values = draws.numpy()
    ends = np.quantile(values, interval(level), axis=0)
    return _table(posterior, items, ambiguity, values.mean(0, dtype=float), values.std(0), ends)


def _table(
    posterior: ScoreDraws, items: Ids, ambiguity: Tensor, mean: np.ndarray, sd: np.ndarray, ends: np.ndarray
) -> pd.DataFrame:
    item, attribute = np.indices(mean.shape).reshape(2, -1)
    numbers = {
        "mean": mean,
        "sd": sd,
        "lower": ends[0],
        "upper": ends[1],
        "ambiguity": ambiguity.mean(0).numpy(),
    }
    if posterior.draw_count == 1:  # A point estimate has no interval.
        numbers |= dict.fromkeys(("sd", "lower", "upper"), np.full_like(mean, np.nan))
    ids = {"item": take(items, item), "attribute": take(posterior.labels.attributes, attribute)}
    return pd.DataFrame(ids | {name: value.ravel().astype(float) for name, value in numbers.items()})


def _ranked(table: pd.DataFrame, draws: Tensor, level: float) -> pd.DataFrame:
    """Those without labels have no rank."""
    measured = (table["labels"] > 0).to_numpy(copy=True)
    table["rank"] = (
        table["mean"].where(measured).groupby(table["attribute"]).rank(ascending=False, method="min")
    )
    ends, (low, high) = np.full((2, *draws.shape[1:]), np.nan), interval(level)
    for at, own in enumerate(measured.reshape(draws.shape[1:]).T if len(draws) > 1 else ()):
        ranks = rank_draws(draws[:, own, at])
        ends[:, own, at] = (
            np.quantile(ranks, low, 0, method="lower"),
            np.quantile(ranks, high, 0, method="higher"),
        )
    table = table.assign(rank_lower=ends[0].ravel(), rank_upper=ends[1].ravel())
    return table.astype(dict.fromkeys(("rank", "rank_lower", "rank_upper"), "Int64"))


def _with_grades(table: pd.DataFrame, seen: Seen | None, level: float) -> pd.DataFrame:
    if seen is None:
        return table
    chances: dict[float, np.ndarray] = {}
    for attribute in range(seen.mean.shape[2]):
        for grade, chance in seen.at_least(attribute).items():
            chances.setdefault(grade, np.full(seen.mean.shape[1:], np.nan))[:, attribute] = chance.mean(
                0
            ).numpy()
    at_least = {f"p_at_least_{grade:g}": chances[grade].ravel() for grade in sorted(chances)}
    return table.join(pd.DataFrame(described("grade", seen.grades(), level) | at_least, table.index))


def described(name: str, draws: Tensor, level: float) -> dict[str, Any]:
    values = draws.flatten(1).double().numpy()
    lower, upper = np.quantile(values, interval(level), axis=0)
    return {name: values.mean(0), f"{name}_lower": lower, f"{name}_upper": upper}


def _totals(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    if (ratings := rated(posterior)) is None:
        raise InputError(
            f"A total adds up the grades of ratings, and these labels are {posterior.labels.kind}."
        )
    if TOTAL in map(str, posterior.labels.attributes):
        raise InputError(
            f"An attribute is already named {TOTAL!r}, so no total can be added under that name."
        )
    groups = [None, *([posterior.unlabelled] if posterior.unlabelled else [])]
    sums = torch.cat([Seen.of(ratings, group).grades().sum(-1) for group in groups], 1)
    counts = np.pad(posterior.counts.sum(1), (0, sums.shape[1] - len(posterior.counts)))
    table = pd.DataFrame({"item": list(posterior.items), "attribute": TOTAL, "labels": counts})
    table = table.assign(**described("grade", sums, level))
    if posterior.anchor is not None:
        table = posterior.anchor.totals_as_published(table, level)
    return table.sort_values("grade", ascending=False, kind="stable")


def taste_table(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    labels, load, attributes = (
        posterior.labels,
        posterior.data.load("taste"),
        len(posterior.labels.attributes),
    )
    if load is None or load[0].habit is None or load[0].node is None:
        return pd.DataFrame(columns=["annotator", "item", "attribute", "mean", "lower", "upper"])
    ids = {
        "annotator": take(
            labels.annotators, load[0].habit.numpy() // (attributes if posterior.per_attribute else 1)
        ),
        "item": take(labels.items, load[0].node.numpy() // attributes),
        "attribute": take(labels.attributes, load[0].attribute.numpy()),
    }
    table = pd.DataFrame(ids | described("mean", posterior.terms["taste"], level))
    return table.rename(columns=lambda name: name.removeprefix("mean_"))
