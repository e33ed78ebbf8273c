"""One annotator's way through a study: the next question, answering, skipping and going back."""

import json
import math
import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Literal

from bayesgait.tables._store import SHOWN, Store, Study

Outcome = Literal["saved", "repeated", "answered", "gone"]
"""What became of an answer or a skip: it was stored now, or the same before; another answer stands; or the
turn is no more, because it has a new handle or was withdrawn."""

NEW_HANDLE = "handle = lower(hex(randomblob(16)))"
"""SQL that shuts out what any page still holds of a turn."""
_OPEN = "state = 'open' ORDER BY position"
_TURNS = (
    f"SELECT handle, {SHOWN}, attributes, finished, "
    "(SELECT json_group_object(attribute, answer) FROM answers WHERE turn = turns.id) "
    "FROM turns JOIN questions ON questions.id = question WHERE turns.annotator = ? AND NOT withdrawn"
)


@dataclass(frozen=True)
class Turn:
    """A question as one annotator sees it, with its items from left to right.

    ``finished`` counts up as they answer or skip, and ``given`` holds the grades that they pressed.
    """

    handle: str
    items: tuple[str, ...]
    attributes: list[str]
    finished: int | None
    given: dict[str, str | None]


class Sessions:
    """Every change names its turn, so sending one twice does no more than sending it once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        # SQLite's writers wait by sleeping and retrying, which lets one of many starve; a lock queues them.
        self._writing = threading.Lock()

    def annotator(self, token: str) -> str | None:
        with self.store.transaction() as database:
            rows = database.execute("SELECT name, token FROM annotators WHERE NOT removed").fetchall()
        given = token.encode(errors="replace")
        return next((name for name, own in rows if secrets.compare_digest(own.encode(), given)), None)

    def counts(self, annotator: str) -> dict[str, int]:
        with self.store.transaction() as database:
            rows = database.execute(
                "SELECT state, count(*) FROM turns WHERE annotator = ? GROUP BY 1", [annotator]
            )
            return {"open": 0, "answered": 0, "skipped": 0} | dict(rows)

    def position(
        self, annotator: str, showable: Callable[[Turn], bool], back_to: str
    ) -> tuple[list[Turn], str | None]:
        """The next two turns that are ``showable``, and the handle of the one that undo would show.

        ``back_to`` is a finished turn to show first.
        """

        def first(count: int, condition: str, *values: object) -> list[Turn]:
            limit = count
            while True:
                turns = self._turns(f"{condition} LIMIT ?", annotator, *values, limit)
                found = list(islice(filter(showable, turns), count))
                if len(found) == count or len(turns) < limit:
                    return found
                limit *= 8

        earlier = first(1, "handle = ? AND finished", back_to)
        before = earlier[0].finished if earlier else math.inf
        last = first(1, "finished < ? ORDER BY finished DESC", before)
        return [*earlier, *first(2, _OPEN)][:2], last[0].handle if last else None

    def queue(self, annotator: str, count: int) -> list[Turn]:
        """The first open turns, in order."""
        return self._turns(f"{_OPEN} LIMIT ?", annotator, count)

    def turn(self, annotator: str, handle: str) -> Turn | None:
        return next(iter(self._turns("handle = ?", annotator, handle)), None)

    def _turns(self, condition: str, *values: object) -> list[Turn]:
        with self.store.transaction() as database:
            return list(map(_turn, database.execute(f"{_TURNS} AND {condition}", values)))

    def finish(
        self, annotator: str, handle: str, places: Sequence[int | None] | None, replaces: int | None = None
    ) -> Outcome:
        """Store a place on its scale for each attribute, None for "cannot judge"; or with no places, skip.

        An answer takes the place of a skip, or of the answer whose `Turn.finished` is ``replaces``.
        """
        study = self.store.study
        with self._writing, self.store.transaction(write=True) as database:
            row = database.execute(f"{_TURNS} AND handle = ?", [annotator, handle]).fetchone()
            if row is None:
                return "gone"
            turn = _turn(row)
            given = {} if places is None else _grades(study, turn, places)
            if turn.finished and given == turn.given:
                return "repeated"
            if turn.given and (not given or replaces != turn.finished):
                return "answered"
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            database.execute(
                "UPDATE turns SET state = ?, time = ?, finished = "
                "(SELECT coalesce(max(finished), 0) + 1 FROM turns WHERE annotator = ?) WHERE handle = ?",
                ["answered" if given else "skipped", now, annotator, handle],
            )
            database.executemany(
                "REPLACE INTO answers SELECT id, ?, ? FROM turns WHERE handle = ?",
                [(*answer, handle) for answer in given.items()],
            )
        return "saved"

    def revisit(self, annotator: str) -> None:
        """Ask the skipped turns again."""
        with self._writing, self.store.transaction(write=True) as database:
            database.execute(
                f"UPDATE turns SET state = 'open', finished = NULL, time = NULL, {NEW_HANDLE} "
                "WHERE annotator = ? AND state = 'skipped'",
                [annotator],
            )


def _grades(study: Study, turn: Turn, places: Sequence[int | None]) -> dict[str, str | None]:
    scales = list(map(study.grades_of, turn.attributes))
    if len(places) != len(scales) or not all(
        study.cannot_judge if place is None else 0 <= place < len(scale)
        for place, scale in zip(places, scales, strict=True)
    ):
        raise ValueError("Each attribute needs one answer on its scale.")
    return {
        name: None if place is None else scale[place]
        for name, place, scale in zip(turn.attributes, places, scales, strict=True)
    }


def _turn(row: tuple[str, str, str | None, str, int | None, str]) -> Turn:
    handle, left, right, attributes, finished, given = row
    items = (left,) if right is None else (left, right)
    return Turn(handle, items, json.loads(attributes), finished, json.loads(given))
