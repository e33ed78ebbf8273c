"""One annotator's way through a study: the next question, answering, skipping and undoing."""

import json
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from bayesgait.tables._scale import parse_scale
from bayesgait.tables._store import SHOWN, Store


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
        study = store.study
        self._grades = parse_scale(study.kind, study.grades).grades
        # SQLite's writers wait by sleeping and retrying, which lets one of many starve; a lock queues them.
        self._writing = threading.Lock()

    def annotator(self, token: str) -> str | None:
        with self.store.transaction() as database:
            rows = database.execute("SELECT name, token FROM annotators").fetchall()
        given = token.encode(errors="replace")
        return next((name for name, own in rows if secrets.compare_digest(own.encode(), given)), None)

    def position(self, annotator: str) -> Position:
        with self.store.transaction() as database:
            counts = database.execute(
                "SELECT state, count(*) FROM turns WHERE annotator = ? GROUP BY state", [annotator]
            ).fetchall()
            upcoming = database.execute(
                f"{_TURNS} AND state = 'open' ORDER BY position LIMIT 2", [annotator]
            ).fetchall()
            last = database.execute(
                "SELECT handle FROM turns WHERE annotator = ? AND finished ORDER BY finished DESC LIMIT 1",
                [annotator],
            ).fetchone()
        return Position(
            {"open": 0, "answered": 0, "skipped": 0} | dict(counts),
            list(map(_turn, upcoming)),
            last and last[0],
        )

    def turn(self, annotator: str, handle: str) -> Turn | None:
        with self.store.transaction() as database:
            row = database.execute(f"{_TURNS} AND handle = ?", [annotator, handle]).fetchone()
        return row and _turn(row)

    def finish(self, annotator: str, handle: str, places: Sequence[int] | None) -> bool:
        """Store a place on the scale for each attribute, or None to skip. False if the turn was not open."""
        turn = self.turn(annotator, handle)
        if turn is None:
            return False
        if places is not None and (
            len(places) != len(turn.attributes) or not all(0 <= place < len(self._grades) for place in places)
        ):
            raise ValueError("Each attribute needs one answer on the scale.")
        with self._writing, self.store.transaction(write=True) as database:
            row = database.execute(
                "SELECT id FROM turns WHERE handle = ? AND state = 'open'", [handle]
            ).fetchone()
            if row is None:
                return False
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            database.execute(
                "UPDATE turns SET state = ?, time = ?, finished = "
                "(SELECT coalesce(max(finished), 0) + 1 FROM turns WHERE annotator = ?) WHERE id = ?",
                ["skipped" if places is None else "answered", now, annotator, row[0]],
            )
            if places is not None:
                database.executemany(
                    "INSERT INTO answers VALUES (?, ?, ?)",
                    [
                        (row[0], name, self._grades[at])
                        for name, at in zip(turn.attributes, places, strict=True)
                    ],
                )
        return True

    def undo(self, annotator: str, handle: str) -> None:
        """Ask a finished turn again, next. Its new handle shuts out any late copy of the old answer."""
        with self._writing, self.store.transaction(write=True) as database:
            row = database.execute(
                "SELECT id FROM turns WHERE annotator = ? AND handle = ? AND state != 'open'",
                [annotator, handle],
            ).fetchone()
            if row is not None:
                database.execute("DELETE FROM answers WHERE turn = ?", row)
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


def _turn(row: tuple[str, str, str | None, str]) -> Turn:
    handle, left, right, attributes = row
    return Turn(handle, (left,) if right is None else (left, right), json.loads(attributes))
