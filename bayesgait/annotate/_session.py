"""One annotator's way through a study: the next question, answering, skipping and undoing."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from bayesgait.tables._scale import parse_scale
from bayesgait.tables._store import SHOWN, Store

Outcome = Literal["saved", "repeated", "answered", "gone"]
"""What became of an answer or a skip: it was stored now, or the same before; another answer stands; or the
turn is no more, because it was reopened under a new handle or withdrawn."""


@dataclass(frozen=True)
class Turn:
    """A question as one annotator sees it, with its items from left to right."""

    handle: str
    items: tuple[str, ...]
    attributes: list[str]


@dataclass(frozen=True)
class Position:
    """``upcoming`` are the next two turns, and ``last`` is the handle of the one that undo would reopen."""

    counts: dict[str, int]
    upcoming: list[Turn]
    last: str | None


class Sessions:
    """Every change names its turn, so sending one twice does no more than sending it once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        # SQLite's writers wait by sleeping and retrying, which lets one of many starve; a lock queues them.
        self._writing = threading.Lock()

    def annotator(self, token: str) -> str | None:
        with self.store.transaction() as database:
            rows = database.execute("SELECT name, token FROM annotators").fetchall()
        given = token.encode(errors="replace")
        return next((name for name, own in rows if secrets.compare_digest(own.encode(), given)), None)

    def position(self, annotator: str, showable: Callable[[list[Turn]], list[Turn]]) -> Position:
        """Turns that ``showable`` drops stay open, and are passed over."""
        with self.store.transaction() as database:
            counts = database.execute(
                "SELECT state, count(*) FROM turns WHERE annotator = ? GROUP BY state", [annotator]
            ).fetchall()
            last = database.execute(
                "SELECT handle FROM turns WHERE annotator = ? AND finished ORDER BY finished DESC LIMIT 1",
                [annotator],
            ).fetchone()
        count = 2
        while len(upcoming := showable(turns := self.queue(annotator, count))) < 2 and len(turns) == count:
            count *= 8
        return Position(
            {"open": 0, "answered": 0, "skipped": 0} | dict(counts), upcoming[:2], last and last[0]
        )

    def queue(self, annotator: str, count: int) -> list[Turn]:
        """The first open turns, in order."""
        with self.store.transaction() as database:
            rows = database.execute(
                f"{_TURNS} AND state = 'open' ORDER BY position LIMIT ?", [annotator, count]
            ).fetchall()
        return list(map(_turn, rows))

    def annotators(self) -> list[str]:
        with self.store.transaction() as database:
            return [name for (name,) in database.execute("SELECT name FROM annotators")]

    def turn(self, annotator: str, handle: str) -> Turn | None:
        with self.store.transaction() as database:
            row = database.execute(f"{_TURNS} AND handle = ?", [annotator, handle]).fetchone()
        return row and _turn(row)

    def finish(self, annotator: str, handle: str, places: Sequence[int | None] | None) -> Outcome:
        """Store a place on its scale for each attribute, None for "cannot judge"; or with no places, skip.

        An answer takes the place of a skip, but nothing takes the place of an answer.
        """
        turn = self.turn(annotator, handle)
        if turn is None:
            return "gone"
        given = {} if places is None else self._grades(turn, places)
        with self._writing, self.store.transaction(write=True) as database:
            row = database.execute("SELECT id, state FROM turns WHERE handle = ?", [handle]).fetchone()
            if row is None:
                return "gone"
            id_, state = row
            if state != "open" and given == _stored(database, id_):
                return "repeated"
            if state == "answered":
                return "answered"
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            database.execute(
                "UPDATE turns SET state = ?, time = ?, finished = "
                "(SELECT coalesce(max(finished), 0) + 1 FROM turns WHERE annotator = ?) WHERE id = ?",
                ["answered" if given else "skipped", now, annotator, id_],
            )
            for attribute, grade in given.items():
                if grade is None:
                    database.execute("INSERT INTO abstentions VALUES (?, ?)", [id_, attribute])
                else:
                    database.execute("INSERT INTO answers VALUES (?, ?, ?)", [id_, attribute, grade])
        return "saved"

    def _grades(self, turn: Turn, places: Sequence[int | None]) -> dict[str, object]:
        study = self.store.study
        scales = [parse_scale(study.kind, study.grades_of(name)).grades for name in turn.attributes]
        if len(places) != len(scales) or not all(
            study.cannot_judge if place is None else 0 <= place < len(scale)
            for place, scale in zip(places, scales, strict=True)
        ):
            raise ValueError("Each attribute needs one answer on its scale.")
        return {
            name: None if place is None else scale[place]
            for name, place, scale in zip(turn.attributes, places, scales, strict=True)
        }

    def undo(self, annotator: str, handle: str) -> None:
        """Ask a finished turn again, next. Its new handle shuts out any late copy of the old answer."""
        with self._writing, self.store.transaction(write=True) as database:
            row = database.execute(
                "SELECT id FROM turns WHERE annotator = ? AND handle = ? AND state != 'open'",
                [annotator, handle],
            ).fetchone()
            if row is not None:
                database.execute("DELETE FROM answers WHERE turn = ?", row)
                database.execute("DELETE FROM abstentions WHERE turn = ?", row)
                database.execute(
                    f"{_REOPEN}, position = (SELECT min(position) - 1 FROM turns WHERE annotator = ?) "
                    "WHERE id = ?",
                    [annotator, row[0]],
                )

    def revisit(self, annotator: str) -> None:
        """Ask the skipped turns again."""
        with self._writing, self.store.transaction(write=True) as database:
            database.execute(f"{_REOPEN} WHERE annotator = ? AND state = 'skipped'", [annotator])


_TURNS = (
    f"SELECT handle, {SHOWN}, attributes FROM turns JOIN questions ON questions.id = question "
    "WHERE turns.annotator = ?"
)
_REOPEN = "UPDATE turns SET state = 'open', finished = NULL, time = NULL, handle = lower(hex(randomblob(16)))"


def _stored(database: sqlite3.Connection, turn: int) -> dict[str, object]:
    return dict(
        database.execute(
            "SELECT attribute, answer FROM answers WHERE turn = :turn "
            "UNION ALL SELECT attribute, NULL FROM abstentions WHERE turn = :turn",
            {"turn": turn},
        )
    )


def _turn(row: tuple[str, str, str | None, str]) -> Turn:
    handle, left, right, attributes = row
    return Turn(handle, (left,) if right is None else (left, right), json.loads(attributes))
