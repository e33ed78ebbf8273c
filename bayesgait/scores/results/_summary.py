"""What the closing summary says about scores."""

from typing import Any

import pandas as pd

from bayesgait.scores.results._draws import ScoreDraws

_ATTRIBUTES, _EFFECTS = 8, 12


def score_findings(posterior: ScoreDraws, scores: pd.DataFrame) -> list[str]:
    lines, level = [], posterior.record.settings.level
    groups = list(scores.groupby("attribute", sort=False))[: len(posterior.labels.attributes)]
    for attribute, table in groups[:_ATTRIBUTES]:
        ranked = table[table["labels"] > 0]
        if ranked.empty:
            lines.append(f"{attribute}: no label compares two different items.")
            continue
        highest, lowest = (_described(ranked.iloc[at], level) for at in (0, -1))
        lines.append(f"{attribute}: highest {highest}; lowest {lowest}.")
        if posterior.paired and (parts := ranked["component"].max()) > 1:
            lines.append(
                f"Its {posterior.labels.kind} fall into {parts:,} unconnected groups. No label says how "
                "items of different groups compare: see the component column."
            )
        if unlabelled := len(table) - len(ranked):
            lines.append(f"  Items with no labels, and so no rank: {unlabelled:,}.")
    if len(groups) > _ATTRIBUTES:
        lines.append(f"... and {len(groups) - _ATTRIBUTES} more attributes.")
    if "taste_scale" in posterior.terms:
        ratio = (posterior.terms["taste_scale"] / posterior.score_draws.std(1, correction=0)).median().item()
        lines.append(f"Tastes: annotators differ over an item by about {ratio:.2f} of the scores' sd.")
    return lines


def effect_findings(effects: pd.DataFrame, level: float) -> list[str]:
    """The terms that answer the formula's question: its interactions of the highest order, if it has any."""
    order = effects["term"].str.count(":")
    main = effects[order == order.max()]
    lines = [effect_sentence(row, level) for row in main[:_EFFECTS].itertuples()]
    return lines + [f"effects.csv has all {len(effects):,} effects."] * (len(lines) < len(effects))


def effect_sentence(row: Any, level: float) -> str:
    if pd.isna(row.estimate):
        return f"{row.attribute}: {row.term} cannot be told from these labels."
    verdict = "above zero" if row.lower > 0 else "below zero" if row.upper < 0 else "no clear effect"
    size = size_of(row.estimate, row, f"{row.subjects:,} subjects", level)
    return f"{row.attribute}: {row.term} is {size}: {verdict}."


def size_of(value: float, row: Any, basis: str, level: float) -> str:
    text = f"{value:+.2f} ({100 * level:g}% interval {row.lower:+.2f} to {row.upper:+.2f}; {basis})"
    if hasattr(row, "grade"):
        text += f", or {row.grade:+.2f} grades ({row.grade_lower:+.2f} to {row.grade_upper:+.2f})"
    return text


def _described(row: pd.Series, level: float) -> str:
    ends = f", {100 * level:g}% interval {row['lower']:.2f} to {row['upper']:.2f}" * pd.notna(row["sd"])
    return f"{row['item']} ({row['mean']:.2f}{ends})"
