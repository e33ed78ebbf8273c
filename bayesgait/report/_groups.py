"""Findings about annotators who err together: pairs who may copy, and camps."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesgait.checks._evidence import Evidence
from bayesgait.checks._pair_checks import SIZE_ONLY
from bayesgait.checks._sides import Camps
from bayesgait.report._wording import Finding, expected, listed, percent, quoted, where
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.results._contexts import context_cautions

_TOLD, _ITEMS, _MOST_ALARMS = 5, 3, 500
_COPYING, _ALIKE = "two annotators agree too often", "some annotators err alike"


def pairs(fit: Fit, evidence: Evidence) -> Iterator[Finding]:
    """Copying is alleged only of a pair whose agreement nothing else explains."""
    table = evidence.table[evidence.table["other"].notna()]
    alarm, size_only = table["alarm"].to_numpy(), (table["detail"] == SIZE_ONLY).to_numpy()
    tastes = "taste" in fit.posterior.annotators
    alone = _stand_out(table, None if tastes else evidence.camps) & ~size_only
    if isinstance(fit, ScoreFit) and context_cautions(fit.posterior):
        alone[:] = False  # They may only have met the items in the same contexts.
    cause = "One may be copying the other: their tastes do not explain it."
    if not tastes:
        cause = "One may be copying the other, or the two may see the items in a way that nobody else does."
    for row in table[alone][:_TOLD].itertuples():
        text = (
            f"{quoted(row.annotator)} and {quoted(row.other)} gave the same answer to "
            f"{percent(row.observed)} of {row.labels:,} shared questions, where the model expects "
            f"{expected(row)}. {cause} The fit counts them as two opinions, so it is too sure: refit without "
            "one of them."
        )
        yield Finding("annotators", "alarm", text, (row.annotator, row.other), _COPYING)
    if len(rest := table[alone][_TOLD:]):
        yield _of_pairs("annotators", "Other pairs that agree too often: {}.", rest, _COPYING)
    if len(rows := table[alarm & size_only]):
        text = (
            "Some annotators agree on how large a difference is more often than expected: {}. Their "
            "agreement on its direction is much less unusual, which points to a shared way of using the "
            "scale."
        )
        yield _of_pairs("model", text, rows, _ALIKE)
    if len(rows := table[alarm & ~alone & ~size_only]):
        text = (
            f"In {len(rows):,} of {counted(len(table), 'pair')} of annotators, the two agree more often than "
            "independent errors explain: {}. Some questions may mislead everyone, or these annotators may "
            "share a taste or a context."
        )
        yield _of_pairs("model", text, rows, _ALIKE)


def _stand_out(table: pd.DataFrame, camps: Camps | None) -> np.ndarray:
    """Alarms that stand out among their two members' other pairs; within a camp, among the camp's."""
    excess = (table["observed"] - table["expected"]).to_numpy()
    codes, names = pd.factorize(table[["annotator", "other"]].to_numpy().T.ravel())
    first, second = codes.reshape(2, -1)
    within = []
    if camps is not None:
        for _, camp in camps.annotators[camps.annotators["camp"] != ""].groupby(["factor", "camp"]):
            member = pd.Series(names).isin(camp["annotator"]).to_numpy()
            within.append(member[first] & member[second])
    alone = np.zeros(len(table), dtype=bool)
    for at in np.flatnonzero(table["alarm"])[:_MOST_ALARMS]:
        related = np.isin(first, (first[at], second[at])) | np.isin(second, (first[at], second[at]))
        related = next((camp.copy() for camp in within if camp[at] and camp.sum() > 1), related)
        related[at] = False
        alone[at] = not related.any() or excess[at] > 0.03 + 2 * np.quantile(excess[related], 0.8)
    return alone


def _of_pairs(topic: str, text: str, rows: pd.DataFrame, gist: str) -> Finding:
    shown = listed((f"{quoted(row.annotator)} with {quoted(row.other)}" for row in rows.itertuples()), 3)
    return Finding(topic, "alarm", text.format(shown), (*rows["annotator"], *rows["other"]), gist)


def camps(found: Camps) -> Iterator[Finding]:
    for factor, rows in found.annotators.groupby("factor"):
        one, other = (list(rows.loc[rows["camp"] == camp, "annotator"]) for camp in "AB")
        opening = (
            "There are two camps of annotators" if factor == 1 else "A second division cuts across those"
        )
        if one and other:
            text = f"{opening}: {listed(map(quoted, one))} against {listed(map(quoted, other[::-1]))}."
        elif one or other:
            text = f"A group of annotators see the items their own way: {listed(map(quoted, one + other))}."
        else:
            text = "Annotators divide over some items, but nobody gave enough labels to be placed in a camp."
        if len(items := found.items[found.items["factor"] == factor][:_ITEMS]):
            about = listed(quoted(row.item) + where(row.attribute) for row in items.itertuples())
            text += f" They differ most on {about}."
        if factor == 1 and found.modelled:
            text += " The fit allows for that: a score is the mean view of both. Look at the instructions."
            yield Finding("habits", "note", text, (*one, *other[::-1]), "the annotators fall into camps")
        else:
            text += " The fit does not allow for that, so it is too sure. Fit each side alone, and compare."
            yield Finding("model", "alarm", text, (*one, *other[::-1]), "groups of annotators err together")
