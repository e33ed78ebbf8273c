"""The options that settle how a table of labels or queries is read."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

from bayesgait.core._errors import InputError
from bayesgait.tables._limits import MAX_COLUMNS

DeclaredScale = str | Iterable[Hashable] | Mapping[Any, str | Iterable[Hashable]]
ITEM_ROLES = ("item", "first", "second", "winner", "loser")
ANSWER_ROLES = ("label", "rating", "rank", "choice")
ROLES = (*ITEM_ROLES, "annotator", "attribute", *ANSWER_ROLES, "ranking", "time", "count")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The keywords of :func:`bayesgait.read_labels`, which describes them."""

    kind: str | None = None
    scale: DeclaredScale | None = None
    columns: Mapping[str, Hashable | None] | None = None
    answers: str | Sequence[Hashable] | Mapping[str, Hashable] | None = None
    wide: bool = False
    survey: bool = False
    counts: bool = False
    where: Mapping[Hashable, Hashable | Iterable[Hashable]] | None = None
    missing: Hashable | Iterable[Hashable] = ()
    winner_ids: bool = False
    id_pattern: str | None = None
    keep_case: bool = False
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        # Options are consulted more than once, which would exhaust a generator.
        for name in ("scale", "missing", "answers"):
            if isinstance(value := getattr(self, name), Iterator):
                object.__setattr__(self, name, tuple(islice(value, MAX_COLUMNS + 1)))

    @property
    def answer_columns(self) -> list[tuple[str | None, Hashable]]:
        """The columns named as holding answers, each with the attribute that it was given, if any."""
        if isinstance(self.answers, Mapping):
            return list(self.answers.items())
        names = [self.answers] if isinstance(self.answers, str) else self.answers
        return [(None, name) for name in (() if names is None else names)]

    @property
    def named_answers(self) -> list[Hashable]:
        return [name for _, name in self.answer_columns] + self._names(ANSWER_ROLES)

    @property
    def item_columns(self) -> list[Hashable]:
        return self._names(ITEM_ROLES)

    def _names(self, roles: Iterable[str]) -> list[Hashable]:
        return [name for role in roles if (name := (self.columns or {}).get(role)) not in (None, "")]

    @property
    def named_columns(self) -> list[Hashable]:
        mapped = [name for name in (self.columns or {}).values() if name is not None]
        return mapped + [name for _, name in self.answer_columns]

    @property
    def missing_values(self) -> list[str]:
        return as_texts(self.missing)

    @property
    def counts_votes(self) -> bool:
        """Whether a cell of the table stands for several people's answers."""
        return self.counts or bool((self.columns or {}).get("count"))

    def allow_only(self, *names: str, why: str) -> None:
        """Refuse any other option that was given. ``why`` says what the table is."""
        for option in fields(self):
            value = getattr(self, option.name)
            given = (
                self.missing_values if option.name == "missing" else value is not None and value is not False
            )
            if given and option.name not in names and not (isinstance(value, Sized) and not len(value)):
                flag = "--" + option.name.replace("_", "-").replace("columns", "column")
                raise InputError(f"{flag} cannot be used: {why}.")


def as_texts(values: Any) -> list[str]:
    """One value or several, as text."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [str(value) for value in (values if several else [values]) if value is not None]
