"""The tables of scores, grades and tastes."""

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri
from torch import Tensor

from bayesgait.core._errors import InputError
from bayesgait.core._ids import Ids, positions, take
from bayesgait.core._labels import components
from bayesgait.core._runtime import CPU
from bayesgait.runs._record import Located, interval
from bayesgait.scores._draws import ScoreDraws
from bayesgait.scores._likelihood import Terms

TOTAL = "total"


def score_table(posterior: ScoreDraws, training: pd.DataFrame, level: float, *, total: bool) -> pd.DataFrame:
    """The ``training`` table and the unlabelled items, best first; and perhaps each item's total grade."""
    table = training
    if posterior.unlabelled is not None:
        table = pd.concat([table, new_table(posterior, posterior.unlabelled, level)], ignore_index=True)
    order = positions(posterior.labels.attributes, table["attribute"])
    table = table.iloc[np.lexsort((-table["mean"], table["labels"] == 0, order))]
    return pd.concat([table, *([_totals(posterior, level)] if total else [])], ignore_index=True)


def training_table(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    draws, terms = posterior.score_draws.numpy(), posterior.terms
    raw = terms["score"].mean(0, dtype=torch.float64) if posterior.settled is None else posterior.settled
    mean = (raw - posterior.centre_of(raw[None])[0]).numpy()
    table = _table(
        posterior,
        posterior.labels.items,
        terms,
        mean,
        draws.std(0),
        np.quantile(draws, interval(level), axis=0),
    )
    table["labels"] = posterior.counts.ravel()
    table["component"] = pd.Series(components(posterior.labels).T.ravel(), dtype="Int64").where(
        table["labels"] > 0
    )
    table = table.assign(rank=0, **_grade_columns(posterior, terms, level))
    if posterior.anchor is not None:
        table = posterior.anchor.as_published(table, level)
    ranked = table["mean"].where(table["labels"] > 0).groupby(table["attribute"])
    table["rank"] = ranked.rank(ascending=False, method="min").astype("Int64")
    return table


def new_table(posterior: ScoreDraws, new: Located, level: float) -> pd.DataFrame:
    terms = posterior.new_terms(new)
    draws = (terms["score"] - posterior.centre).numpy()
    mean, sd = draws.mean(0), np.sqrt(draws.var(0) + terms["residual"].mean(0).numpy())
    table = _table(
        posterior, new.items, terms, mean, sd, np.stack([mean + sd * ndtri(end) for end in interval(level)])
    )
    missing = pd.Series(pd.NA, index=table.index, dtype="Int64")
    return table.assign(labels=0, component=missing, rank=missing, **_grade_columns(posterior, terms, level))


def _table(
    posterior: ScoreDraws, items: Ids, terms: Terms, mean: np.ndarray, sd: np.ndarray, ends: np.ndarray
) -> pd.DataFrame:
    item, attribute = np.indices(mean.shape).reshape(2, -1)
    numbers = {"mean": mean, "sd": sd, "lower": ends[0], "upper": ends[1]}
    numbers["ambiguity"] = terms["ambiguity"].mean(0).numpy()
    if posterior.draw_count == 1:  # A point estimate has no interval.
        numbers |= dict.fromkeys(("sd", "lower", "upper"), np.full_like(mean, np.nan))
    ids = {"item": take(items, item), "attribute": take(posterior.labels.attributes, attribute)}
    return pd.DataFrame(ids | {name: value.ravel().astype(float) for name, value in numbers.items()})


def expected_grades(posterior: ScoreDraws, items: Terms) -> Tensor:
    """(S, J, R) the mean rating that typical annotators would give to items with these draws of their terms.

    A typical annotator has the usual acuity, width and size of tastes, no offset, and no lapses.
    """
    score, variance = items["score"], items["ambiguity"].square()
    if "residual" in items:  # Evenly spread over the draws, by the golden ratio, so that no seed is needed.
        shares = (0.5 + torch.arange(len(score), device=CPU) * (5**0.5 - 1) / 2) % 1
        score = (
            score
            + items["residual"].sqrt() * torch.special.ndtri(shares.clamp(1e-3, 1 - 1e-3))[:, None, None]
        )
    if "taste_scale" in posterior.terms:
        variance = variance + posterior.terms["taste_scale"].square()[:, None]
    scale, precision = np.array(posterior.labels.scale, dtype=float), variance.rsqrt()
    grades = torch.full_like(score, scale[0])
    for step, boundary in zip(np.diff(scale), posterior.terms["boundaries"].unbind(-1), strict=True):
        grades += step * torch.special.ndtr((score - boundary[:, None]) * precision)
    return grades


def _grade_columns(posterior: ScoreDraws, items: Terms, level: float) -> dict[str, np.ndarray]:
    return {} if posterior.paired else _described("grade", expected_grades(posterior, items), level)


def _described(name: str, draws: Tensor, level: float) -> dict[str, np.ndarray]:
    values = draws.flatten(1).double().numpy()
    lower, upper = np.quantile(values, interval(level), axis=0)
    return {name: values.mean(0), f"{name}_lower": lower, f"{name}_upper": upper}


def _totals(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    if posterior.paired:
        raise InputError("A total adds up the grades of ratings, and these labels are comparisons.")
    if TOTAL in map(str, posterior.labels.attributes):
        raise InputError(
            f"An attribute is already named {TOTAL!r}, so no total can be added under that name."
        )
    others = [posterior.new_terms(posterior.unlabelled)] if posterior.unlabelled else []
    sums = torch.cat([expected_grades(posterior, items).sum(-1) for items in (posterior.terms, *others)], 1)
    counts = np.pad(posterior.counts.sum(1), (0, sums.shape[1] - len(posterior.counts)))
    table = pd.DataFrame({"item": list(posterior.items), "attribute": TOTAL, "labels": counts})
    table = table.assign(**_described("grade", sums, level))
    if posterior.anchor is not None:
        table = posterior.anchor.totals_as_published(table, level)
    return table.sort_values("grade", ascending=False, kind="stable")


def taste_table(posterior: ScoreDraws, level: float) -> pd.DataFrame:
    labels, cells = posterior.labels, posterior.data.cells
    if cells is None:
        return pd.DataFrame(columns=["annotator", "item", "attribute", "mean", "lower", "upper"])
    attributes = len(labels.attributes)
    ids = {
        "annotator": take(
            labels.annotators, cells.habit.numpy() // (attributes if posterior.per_attribute else 1)
        ),
        "item": take(labels.items, cells.node.numpy() // attributes),
        "attribute": take(labels.attributes, cells.attribute.numpy()),
    }
    return pd.DataFrame(ids | _described("mean", posterior.terms["taste"], level)).rename(
        columns=lambda name: name.removeprefix("mean_")
    )
