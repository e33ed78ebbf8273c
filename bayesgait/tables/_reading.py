"""The options that settle how a table of labels or queries is read."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

DeclaredScale = str | Iterable[Hashable] | Mapping[Any, str | Iterable[Hashable]]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The keywords of :func:`bayesgait.read_labels`, which describes them."""

    kind: str | None = None
    scale: DeclaredScale | None = None
    columns: Mapping[str, Hashable | None] | None = None
    answers: str | Sequence[Hashable] | Mapping[str, Hashable] | None = None
    wide: bool = False
    missing: Hashable | Iterable[Hashable] = ()
    winner_ids: bool = False
    id_pattern: str | None = None
    keep_case: bool = False
    sheet: str | None = None
    encoding: str | None = None

    @property
    def answer_columns(self) -> list[tuple[str | None, Hashable]]:
        """The columns named as holding answers, each with the attribute that it was given, if any."""
        if isinstance(self.answers, Mapping):
            return list(self.answers.items())
        names = [self.answers] if isinstance(self.answers, str) else self.answers
        return [(None, name) for name in (() if names is None else names)]

    @property
    def named_columns(self) -> list[Hashable]:
        mapped = [name for name in (self.columns or {}).values() if name is not None]
        return mapped + [name for _, name in self.answer_columns]

    @property
    def missing_values(self) -> list[str]:
        several = isinstance(self.missing, Iterable) and not isinstance(self.missing, str)
        return [str(value) for value in (self.missing if several else [self.missing])]  # type: ignore[union-attr]
