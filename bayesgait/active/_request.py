"""Reading and checking what a user wants suggested."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids, Index, absent
from bayesgait.core._labels import DEFAULT_ANNOTATOR, DEFAULT_ATTRIBUTE, Kind, Labels
from bayesgait.core._progress import Progress
from bayesgait.core._runtime import Runtime, isolated, resolve_device
from bayesgait.inputs._sources import offered_items, read_inputs
from bayesgait.runs._fit import Fit
from bayesgait.runs._record import Located
from bayesgait.scores.study._read import described_items
from bayesgait.tables._spelling import fold
from bayesgait.tables._truth import read_items

METHODS = ("information", "paper")


@dataclass(frozen=True, eq=False)
class Request:
    """What to ask about, and what is known.

    ``labels`` are the answers so far, and ``fit`` is their fit, unless they are too few to have one.
    ``groups`` (I,) keeps pairs together, and ``new`` holds the items that the fit does not know.
    """

    labels: Labels | None
    fit: Fit | None
    kind: Kind
    method: str
    items: Ids
    groups: Index
    annotators: Ids
    attributes: Ids
    new: Located | None


def read_request(
    labels: Labels | None,
    fit: Fit | None,
    *,
    kind: str | None,
    method: str,
    items: Any,
    within: Hashable | None,
    annotators: Iterable[Hashable] | None,
    attributes: Iterable[Hashable] | None,
    sources: dict[str, Any],
    device: str,
    progress: Progress,
) -> Request:
    """``sources`` holds ``silhouettes``, ``features``, ``kernel``, ``views`` and ``item_depth``."""
    resolve_device(device, large=False)
    kind = known_kind(kind or (labels.kind if labels else "comparisons"))
    if labels and kind != labels.kind:
        raise InputError(f"The run is of {labels.kind}, so it cannot suggest {kind}.")
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}: choose {' or '.join(METHODS)}.")
    if method == "paper" and kind != "classes":
        raise InputError(f"The paper's method chooses class labels, not {kind}.")
    if kind == "classes" and attributes is not None:
        raise InputError("Classes have no attributes. Leave them out, or ask for comparisons or ratings.")
    if within is not None and kind != "comparisons":
        raise InputError(f"--within keeps pairs within a group, and {kind} have no pairs.")
    people = _names(annotators, "annotators", labels.annotators if labels else (DEFAULT_ANNOTATOR,))
    topics = _names(attributes, "attributes", labels.attributes if labels else (DEFAULT_ATTRIBUTE,))
    sources = sources if fit is None else fit.posterior.as_in_training(sources)
    listed, groups = listed_items(items, within)
    offered, sources = offered_items(sources, listing=listed is None, progress=progress)
    if listed is None:
        known = fit.posterior.items if fit else labels.items if labels else ()
        listed = tuple(sorted({str(item): item for item in (*offered, *known)}.values(), key=str))
    elif offered and fit is None and (missing := absent(listed, offered)):
        raise InputError(f"The items {name_list(missing)} are missing from the inputs.")
    if not listed:
        raise InputError("Say which items to ask about: give --items, inputs or a run.")
    if kind == "comparisons" and len(listed) < 2:
        raise InputError(f"Comparisons need at least two items, and there is only {name_list(listed)}.")
    groups = np.zeros(len(listed), dtype=np.int64) if groups is None else groups
    new = None
    if fit is not None:
        runtime = fit.posterior.runtime(device, progress)
        new = _locate_new(fit, absent(listed, fit.posterior.items), sources, runtime)
        if isinstance(items, str | os.PathLike | pd.DataFrame):  # It may say whose the new items are.
            new = replace(new, table=described_items(items, ()))
    return Request(labels, fit, kind, method, listed, groups, people, topics, new)


def known_kind(kind: str) -> Kind:
    if kind not in (kinds := ("comparisons", "ratings", "classes")):
        raise InputError(f"Unknown kind of question to suggest, {kind!r}: choose {', '.join(kinds)}.")
    return cast(Kind, kind)


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def _names(given: Iterable[Hashable] | None, what: str, known: Ids) -> Ids:
    """The names given, spelt as the run spells them, since tables are read without regard to case."""
    if given is None:
        return known
    if isinstance(given, str):
        given = [part.strip() for part in given.split(",")]
    if not isinstance(given, Iterable):
        raise InputError(f"Give the {what} as a list of names, not {given!r}.")
    loose, exact = ({form(name): name for name in known} for form in (fold, str))
    names = [exact.get(str(name), loose.setdefault(fold(name), name)) for name in given if str(name).strip()]
    if not names:
        raise InputError(f"The list of {what} is empty.")
    return tuple(dict.fromkeys(names))


def listed_items(items: Any, within: Hashable | None) -> tuple[Ids | None, Index | None]:
    is_table = isinstance(items, str | os.PathLike | pd.DataFrame)
    if within is not None and not is_table:
        raise InputError("--within names a column of the table of --items, and there is no such table.")
    if items is None:
        return None, None
    if not isinstance(items, Iterable | os.PathLike):
        raise InputError(f"Give the items as a table or a list of ids, not {items!r}.")
    table = read_items(
        items if is_table else pd.DataFrame({"item": pd.Series(list(cast(Any, items)), dtype=object)})
    )
    ids = tuple(table["item"].tolist())
    if within is None:
        return ids, None
    name = "The table of items" if isinstance(items, pd.DataFrame) else items
    if within not in table:
        raise InputError(f"{name} has no column {within!r}. Its columns are {name_list(table.columns, 12)}.")
    cells = table[within].astype(object).where(table[within].notna(), "").astype(str)
    if (cells == "").any():
        raise InputError(f"{name}: the items {name_list(table['item'][cells == ''])} have no {within}.")
    groups = pd.factorize(cells)[0]
    alone = np.bincount(groups)[groups] == 1
    if alone.all():
        raise InputError(f"{name}: no two items have the same {within}, so there are no pairs.")
    if alone.any():
        warn(
            f"The items {name_list(table['item'][alone])} share their {within} with no other, and "
            "are left out."
        )
    return ids, groups


def _locate_new(fit: Fit, new: Ids, sources: dict[str, Any], runtime: Runtime) -> Located:
    """To a run that was fitted on labels alone, inputs only say which items there are."""
    inputs = None
    if new and fit.posterior.record.inputs is not None:
        inputs = read_inputs(**sources, items=new, progress=runtime.progress)
    if inputs is None:
        return fit.posterior.without_inputs(new)
    with isolated(fit.posterior.record.settings.seed, runtime.device):
        return fit.posterior.locate(inputs.select(new), runtime)
