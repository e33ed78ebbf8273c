"""Setting a study up, and adding questions to it."""

import json
import os
import secrets
import sqlite3
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._labels import DEFAULT_ANNOTATOR, DEFAULT_ATTRIBUTE, ITEM_COLUMNS
from bayesgait.tables._queries import Queries
from bayesgait.tables._scale import parse_scale
from bayesgait.tables._spelling import fold
from bayesgait.tables._store import Store, Study

_DEFAULT_SCALES = {"comparisons": "-3..3", "ratings": "1..7"}

# Rounds keep their order; within one, every annotator gets an order and sides of their own.
_DEAL = """
INSERT INTO turns (annotator, question, position, swapped, handle)
SELECT name, id, (round << 40) + (random() & 0xFFFFFFFFFF), (second IS NOT NULL) & random(),
    lower(hex(randomblob(16)))
FROM questions JOIN annotators ON coalesce(annotator, name) = name
WHERE NOT EXISTS (SELECT 1 FROM turns WHERE turns.annotator = name AND question = questions.id)
"""


class _Question(NamedTuple):
    first: str
    second: str | None
    annotator: str | None


def plan_study(
    earlier: Study | None,
    queries: Queries | None,
    *,
    scale: str | Iterable[Hashable] | None = None,
    attributes: Mapping[str, str] | None = None,
    instructions: str | None = None,
) -> Study:
    """The study that the options describe. An earlier one may gain attributes and wording only."""
    study = earlier or _new_study(queries, scale)
    if queries is not None and queries.kind != study.kind:
        raise InputError(f"This study holds {study.kind}, but the queries are for {queries.kind}.")
    if scale is not None and _grade_names(study.kind, scale) != study.grades:
        raise InputError(
            f"This study's scale is {name_list(study.grades, 12)}, and cannot change. Start a new --store."
        )
    wording = dict(attributes or {})
    if study.kind == "classes" and wording:
        raise InputError("Classes have no attributes. Use --instructions, or --kind ratings.")
    in_table = queries is not None and "attribute" in queries.columns
    listed = list(queries.columns["attribute"].astype(str).unique()) if queries and in_table else []
    if (in_table or queries is None) and (unknown := set(wording) - {*listed, *study.attributes}):
        raise InputError(f"--attribute {name_list(sorted(unknown))}: no query asks about that.")
    known = {name: name for name in listed} | study.attributes | wording
    return replace(
        study,
        attributes=known or {DEFAULT_ATTRIBUTE: ""},
        instructions=study.instructions if instructions is None else instructions,
    )


def _new_study(queries: Queries | None, scale: str | Iterable[Hashable] | None) -> Study:
    if queries is None:
        raise InputError("A new study needs QUERIES, a table such as `bayesgait suggest` writes.")
    if scale is None and queries.kind == "classes":
        raise InputError(
            "Name the classes, as in --scale normal,limp,shuffle. For ratings, pass --kind ratings."
        )
    return Study(queries.kind, _grade_names(queries.kind, scale or _DEFAULT_SCALES[queries.kind]), {})


def _grade_names(kind: str, scale: str | Iterable[Hashable]) -> list[str]:
    return [str(name) for name in parse_scale(kind, scale).names]


def query_items(queries: Queries) -> list[str]:
    return sorted({str(item) for role in ITEM_COLUMNS[queries.kind] for item in queries.columns[role]})


def save_study(
    path: str | os.PathLike[str],
    study: Study,
    queries: Queries | None,
    annotators: Sequence[str] = (),
    attributes: Sequence[str] = (),
) -> tuple[Store, int]:
    """Create or extend a store, and count the questions added. Queries that it already holds add nothing.

    A query that names no annotator goes to all of them, also to those who join later. One that names no
    attribute asks about those of the first round, and ``attributes``.
    """
    store = Store(path) if os.path.exists(path) else Store.create(path, study)
    rows = pd.DataFrame() if queries is None else queries.columns.astype(str)
    with store.transaction(write=True) as database:
        database.execute("UPDATE study SET description = ?", [study.to_json()])
        names = _enrol(database, [*annotators, *filter(None, rows.get("annotator", ()))])
        opening = database.execute("SELECT DISTINCT attributes FROM questions WHERE round = 1").fetchall()
        usual = {*attributes, *(name for (asked,) in opening for name in json.loads(asked))}
        added = _add_questions(database, study, rows, names, usual or set(study.attributes))
        database.execute(_DEAL)
    return store, added


def _enrol(database: sqlite3.Connection, wanted: Iterable[str]) -> dict[str, str]:
    """Give new annotators a token. Returns everyone's name by its folded form, so "Ann" is "ann"."""
    names = {fold(name): name for (name,) in database.execute("SELECT name FROM annotators")}
    for name in dict.fromkeys(wanted) or ([] if names else [DEFAULT_ANNOTATOR]):
        if fold(name) not in names:
            names[fold(name)] = name
            database.execute("INSERT INTO annotators VALUES (?, ?)", [name, secrets.token_hex(16)])
    return names


def _add_questions(
    database: sqlite3.Connection, study: Study, rows: pd.DataFrame, names: dict[str, str], usual: set[str]
) -> int:
    held: Counter[tuple[_Question, str]] = Counter()
    for *question, attributes in database.execute(
        "SELECT first, second, annotator, attributes FROM questions"
    ):
        held.update((_Question(*question), attribute) for attribute in json.loads(attributes))
    # Rows about one pair share a screen; a row that is there twice is a repeat, on a screen of its own.
    seen: Counter[tuple[_Question, str]] = Counter()
    screens: dict[tuple[_Question, int], list[str]] = {}
    for row in rows.to_dict("records"):
        who = names.get(fold(row.get("annotator", "")))
        question = _Question(row[ITEM_COLUMNS[study.kind][0]], row.get("second"), who)
        for attribute in [row["attribute"]] if "attribute" in row else usual:
            seen[question, attribute] += 1
            if seen[question, attribute] > held[question, attribute]:
                screens.setdefault((question, seen[question, attribute]), []).append(attribute)
    round_ = database.execute("SELECT coalesce(max(round), 0) + 1 FROM questions").fetchone()[0]
    order = list(study.attributes)
    database.executemany(
        "INSERT INTO questions (round, first, second, annotator, attributes) VALUES (?, ?, ?, ?, ?)",
        [
            (round_, *question, json.dumps(sorted(asked, key=order.index)))
            for (question, _), asked in screens.items()
        ],
    )
    return len(screens)


def study_items(store: Store) -> list[str]:
    with store.transaction() as database:
        rows = database.execute("SELECT first FROM questions UNION SELECT second FROM questions").fetchall()
    return [item for (item,) in rows if item is not None]


def roster(store: Store) -> list[tuple[str, str, int, int]]:
    """Each annotator's name, token, questions answered and questions in all."""
    with store.transaction() as database:
        return database.execute(
            "SELECT name, token, count(CASE WHEN state = 'answered' THEN 1 END), count(id) "
            "FROM annotators LEFT JOIN turns ON annotator = name GROUP BY name ORDER BY name"
        ).fetchall()
