"""The annotation store: one SQLite file with a study's questions, its annotators and their answers."""

import json
import math
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS, Kind
from bayesgait.tables._numbers import number
from bayesgait.tables._scale import parse_scale

FORMAT_VERSION = 3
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
# What leads from format 1, above, to each later one. A withdrawn question or a removed annotator is no longer
# asked, but keeps the answers. An answer is the text of its button, or NULL for "cannot judge".
_MIGRATIONS = {
    2: """CREATE TABLE abstentions (turn INTEGER NOT NULL, attribute TEXT NOT NULL);
    CREATE TABLE source (description TEXT NOT NULL);
    ALTER TABLE questions ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0""",
    3: """ALTER TABLE answers RENAME TO codes;
    CREATE TABLE answers (
        turn INTEGER NOT NULL REFERENCES turns, attribute TEXT NOT NULL, answer TEXT,
        PRIMARY KEY (turn, attribute)
    );
    INSERT INTO answers SELECT turn, attribute, pressed(attribute, answer) FROM codes ORDER BY rowid;
    INSERT INTO answers SELECT turn, attribute, NULL FROM abstentions ORDER BY rowid;
    DROP TABLE codes; DROP TABLE abstentions;
    DELETE FROM turns WHERE state != 'answered' AND question IN (SELECT id FROM questions WHERE withdrawn);
    ALTER TABLE annotators ADD COLUMN removed INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE clips (item TEXT PRIMARY KEY, stamp TEXT NOT NULL, digest TEXT NOT NULL)""",
}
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
        return as_asked(self.kind, self.scales.get(attribute, self.grades))


def as_asked(kind: Kind, names: Sequence[str]) -> list[str]:
    """A scale's answers, lowest first. A comparison's numbers are never shown, and become signed grades."""
    scale = parse_scale(kind, names)
    return list(map(str, scale.grades if kind == "comparisons" and not is_worded(names) else scale.names))


def is_worded(names: Sequence[str]) -> bool:
    return any(math.isnan(number(name)) for name in names)


def is_store(source: object) -> bool:
    if not (isinstance(source, str | os.PathLike) and os.path.isfile(source) and os.access(source, os.R_OK)):
        return False
    with open(source, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


class Store:
    """An existing store. Each operation has its own connection, so threads and processes can share it.

    One of an earlier format is left as it is by reading, and migrated by the first transaction that writes.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not is_store(path):
            fault = "is not an annotation store" if self.path.exists() else "does not exist"
            raise InputError(f"{path} {fault}.")
        with self.transaction():  # This refuses other databases, and later formats.
            pass

    @classmethod
    def create(cls, path: str | os.PathLike[str], study: Study) -> Self:
        """Make a store, readable by its owner only: it holds the annotators' tokens."""
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(f"PRAGMA application_id={_APPLICATION_ID}; {_SCHEMA}")
            database.execute("INSERT INTO study VALUES (?)", [json.dumps(asdict(study))])
            _migrate(database, 1, study)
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
            database = sqlite3.connect(self.path.absolute(), timeout=_WAIT_SECONDS, isolation_level=None)
            with closing(database), closing(sqlite3.connect(":memory:")) as copy:
                # With the default journal the one file is always the whole study, so it can be copied.
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if (version := self._version(database)) < FORMAT_VERSION:
                    if not write:
                        database.backup(database := copy)
                    _migrate(database, version, self._study(database))
                yield database
                database.commit()
        except sqlite3.DatabaseError as error:
            raise InputError(f"The annotation store {self.path} cannot be used: {error}.") from None

    def _version(self, database: sqlite3.Connection) -> int:
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise InputError(f"{self.path} is an SQLite database, but not an annotation store.")
        if not 1 <= (version := database.execute("PRAGMA user_version").fetchone()[0]) <= FORMAT_VERSION:
            raise InputError(f"{self.path} has format version {version}. Upgrade bayesgait to read it.")
        return version

    @property
    def study(self) -> Study:
        with self.transaction() as database:
            return self._study(database)

    def _study(self, database: sqlite3.Connection) -> Study:
        try:
            return Study(**json.loads(database.execute("SELECT description FROM study").fetchone()[0]))
        except (TypeError, ValueError):
            raise InputError(f"The annotation store {self.path} is damaged: it describes no study.") from None

    def answers(self) -> pd.DataFrame:
        """The buttons pressed, oldest first; None is "cannot judge". ``first`` was on the left."""
        kind = self.study.kind
        with self.transaction() as database:
            rows = database.execute(
                f"SELECT {SHOWN}, turns.annotator, attribute, answer, time FROM answers "
                "JOIN turns ON turns.id = turn JOIN questions ON questions.id = question "
                "ORDER BY time, finished, answers.rowid"
            ).fetchall()
        names = [ITEM_COLUMNS[kind][0], "second", "annotator", "attribute", ANSWER_COLUMN[kind], "time"]
        unused = {"comparisons": [], "ratings": ["second"], "classes": ["second", "attribute"]}[kind]
        return pd.DataFrame(rows, columns=names, dtype=object).drop(columns=unused)


def _migrate(database: sqlite3.Connection, version: int, study: Study) -> None:
    @cache
    def pressed(attribute: str, code: int | str) -> str:
        """Formats 1 and 2 held a class, or a code that rose along the scale as it was declared."""
        names = study.scales.get(attribute, study.grades)
        if study.kind == "ratings":
            codes = sorted({int(value) for value in map(number, names) if value.is_integer()})
            return names[codes.index(int(code)) if len(codes) == len(names) else int(code) - 1]
        if study.kind == "comparisons" and is_worded(names):
            return names[int(code) + len(names) // 2 - (int(code) > 0 and len(names) % 2 == 0)]
        return str(code)

    database.create_function("pressed", 2, pressed)
    for later in range(version + 1, FORMAT_VERSION + 1):
        for statement in (*_MIGRATIONS[later].split(";"), f"PRAGMA user_version = {later}"):
            database.execute(statement)
