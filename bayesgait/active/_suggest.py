"""``bayesgait.suggest``."""

import os
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgait.active._beliefs import entropy
from bayesgait.active._from_fit import table_to_extend
from bayesgait.active._request import listed_items, read_request, whole_number
from bayesgait.active._round import plan_round
from bayesgait.active._state import read_state, write_state
from bayesgait.api._load import load
from bayesgait.classes._result import ClassFit
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import take
from bayesgait.core._progress import Progress, silent
from bayesgait.runs._fit import Fit
from bayesgait.tables._write import check_writable, write_table

PathLike = str | os.PathLike[str]


def suggest(
    fit: Fit | PathLike | None = None,
    *,
    count: int,
    kind: str | None = None,
    items: Any = None,
    within: Hashable | None = None,
    annotators: Iterable[Hashable] | None = None,
    attributes: Iterable[Hashable] | None = None,
    per_annotator: int | None = None,
    method: str = "information",
    for_gold: bool = False,
    state: PathLike | None = None,
    silhouettes: Any = None,
    poses: Any = None,
    features: Any = None,
    kernel: Any = None,
    views: Sequence[str] | None = None,
    item_depth: int | None = None,
    seed: int = 0,
    device: str = "auto",
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Choose the next questions, and whom to ask. Nobody is asked a question that they have answered.

    Parameters
    ----------
    fit
        A fit or a run. Without one, the questions are a balanced design, which connects the items if they
        are compared.
    count
        Rows to suggest. If fewer questions are left, a warning says so.
    kind
        ``comparisons``, ``ratings`` or ``classes``: by default the fit's, or else comparisons.
    items
        Ids, or a table (path or DataFrame) with an ``item`` column. By default, the fit's and the inputs'.
    within
        A column of that table. Only items that agree in it are compared.
    annotators, attributes
        Who is available, and what to ask about. By default the fit's; either may be new to it.
    per_annotator
        The most rows for any one annotator. Without it, the best may get nearly all.
    method
        ``information``, or for classes ``paper``: Long and Hua's criteria, chosen among by Q-learning.
    for_gold
        Pick labelled items for an expert to classify: the most doubtful, and a quarter as spot checks of the
        rest. Fill in the table's ``label``, and give it to ``fit`` as ``gold``.
    state
        A file, made if need be, that carries the Q-table and the questions suggested from round to round.
        With it, questions that are still unanswered are not repeated either.
    silhouettes, poses, features, kernel, views, item_depth
        Inputs, which list the items. A fit that had inputs needs them for items that it has not seen.
    out, overwrite
        Also write the table to ``out``.

    Returns
    -------
    DataFrame
        A table of labels with its answers blank, best question first. From a fit of classes, ``gain`` is
        the information that each answer is expected to give, in nats.
    """
    if out is not None:
        check_writable(out, overwrite)
        if state is not None and Path(out).resolve() == Path(state).resolve():
            raise InputError(f"{out} cannot hold both the questions and the state.")
    earlier = read_state(state)
    if fit is not None and not isinstance(fit, Fit | str | os.PathLike):
        raise InputError(
            f"Suggestions come from a fit or a run, not a {type(fit).__name__}. Fit the labels first."
        )
    fitted: Fit | None = fit if fit is None or isinstance(fit, Fit) else load(fit)
    wanted: dict[str, Any] = {"within": within, "annotators": annotators, "attributes": attributes}
    sources = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
    sources |= {"views": views, "item_depth": item_depth}
    if for_gold:
        given = {"kind": kind, **wanted, "per_annotator": per_annotator, "state": state, **sources}
        unused = [name for name, value in given.items() if value is not None]
        table = _gold_questions(fitted, count, items, seed, unused + ["method"] * (method != "information"))
    else:
        usual = kind or (earlier.kind if earlier else None)
        fitted = fitted and table_to_extend(fitted, usual)
        wanted |= {"kind": kind if fitted else usual, "method": method, "items": items, "sources": sources}
        request = read_request(
            fitted.labels if fitted else None, fitted, **wanted, device=device, progress=progress
        )
        table, following = plan_round(request, earlier, count=count, per_annotator=per_annotator, seed=seed)
    # The table first, so that the state never holds questions that nobody received.
    if out is not None:
        write_table(table, out, overwrite=overwrite)
    if state is not None:
        write_state(following, state)
    return table


def _gold_questions(fit: Fit | None, count: int, items: Any, seed: int, unused: list[str]) -> pd.DataFrame:
    """``item, label, gain`` with the labels blank. ``unused`` names options given that mean nothing here."""
    if not isinstance(fit, ClassFit):
        raise InputError("Items for gold are picked from a run of classes. Fit the class labels first.")
    if unused:
        raise InputError(f"Picking items for gold does not use {name_list(unused)}. Leave that out.")
    count, seed = whole_number(count, "count"), whole_number(seed, "seed", 0)
    picked = fit.posterior.items_for_gold(count, listed_items(items, None)[0], seed)
    if len(picked) < count:
        warn(f"Only {len(picked):,} of these items have labels and no gold class.")
    gain = entropy(fit.posterior.probabilities.numpy()[picked]).round(4)
    return pd.DataFrame({"item": take(fit.posterior.items, picked), "label": None, "gain": gain})
