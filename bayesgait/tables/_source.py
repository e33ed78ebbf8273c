"""What a source gives: a plain table, and what its tool says of the columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np
import pandas as pd

from bayesgait.core._errors import name_list
from bayesgait.tables._reading import Reading, as_texts
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._table import Table, map_cells

NOT_WANTED = "left out by --where"


@dataclass(frozen=True, eq=False)
class Source(Table):
    """A table without its tool's wrappings. Columns go by position.

    Attributes
    ----------
    tool
        None for a table that no known tool made.
    survey
        The tool gives each respondent a row, so that the columns may be the items.
    defaults
        The columns for roles that neither the user nor a familiar name supplies.
    inputs, outputs
        The columns that say what was shown (None if any may), and those that say what was answered.
    graded
        The columns in which numbers are taken for ratings, and not for classes.
    own
        The columns that the tool filled in by itself.
    wordings
        Each column's question as it was put, if that is not its name.
    """

    tool: str | None = None
    survey: bool = False
    defaults: Mapping[str, int] = field(default_factory=dict)
    inputs: list[int] | None = None
    outputs: Collection[int] = ()
    graded: Collection[int] = ()
    own: Collection[int] = ()
    wordings: list[str] | None = None

    def __bool__(self) -> bool:
        return True  # One with no rows is still a source, and not the lack of one.

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(**{part.name: getattr(table, part.name) for part in fields(Table)})

    def wording(self, at: int) -> str:
        return self.wordings[at] if self.wordings else str(self.header[at])


def select_rows(table: Source, reading: Reading) -> Source:
    """The rows that ``--where`` keeps: those that have, in each of its columns, one of the values."""
    kept = np.ones(len(table), dtype=bool)
    for name, values in reading.where.items():
        cells = table.columns[table.named(name)]
        texts = map_cells(cells, fold_class)
        allowed = {fold_class(value): value for value in as_texts(values) or [""]}
        if len(table) and (absent := set(allowed) - set(texts)):
            table.fail(
                f"--where: no row has {name_list(allowed[text] for text in sorted(absent))} in the column "
                f"{name!r}. Its values are {name_list((str(cell)[:60] for cell in pd.unique(cells)), 12)}."
            )
        kept &= map_cells(texts, allowed.__contains__, bool)
    return table.skip(~kept, NOT_WANTED)
