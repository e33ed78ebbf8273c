"""Findings, and the rows of ``checks.csv`` put into words."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Finding:
    """``tone`` is ``alarm``, ``note`` or ``good``; ``annotators`` are those whom the text names."""

    topic: str
    tone: str
    text: str
    annotators: tuple[Hashable, ...] = ()


def _where(row: Any) -> str:
    return "" if pd.isna(row.attribute) or row.attribute == "score" else f" on {row.attribute}"


def own_alarm(row: Any) -> str:
    """What an alarm says of one annotator, to follow their name."""
    higher = row.observed > row.expected
    if row.check == "drift" and row.detail == "surprise":
        which = "later" if higher else "earlier"
        return f"changed over time: their {which} labels fit the results much worse than the rest"
    if row.check == "drift":
        way = "higher" if higher else "lower"
        return f"changed over time: their later grades are {abs(row.observed):.1f} {way}"
    if row.check == "grade_use":
        share = percent(row.observed)
        answer = quoted(row.detail) + _where(row)
        return f"answers {answer} in {share} of labels, where the model expects {expected(row)}"
    if row.check == "side_bias":
        return f"favours the {'first' if higher else 'second'} item of a pair more than the model allows for"
    return (
        f"departs from the others' consensus{_where(row)} in a way that the model does not reproduce "
        f"({percent(row.observed)} of the confusion table is out of place; chance gives {expected(row)})"
    )


def general_alarm(row: Any) -> str:
    """An alarm about the whole table, as a sentence."""
    higher = row.observed > row.expected
    where = _where(row)
    shares = f"{percent(row.observed)}, where the model expects {expected(row)}"
    if row.check == "alpha":
        why = "share more than the results explain" if higher else "differ more than the model allows"
        text = (
            f"Annotators {why}{where}: Krippendorff's alpha is {row.observed:.2f}, where the model "
            f"expects {row.lower:.2f} to {row.upper:.2f}."
        )
    elif row.check == "intransitive":
        why = "One score per item may be too few." if higher else "The labels are tidier than the model's."
        text = f"The share of circular triples (A over B over C over A){where} is {shares}. {why}"
    elif row.check == "calibration":
        text = f"Answers to which the model gives a chance of {row.detail} occur at a rate of {shares}."
    elif row.check == "grade_use":
        text = f"The share of all labels{where} that are {quoted(row.detail)} is {shares}."
    elif row.check == "side_bias":
        side = "first" if higher else "second"
        text = f"Overall, the {side} item of a pair is favoured more than the model allows."
    elif row.check == "drift":
        what = "fit the results" if row.detail == "surprise" else "are"
        how = ("better", "worse")[higher] if row.detail == "surprise" else ("lower", "higher")[higher]
        text = f"Over all annotators, later labels {what} {how} than earlier ones."
    else:
        text = (
            f"Over all annotators, answers{where} depart from the others' consensus unlike the model's: "
            f"the share of the confusion table that is out of place is {shares}."
        )
    return text


def quoted(name: Hashable) -> str:
    return repr(str(name))


def tally(counts: Mapping[str, int], most: int = 5) -> str:
    names = sorted(counts, key=lambda name: -counts[name])
    rest = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(f"{quoted(name)} ({counts[name]:,})" for name in names[:most]) + rest


def percent(share: float) -> str:
    share = min(1.0, max(0.0, share))
    return f"{share:.1%}" if share < 0.095 else f"{share:.0%}"


def expected(row: Any) -> str:
    low, high = percent(row.lower), percent(row.upper)
    return low if low == high else f"{low} to {high}"
