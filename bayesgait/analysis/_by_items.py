"""``contrast`` of items: the study model's effects, as a formula's terms or as one column's groups."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from bayesgait.analysis._contrast_result import SUBJECT_COLUMNS, Contrast
from bayesgait.core._errors import InputError
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.model._unit import subject_means
from bayesgait.scores.results._effects import summary


def by_formula(posterior: ScorePosterior, level: float) -> Contrast:
    """``posterior`` has the formula already."""
    if (effects := posterior.effects) is None:
        raise InputError("The formula names no column as a fixed effect, so there is nothing to compare.")
    if np.isnan(effects.scores).all():
        raise InputError(next(caution for caution in posterior.cautions if "cannot be estimated" in caution))
    return Contrast(
        effects.table(level),
        draws=effects.draws(),
        spreads=effects.spreads(level),
        profiles=_profiles(effects.posterior),  # type: ignore[arg-type]
        level=level,
        cautions=tuple(posterior.cautions),
        posterior=posterior,
    )


def by_group(posterior: ScorePosterior, by: str, level: float) -> Contrast:
    """``posterior`` has the formula ``C(by)``.

    Where subjects are in both groups, it is the effect within them.
    """
    found, layout = by_formula(posterior, level), posterior.study.layout
    (base, *others), group = layout.variables[by].levels or (), layout.described[by]
    subject, names = layout.subjects()
    rows, changes = [], []
    kept = ~found.differences["term"].str.endswith("(between)").to_numpy()
    for place, row in enumerate(found.differences[kept].to_dict("records")):
        at, other = place // len(others), others[place % len(others)]
        draws, measured = posterior.score_draws[..., at : at + 1], posterior.counts[:, at] > 0
        first, second = (
            _means(draws, np.where(measured & (group == own), subject, -1)) for own in (base, other)
        )
        both = first.columns.intersection(second.columns)
        change = second[both] - first[both]
        spread = change.std(axis=1) if len(both) else np.sqrt((first.var(axis=1) + second.var(axis=1)) / 2)
        ids: dict[str, Any] = {"attribute": row["attribute"], "group": other, "baseline": base}
        ends = {"difference": row["estimate"]} | {
            name: row[name] for name in ("lower", "upper", "p_positive")
        }
        sizes = {"subjects": len(first.columns.union(second.columns)), "in_both": len(both)}
        grades = {name: row[name] for name in row if name.startswith("grade")}
        rows.append(ids | ends | {"subject_sd": spread.median(), "paired": len(both) > 0} | sizes | grades)
        changes += [
            ids | {"subject": names[who]} | summary("change", change[who].to_numpy(), level) for who in both
        ]
    table = pd.DataFrame(rows)
    draws = found.draws.loc[:, kept].set_axis(pd.MultiIndex.from_frame(table[["attribute", "group"]]), axis=1)
    subjects = pd.DataFrame(changes, columns=SUBJECT_COLUMNS)
    return replace(found, differences=table, subjects=subjects, draws=draws, spreads=pd.DataFrame())


def _means(draws: torch.Tensor, subject: np.ndarray) -> pd.DataFrame:
    """A column of draws for each subject that occurs: the mean of their items' (S, I, 1) scores."""
    means = subject_means(draws, torch.from_numpy(subject))[..., 0]
    return pd.DataFrame(means.double().numpy()).dropna(axis=1)


def _profiles(posterior: ScorePosterior) -> pd.DataFrame:
    """The mean of each subject's items at each visit.

    The visits run along the plot, and the arms have colours.
    """
    layout = posterior.study.layout
    visit = next((name for name in (*layout.within, *layout.factors) if name in layout.factors), None)
    between = (name for name in (layout.arm, *layout.factors) if name and name not in (*layout.within, visit))
    columns = {"subject": layout.subject or "item", "arm": next(between, None), "visit": visit}
    described = layout.described.loc[layout.described.index.repeat(len(posterior.labels.attributes))]
    keys = {key: described[name].to_numpy(object) if name else "" for key, name in columns.items()}
    table = posterior.training_table.rename(columns={"mean": "score"}).assign(**keys).query("labels > 0")
    values = table.columns.intersection(["score", "grade"])
    means = table.groupby(["attribute", *keys], sort=False)[values].mean().reset_index()
    order = described[visit].dropna().sort_values().unique().tolist() if visit else [""]
    return means.astype({"visit": pd.CategoricalDtype(order)})
