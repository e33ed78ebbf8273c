"""What the closing summary says about scores."""

import pandas as pd

from bayesgait.scores._draws import ScoreDraws

_ATTRIBUTES = 8


def score_findings(posterior: ScoreDraws, scores: pd.DataFrame) -> list[str]:
    lines, level = [], posterior.record.settings.level
    groups = list(scores.groupby("attribute", sort=False))[: len(posterior.labels.attributes)]
    for attribute, table in groups[:_ATTRIBUTES]:
        ranked = table[table["labels"] > 0]
        if ranked.empty:
            lines.append(f"{attribute}: no label compares two different items.")
            continue
        lines.append(
            f"{attribute}: highest {_described(ranked.iloc[0], level)}; lowest "
            f"{_described(ranked.iloc[-1], level)}."
        )
        if posterior.paired and (parts := ranked["component"].max()) > 1:
            lines.append(
                f"  Its comparisons fall into {parts:,} unconnected groups. No label says how items of "
                "different groups compare: see the component column."
            )
        if unlabelled := len(table) - len(ranked):
            lines.append(f"  Items with no labels, and so no rank: {unlabelled:,}.")
    if len(groups) > _ATTRIBUTES:
        lines.append(f"... and {len(groups) - _ATTRIBUTES} more attributes.")
    if "taste_ratio" in posterior.shared:
        ratio = posterior.shared["taste_ratio"].median().item()
        lines.append(f"Tastes: annotators differ over an item by about {ratio:.2f} of the scores' sd.")
    return lines


def _described(row: pd.Series, level: float) -> str:
    interval = (
        "" if pd.isna(row["sd"]) else f", {100 * level:g}% interval {row['lower']:.2f} to {row['upper']:.2f}"
    )
    return f"{row['item']} ({row['mean']:.2f}{interval})"
