"""Adding rounds of questions to a study, and removing them."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import NamedTuple

import pandas as pd

from bayesgait.annotate._people import enrol
from bayesgait.annotate._study import own_spelling
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._labels import ITEM_COLUMNS
from bayesgait.tables._queries import Queries
from bayesgait.tables._spelling import fold
from bayesgait.tables._store import Store, Study

# Rounds keep their order; within one, every annotator gets an order and sides of their own.
_DEAL = """
INSERT INTO turns (annotator, question, position, swapped, handle)
SELECT name, id, (round << 40) + (random() & 0xFFFFFFFFFF), (second IS NOT NULL) & random(),
    lower(hex(randomblob(16)))
FROM questions JOIN annotators ON coalesce(annotator, name) = name
WHERE NOT withdrawn AND NOT removed
    AND NOT EXISTS (SELECT 1 FROM turns WHERE turns.annotator = name AND question = questions.id)
"""


class _Question(NamedTuple):
    first: str
    second: str | None
    annotator: str | None


_Asked = Counter[tuple[_Question, str]]
"""How often each question is asked about each attribute."""


def save_study(
    store: Store,
    study: Study,
    queries: Queries | None,
    annotators: Sequence[str],
    attributes: Sequence[str],
    *,
    restore: bool,
) -> int:
    """Extend a store, and count the questions added. Queries that it already holds add nothing.

    A query that names no annotator goes to all of them, also to those who join later. One that names no
    attribute asks about those of the first round, and ``attributes``. A removed round, or a removed one of
    ``annotators``, comes back only with ``restore``.
    """
    rows = pd.DataFrame() if queries is None else queries.columns.astype(str)
    with store.transaction(write=True) as database:
        database.execute("UPDATE study SET description = ?", [json.dumps(asdict(study))])
        wanted = [*annotators, *filter(None, rows.get("annotator", ()))]
        names = enrol(database, wanted)
        for name in annotators if restore else ():
            database.execute("UPDATE annotators SET removed = 0 WHERE name = ?", [names[fold(name)]])
        removed = [name for (name,) in database.execute("SELECT name FROM annotators WHERE removed")]
        if removed := [name for name in removed if fold(name) in map(fold, set(wanted))]:
            warn(f"{name_list(removed)}: still removed. To bring someone back, pass --annotators NAME --add.")
        named = {own_spelling(name, study.attributes) for name in attributes}
        added = _add_questions(database, study, rows, names, named, restore)
        database.execute(_DEAL)
    return added


def _add_questions(
    database: sqlite3.Connection,
    study: Study,
    rows: pd.DataFrame,
    names: dict[str, str],
    named: set[str],
    restore: bool,
) -> int:
    questions = [
        _Question(
            row[ITEM_COLUMNS[study.kind][0]], row.get("second"), names.get(fold(row.get("annotator", "")))
        )
        for row in rows.to_dict("records")
    ]
    rounds: defaultdict[tuple[bool, int], _Asked] = defaultdict(Counter)
    withdrawn: defaultdict[tuple[_Question, str], list[int]] = defaultdict(list)
    for id_, gone, number, *parts, asked in database.execute(
        "SELECT id, withdrawn, round, first, second, annotator, attributes FROM questions ORDER BY 2, 3"
    ):
        rounds[gone, number].update((_Question(*parts), name) for name in json.loads(asked))
        withdrawn[_Question(*parts), asked] += [id_] * gone
    if "attribute" in rows:
        spelt = (own_spelling(name, study.attributes) for name in rows["attribute"])
        wanted = Counter(zip(questions, spelt, strict=True))
    else:
        wanted = Counter(product(questions, _usual(rounds, set(questions), named) or study.attributes))
    held: _Asked = Counter()
    for (gone, number), its in rounds.items():
        # A file that holds all of a removed round is that round's own, given again to continue the study.
        if gone and not restore and its <= wanted:
            warn(f"Round {number} stays removed. To ask it again, give its file with --add.")
        elif gone:
            continue
        held += its
    # Rows about one pair share a screen; a row that is there twice is a repeat, on a screen of its own.
    screens: defaultdict[tuple[_Question, int], list[str]] = defaultdict(list)
    for (question, name), count in wanted.items():
        for repeat in range(held[question, name], count):
            screens[question, repeat].append(name)
    round_ = database.execute("SELECT coalesce(max(round), 0) + 1 FROM questions").fetchone()[0]
    for (question, _), shown in screens.items():
        asked = json.dumps(sorted(shown, key=list(study.attributes).index))
        # A withdrawn question comes back as itself, so that those who answered it are not asked again.
        same = withdrawn[question, asked]
        database.execute(
            "REPLACE INTO questions (id, round, first, second, annotator, attributes) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [same.pop() if same else None, round_, *question, asked],
        )
    return len(screens)


def _usual(rounds: Mapping[tuple[bool, int], _Asked], questions: set[_Question], named: set[str]) -> set[str]:
    """What a file without attributes asks: as before if it is a round's own, or else as the first round."""
    about = {key: {name for _, name in its} for key, its in rounds.items()}
    for key, its in rounds.items():
        if {question for question, _ in its} == questions and named in (set(), about[key]):
            return about[key]
    return named | next((names for (gone, _), names in about.items() if not gone), set())


def remove_round(store: Store, number: int) -> tuple[int, int]:
    """Stop asking a round's questions. Returns how many it had, and how many answered turns are kept."""
    its = "question IN (SELECT id FROM questions WHERE round = ?)"
    if number not in (sizes := round_sizes(store)):
        raise InputError(f"{store.path} has no round {number}. {describe_rounds(sizes)}")
    with store.transaction(write=True) as database:
        database.execute(f"DELETE FROM turns WHERE state != 'answered' AND {its}", [number])
        database.execute("UPDATE questions SET withdrawn = 1 WHERE round = ?", [number])
        (kept,) = database.execute(f"SELECT count(*) FROM turns WHERE {its}", [number]).fetchone()
    return sizes[number], kept


def round_sizes(store: Store) -> dict[int, int]:
    with store.transaction() as database:
        return dict(database.execute("SELECT round, count(*) FROM questions WHERE NOT withdrawn GROUP BY 1"))


def describe_rounds(sizes: Mapping[int, int]) -> str:
    listed = ", ".join(f"{size:,} in round {number}" for number, size in sizes.items())
    return f"Questions: {listed or 'none'}."


def study_items(store: Store) -> list[str]:
    """The items of the questions that are still asked."""
    with store.transaction() as database:
        pairs = database.execute("SELECT first, second FROM questions WHERE NOT withdrawn").fetchall()
    return list({item for pair in pairs for item in pair} - {None})
