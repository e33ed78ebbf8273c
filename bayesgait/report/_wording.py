"""Findings, and the rows of ``checks.csv`` put into words."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesgait.core._labels import DEFAULT_ATTRIBUTE


@dataclass(frozen=True)
class Finding:
    """``annotators`` are those whom the text is about, and ``gist`` is what it adds to the verdict.

    The ``tone`` is ``stop`` if the results are unusable, or else ``alarm``, ``note``, ``good``, ``effect``
    or ``plain``. A ``label`` stands in the table of annotators, where the fit's own verdict would mislead.
    """

    topic: str
    tone: str
    text: str
    annotators: tuple[Hashable, ...] = ()
    gist: str = ""
    label: str = ""
    table: str = ""


def where(attribute: Hashable) -> str:
    return "" if pd.isna(attribute) or attribute in (DEFAULT_ATTRIBUTE, "all") else f" on {attribute}"


def own_alarm(row: Any) -> str:
    """What an alarm says of one annotator or of the average one, to follow their name."""
    higher = row.observed > row.expected
    if row.check == "drift" and row.detail == "surprise":
        which = "later" if higher else "earlier"
        return f"changed over time: their {which} labels fit the results worse than the rest"
    if row.check == "drift":
        way = "up" if higher else "down"
        return f"changed over time: their later answers are {abs(row.observed):.2f} steps {way} the scale"
    if row.check == "grade_use":
        share = percent(row.observed)
        answer = quoted(row.detail) + where(row.attribute)
        return f"answers {answer} in {share} of labels, where the model expects {expected(row)}"
    if row.check == "following":
        return (
            f"follows the others {'more' if higher else 'less'} closely{where(row.attribute)} than the model "
            f"allows: a correlation of {row.observed:z.2f}, not {row.lower:z.2f} to {row.upper:z.2f}"
        )
    if row.check == "side_bias":
        return f"favours the {'first' if higher else 'second'} item of a pair more than the model allows for"
    return (
        f"departs from the others' consensus{where(row.attribute)} in a way that the model lacks "
        f"({percent(row.observed)} of the confusion table is out of place; chance gives {expected(row)})"
    )


def general_alarm(row: Any) -> str:
    """An alarm about the whole table, as a sentence."""
    higher, on = row.observed > row.expected, where(row.attribute)
    shares = f"{percent(row.observed)}, where the model expects {expected(row)}"
    if row.check == "alpha":
        return (
            f"Annotators agree {'more' if higher else 'less'} than the model expects{on}: Krippendorff's "
            f"alpha is {row.observed:z.2f}, not {row.lower:z.2f} to {row.upper:z.2f}."
        ) + " Some may use the scale the wrong way round." * (row.observed < 0 < row.expected)
    if row.check == "intransitive":
        why = "One score per item may be too few." if higher else "The labels are tidier than the model's."
        return f"The share of circular triples (A over B over C over A){on} is {shares}. {why}"
    if row.check == "calibration":
        return f"Answers to which the model gives a chance of {row.detail} occur at a rate of {shares}."
    return f"The panel as a whole {own_alarm(row)}."


def quoted(name: Hashable) -> str:
    return repr(str(name))


def listed(parts: Iterable[str], most: int = 8) -> str:
    shown = list(parts)
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def percent(share: float) -> str:
    share = min(1.0, max(0.0, share))
    return f"{share:.1%}" if share < 0.095 else f"{share:.0%}"


def expected(row: Any) -> str:
    low, high = percent(row.lower), percent(row.upper)
    return low if low == high else f"{low} to {high}"
