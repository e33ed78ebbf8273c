"""Setting a study up, and adding questions to it."""

import json
import os
import secrets
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._labels import DEFAULT_ANNOTATOR, DEFAULT_ATTRIBUTE, ITEM_COLUMNS, Kind
from bayesgait.tables._attribute_scales import Scales, parse_scales
from bayesgait.tables._queries import Queries
from bayesgait.tables._reading import DeclaredScale
from bayesgait.tables._scale import Scale, parse_scale
from bayesgait.tables._spelling import fold
from bayesgait.tables._store import CANNOT_JUDGE, Store, Study, format_version

_DEFAULT_SCALES = {"comparisons": "-3..3", "ratings": "1..7"}

# Rounds keep their order; within one, every annotator gets an order and sides of their own.
_DEAL = """
INSERT INTO turns (annotator, question, position, swapped, handle)
SELECT name, id, (round << 40) + (random() & 0xFFFFFFFFFF), (second IS NOT NULL) & random(),
    lower(hex(randomblob(16)))
FROM questions JOIN annotators ON coalesce(annotator, name) = name
WHERE NOT withdrawn
    AND NOT EXISTS (SELECT 1 FROM turns WHERE turns.annotator = name AND question = questions.id)
"""


class _Question(NamedTuple):
    first: str
    second: str | None
    annotator: str | None


def plan_study(
    earlier: Study | None,
    queries: Queries | None,
    *,
    scale: DeclaredScale | None = None,
    attributes: Mapping[str, str] | None = None,
    instructions: str | None = None,
    cannot_judge: bool | None = None,
) -> Study:
    """The study that the options describe. An earlier one keeps its kind and its scales."""
    if earlier is None and queries is None:
        raise InputError("A new study needs QUERIES, a table such as `bayesgait suggest` writes.")
    kind = (earlier or queries).kind  # type: ignore[union-attr]
    if queries is not None and queries.kind != kind:
        raise InputError(f"This study holds {kind}, but the queries are for {queries.kind}.")
    scales = parse_scales(kind, scale)
    study = earlier or _new_study(kind, scales)
    wording = dict(attributes or {})
    if kind == "classes" and wording:
        raise InputError("Classes have no attributes. Use --instructions, or --kind ratings.")
    in_table = queries is not None and "attribute" in queries.columns
    listed = list(queries.columns["attribute"].astype(str).unique()) if queries and in_table else []
    if (in_table or queries is None) and (unknown := set(wording) - {*listed, *study.attributes}):
        raise InputError(f"--attribute {name_list(sorted(unknown))}: no query asks about that.")
    known = {name: name for name in listed} | study.attributes | wording
    known = known or {name: name for name in scales.named} or {DEFAULT_ATTRIBUTE: ""}
    study = replace(
        study,
        attributes=known,
        scales=_own_scales(study, known, scales),
        instructions=study.instructions if instructions is None else instructions,
        cannot_judge=study.cannot_judge if cannot_judge is None else cannot_judge,
    )
    grades = (grade for name in known for grade in study.grades_of(name))
    if study.cannot_judge and CANNOT_JUDGE in map(fold, grades):
        raise InputError(f"--cannot-judge adds the answer {CANNOT_JUDGE!r}, so --scale must not list it.")
    return study


def _new_study(kind: Kind, scales: Scales) -> Study:
    if scales.plain is None and kind == "classes":
        raise InputError(
            "Name the classes, as in --scale normal,limp,shuffle. For ratings, pass --kind ratings."
        )
    return Study(kind, _names(scales.plain or parse_scale(kind, _DEFAULT_SCALES[kind])), {})


def _own_scales(study: Study, attributes: Iterable[str], scales: Scales) -> dict[str, list[str]]:
    """The study's scales by attribute, with those declared for its new attributes."""
    if unknown := [name for name in scales.named if fold(name) not in map(fold, attributes)]:
        raise InputError(
            f"--scale names {name_list(unknown)}, but the attributes are {name_list(attributes, 12)}."
        )
    if scales.plain and _names(scales.plain) != study.grades:
        raise InputError(
            f"This study's scale is {name_list(study.grades, 12)}, and cannot change. Start a new --store."
        )
    own, unscaled = dict(study.scales), []
    for name in attributes:
        declared = replace(scales, plain=None).of(name)
        if name not in study.attributes and declared:
            own[name] = _names(declared)
        elif name not in study.attributes:
            unscaled.append(name)
        elif declared and _names(declared) != study.grades_of(name):
            raise InputError(
                f"The scale of {name!r} is {name_list(study.grades_of(name), 12)}, and cannot change. "
                "Start a new --store."
            )
    if own and unscaled and scales.plain is None:
        warn(
            f"No --scale names {name_list(unscaled)}, so the answers there are {name_list(study.grades, 12)}."
        )
    return own


def _names(scale: Scale) -> list[str]:
    return [str(name) for name in scale.names]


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
        opening = database.execute(
            "SELECT DISTINCT attributes FROM questions "
            "WHERE round = (SELECT min(round) FROM questions WHERE NOT withdrawn)"
        ).fetchall()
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
    withdrawn: defaultdict[tuple[_Question, str], list[int]] = defaultdict(list)
    for id_, gone, *question, attributes in database.execute(
        "SELECT id, withdrawn, first, second, annotator, attributes FROM questions"
    ):
        if gone:
            withdrawn[_Question(*question), attributes].append(id_)
        else:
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
    for (question, _), names_asked in screens.items():
        asked = json.dumps(sorted(names_asked, key=order.index))
        # A withdrawn question comes back as itself, so that those who answered it are not asked again.
        same = withdrawn[question, asked]
        database.execute(
            "REPLACE INTO questions (id, round, first, second, annotator, attributes) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [same.pop() if same else None, round_, *question, asked],
        )
    return len(screens)


def remove_round(store: Store, number: int) -> tuple[int, int]:
    """Stop asking a round's questions. Returns how many it had, and how many answered turns are kept."""
    its = "question IN (SELECT id FROM questions WHERE round = ?)"
    with store.transaction(write=True) as database:
        sizes = _round_sizes(database)
        if number not in sizes:
            raise InputError(f"{store.path} has no round {number}. {describe_rounds(sizes)}")
        database.execute(f"DELETE FROM turns WHERE state != 'answered' AND {its}", [number])
        database.execute("UPDATE questions SET withdrawn = 1 WHERE round = ?", [number])
        (kept,) = database.execute(f"SELECT count(*) FROM turns WHERE {its}", [number]).fetchone()
    return sizes[number], kept


def round_sizes(store: Store) -> dict[int, int]:
    with store.transaction() as database:
        return _round_sizes(database)


def _round_sizes(database: sqlite3.Connection) -> dict[int, int]:
    return dict(database.execute("SELECT round, count(*) FROM questions WHERE NOT withdrawn GROUP BY round"))


def describe_rounds(sizes: Mapping[int, int]) -> str:
    listed = ", ".join(f"{size:,} in round {number}" for number, size in sizes.items())
    return f"Questions: {listed or 'none'}."


def study_items(store: Store) -> list[str]:
    """The items of the questions that are still asked."""
    with store.transaction() as database:
        asked = "FROM questions" + " WHERE NOT withdrawn" * (format_version(database) > 1)
        rows = database.execute(f"SELECT first {asked} UNION SELECT second {asked}").fetchall()
    return [item for (item,) in rows if item is not None]


def warn_of_gaps(store: Store) -> None:
    """Tell the study's owner what would leave an annotator at a loss."""
    study = store.study
    if idle := [name for name, _, _, total in roster(store) if not total]:
        warn(
            f"There are no questions for {name_list(idle)}. A row that names an annotator goes only to "
            "that person: add rows that name them, or rows that name nobody."
        )
    unworded = [{DEFAULT_ATTRIBUTE: wording} for wording in ("", DEFAULT_ATTRIBUTE)]
    if study.kind != "classes" and study.attributes in unworded:
        warn(
            "No attribute is named, so the buttons do not say what is being judged. "
            f'Word it with --attribute "{DEFAULT_ATTRIBUTE}=Walks steadily".'
        )


def roster(store: Store) -> list[tuple[str, str, int, int]]:
    """Each annotator's name, token, questions answered and questions in all."""
    with store.transaction() as database:
        return database.execute(
            "SELECT name, token, count(CASE WHEN state = 'answered' THEN 1 END), count(id) "
            "FROM annotators LEFT JOIN turns ON annotator = name GROUP BY name ORDER BY name"
        ).fetchall()
