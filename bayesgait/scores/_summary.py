"""What the closing summary says about scores."""

import pandas as pd

_ATTRIBUTES = 8


def score_findings(scores: pd.DataFrame) -> list[str]:
    lines = []
    groups = list(scores.groupby("attribute", sort=False))
    for attribute, table in groups[:_ATTRIBUTES]:
        ranked = table[table["labels"] > 0]
        if ranked.empty:
            lines.append(f"{attribute}: no label compares two different items.")
            continue
        lines.append(
            f"{attribute}: highest {_described(ranked.iloc[0])}; lowest {_described(ranked.iloc[-1])}."
        )
        if (parts := ranked["component"].max()) > 1:
            lines.append(
                f"  Its comparisons fall into {parts:,} unconnected groups. No label says how items of "
                "different groups compare: see the component column."
            )
        if unlabelled := len(table) - len(ranked):
            lines.append(f"  Items with no labels, and so no rank: {unlabelled:,}.")
    if len(groups) > _ATTRIBUTES:
        lines.append(f"... and {len(groups) - _ATTRIBUTES} more attributes.")
    return lines


def _described(row: pd.Series) -> str:
    interval = "" if pd.isna(row["sd"]) else f", 90% interval {row['lower']:.2f} to {row['upper']:.2f}"
    return f"{row['item']} ({row['mean']:.2f}{interval})"
