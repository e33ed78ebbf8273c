"""The annotation store: one SQLite file with a study's questions, its annotators and their answers."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS, Kind

FORMAT_VERSION = 2
CANNOT_JUDGE = "cannot judge"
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
# From format 1, above, to format 2. A withdrawn question is no longer asked, but keeps its answers.
_MIGRATION = (
    "CREATE TABLE abstentions "
    "(turn INTEGER NOT NULL REFERENCES turns, attribute TEXT NOT NULL, PRIMARY KEY (turn, attribute))",
    "CREATE TABLE source (description TEXT NOT NULL)",
    "ALTER TABLE questions ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0",
    "PRAGMA user_version = 2",
)
SHOWN = "CASE WHEN swapped THEN second ELSE first END, CASE WHEN swapped THEN first ELSE second END"
"""SQL for a turn's left and right items."""


@dataclass(frozen=True)
class Study:
    """What is asked.

    Attributes
    ----------
    grades
        The answers' names, lowest first, for every attribute that has none in ``scales``.
    attributes
        Each attribute's wording, by its name.
    cannot_judge
        Whether the page offers that answer.
    """

    kind: Kind
    grades: list[str]
    attributes: dict[str, str]
    instructions: str = ""
    scales: dict[str, list[str]] = field(default_factory=dict)
    cannot_judge: bool = False

    def grades_of(self, attribute: str) -> list[str]:
        return self.scales.get(attribute, self.grades)

    def to_json(self) -> str:
        # Unused fields of format 2 are left out, so that a server of release 1 that is running carries on.
        unused = {name for name in ("scales", "cannot_judge") if not getattr(self, name)}
        return json.dumps({name: value for name, value in asdict(self).items() if name not in unused})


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
    """An existing store. Each operation has its own connection, so threads and processes can share it.

    One of format 1 is read as it is, and migrated by the first transaction that writes.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not is_store(path):
            raise InputError(
                f"{path} {'is not an annotation store' if self.path.exists() else 'does not exist'}."
            )
        with self.transaction() as database:
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{path} is an SQLite database, but not an annotation store.")
            version = format_version(database)
        if version not in (1, FORMAT_VERSION):
            raise InputError(
                f"{path} has format version {version}, and this bayesgait reads up to {FORMAT_VERSION}. "
                "Upgrade bayesgait."
            )

    @classmethod
    def create(cls, path: str | os.PathLike[str], study: Study) -> Self:
        """Make a store, readable by its owner only: it holds the annotators' tokens."""
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(f"PRAGMA application_id={_APPLICATION_ID}; {_SCHEMA}")
            _migrate(database)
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
        # SQLite gets a plain path, as it refuses the URI of one on a Windows share. It would make a new file.
        if not self.path.is_file():
            raise InputError(f"The annotation store {self.path} is no longer there.")
        try:
            with closing(
                sqlite3.connect(self.path.absolute(), _WAIT_SECONDS, isolation_level=None)
            ) as database:
                # With the default journal the one file is always the whole study, so it can be copied.
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if write and format_version(database) == 1:
                    _migrate(database)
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

    def answers(self, *, abstentions: bool = False) -> pd.DataFrame:
        """The answers as a labels table, oldest first. ``first`` is the item that was on the left.

        With ``abstentions``, so are the rows that could not be judged. Their answer is None.
        """
        kind = self.study.kind
        given = "SELECT turn, attribute, answer, rowid AS place FROM answers"
        with self.transaction() as database:
            if abstentions and format_version(database) > 1:
                given += " UNION ALL SELECT turn, attribute, NULL, rowid FROM abstentions"
            rows = database.execute(
                f"SELECT {SHOWN}, turns.annotator, attribute, answer, time FROM ({given}) "
                "JOIN turns ON turns.id = turn JOIN questions ON questions.id = question "
                "ORDER BY time, finished, place"
            ).fetchall()
        names = [ITEM_COLUMNS[kind][0], "second", "annotator", "attribute", ANSWER_COLUMN[kind], "time"]
        unused = {"comparisons": [], "ratings": ["second"], "classes": ["second", "attribute"]}[kind]
        return pd.DataFrame(rows, columns=names, dtype=object if abstentions else None).drop(columns=unused)

    def skipped(self) -> int:
        with self.transaction() as database:
            return database.execute("SELECT count(*) FROM turns WHERE state = 'skipped'").fetchone()[0]


def format_version(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def _migrate(database: sqlite3.Connection) -> None:
    for statement in _MIGRATION:
        database.execute(statement)
