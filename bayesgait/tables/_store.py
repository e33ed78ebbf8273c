"""The annotation store: one SQLite file with a study's questions, its annotators and their answers."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS, Kind

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"BGAI")
_WAIT_SECONDS = 60

# A turn is one question put to one annotator. `swapped` says that `second` is shown on the left, and an
# answer is always about the pair as it was shown. `handle` is all that the browser learns of a turn.
_SCHEMA = """
CREATE TABLE study (description TEXT NOT NULL);
CREATE TABLE annotators (name TEXT PRIMARY KEY, token TEXT NOT NULL UNIQUE);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY, round INTEGER NOT NULL, first TEXT NOT NULL, second TEXT,
    annotator TEXT REFERENCES annotators, attributes TEXT NOT NULL
);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY, annotator TEXT NOT NULL REFERENCES annotators,
    question INTEGER NOT NULL REFERENCES questions, position INTEGER NOT NULL, swapped INTEGER NOT NULL,
    handle TEXT NOT NULL UNIQUE, state TEXT NOT NULL DEFAULT 'open', finished INTEGER, time TEXT,
    UNIQUE (annotator, question)
);
CREATE INDEX queue ON turns (annotator, state, position);
CREATE INDEX history ON turns (annotator, finished);
CREATE TABLE answers (
    turn INTEGER NOT NULL REFERENCES turns, attribute TEXT NOT NULL, answer NOT NULL,
    PRIMARY KEY (turn, attribute)
);
"""
SHOWN = "CASE WHEN swapped THEN second ELSE first END, CASE WHEN swapped THEN first ELSE second END"
"""SQL for a turn's left and right items."""


@dataclass(frozen=True)
class Study:
    """What is asked. ``grades`` are the answers' names, lowest first; ``attributes`` maps name to wording."""

    kind: Kind
    grades: list[str]
    attributes: dict[str, str]
    instructions: str = ""

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def is_store(source: object) -> bool:
    if (
        not isinstance(source, str | os.PathLike)
        or not os.path.isfile(source)
        or not os.access(source, os.R_OK)
    ):
        return False
    with open(source, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


class Store:
    """An existing store. Each operation has its own connection, so threads and processes can share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not is_store(path):
            raise InputError(
                f"{path} {'is not an annotation store' if self.path.exists() else 'does not exist'}."
            )
        with self.transaction() as database:
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{path} is an SQLite database, but not an annotation store.")
            version = database.execute("PRAGMA user_version").fetchone()[0]
        if version != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this bayesgait reads version {FORMAT_VERSION}. "
                "Upgrade bayesgait."
            )

    @classmethod
    def create(cls, path: str | os.PathLike[str], study: Study) -> Self:
        """Make a store, readable by its owner only: it holds the annotators' tokens."""
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(
                f"PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={FORMAT_VERSION}; {_SCHEMA}"
            )
            database.execute("INSERT INTO study VALUES (?)", [study.to_json()])
            database.commit()
            content = database.serialize()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
        with open(descriptor, "wb") as file:
            file.write(content)
        return cls(path)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All of the block or none of it; when a writing block ends, its changes are on the disk."""
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)) as database:
                # With the default journal the one file is always the whole study, so it can be copied.
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield database
                database.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            raise InputError(f"The annotation store {self.path} cannot be used: {error}.") from None

    @property
    def study(self) -> Study:
        with self.transaction() as database:
            row = database.execute("SELECT description FROM study").fetchone()
        try:
            return Study(**json.loads(row[0]))
        except (TypeError, ValueError):
            raise InputError(f"The annotation store {self.path} is damaged: it describes no study.") from None

    def answers(self) -> pd.DataFrame:
        """The answers as a labels table, oldest first. ``first`` is the item that was on the left."""
        kind = self.study.kind
        with self.transaction() as database:
            rows = database.execute(
                f"SELECT {SHOWN}, turns.annotator, attribute, answer, time FROM answers "
                "JOIN turns ON turns.id = turn JOIN questions ON questions.id = question "
                "ORDER BY time, finished, answers.rowid"
            ).fetchall()
        names = [ITEM_COLUMNS[kind][0], "second", "annotator", "attribute", ANSWER_COLUMN[kind], "time"]
        unused = {"comparisons": [], "ratings": ["second"], "classes": ["second", "attribute"]}[kind]
        return pd.DataFrame(rows, columns=names).drop(columns=unused)

    def skipped(self) -> int:
        with self.transaction() as database:
            return database.execute("SELECT count(*) FROM turns WHERE state = 'skipped'").fetchone()[0]
