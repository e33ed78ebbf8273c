"""The options that settle how a table of labels or queries is read."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any, cast

from bayesgait.core._errors import InputError
from bayesgait.core._labels import ITEM_COLUMNS, Kind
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
    columns: Mapping[str, Hashable | None] = field(default_factory=dict)
    answers: str | Sequence[Hashable] | Mapping[str, Hashable] | None = None
    wide: bool = False
    survey: bool = False
    counts: bool = False
    where: Mapping[Hashable, Hashable | Iterable[Hashable]] = field(default_factory=dict)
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
        if self.kind not in (None, *ITEM_COLUMNS):
            raise InputError(f"--kind must be comparisons, ratings, classes or rankings, not {self.kind!r}.")
        if len(self.named_answers) > max(1, len(self.answer_columns)):
            raise InputError("Name the answers with --answers or with one --column, not both.")
        if unknown := [role for role in self.columns if role not in ROLES]:
            raise InputError(f"--column: {unknown[0]!r} is not one of {', '.join(ROLES)}.")
        try:
            re.compile(self.id_pattern or "")
        except re.error as error:
            raise InputError(
                f"--id-pattern {self.id_pattern!r} is not a regular expression: {error}."
            ) from None

    @property
    def stated_kind(self) -> Kind | None:
        """The kind that the user gave, by name or by naming a column that only rankings have."""
        ranked = self.kind is None and self.names("rank", "choice", "ranking")
        return "rankings" if ranked else cast(Kind | None, self.kind)

    @property
    def answer_columns(self) -> list[tuple[str | None, Hashable]]:
        """The columns named as holding answers, each with the attribute that it was given, if any."""
        if isinstance(self.answers, Mapping):
            return list(self.answers.items())
        names = [self.answers] if isinstance(self.answers, str) else self.answers
        return [(None, name) for name in (() if names is None else names)]

    @property
    def named_answers(self) -> list[Hashable]:
        return [name for _, name in self.answer_columns] + self.names(*ANSWER_ROLES)

    @property
    def named_columns(self) -> list[Hashable]:
        return self.names(*ROLES) + [name for _, name in self.answer_columns]

    def names(self, *roles: str) -> list[Hashable]:
        """The columns that the user named for these roles."""
        return [name for role in roles if (name := self.columns.get(role)) not in (None, "")]

    @property
    def missing_values(self) -> list[str]:
        return as_texts(self.missing)

    @property
    def counts_votes(self) -> bool:
        """Whether a cell of the table stands for several people's answers."""
        return self.counts or bool(self.names("count"))

    def allow_only(self, *names: str, why: str) -> None:
        """Refuse any other option that was given. ``why`` says what the table is."""
        for option in fields(self):
            value = self.missing_values if option.name == "missing" else getattr(self, option.name)
            if option.name not in names and (len(value) if isinstance(value, Sized) else value):
                flag = "--" + option.name.replace("_", "-").replace("columns", "column")
                raise InputError(f"{flag} cannot be used: {why}.")


def as_texts(values: Any) -> list[str]:
    """One value or several, as text."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [str(value) for value in (values if several else [values]) if value is not None]
