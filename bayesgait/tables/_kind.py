"""Whether answers about single items are ratings or classes, where no name says."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from bayesgait.core._errors import warn
from bayesgait.core._labels import Kind
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._platforms import plain_answer
from bayesgait.tables._reading import Reading
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._table import Cells, Table

_ASK = "its answers are numbers. Pass --kind ratings or --kind classes."


def declares_attributes(reading: Reading) -> bool:
    return isinstance(reading.scale, Mapping) and any(name is not None for name in reading.scale)


def kind_of_numbers(
    table: Table, columns: Iterable[Cells], reading: Reading, *, graded: bool, classes: bool = False
) -> Kind:
    """Words are classes. Numbers may be either, so they are asked about, or the choice is announced.

    ``graded`` says that the layout mostly holds ratings, and ``classes`` that the column is named so.
    """
    answers = {plain_answer(cell) for cells in columns for cell in pd.unique(cells)}
    texts = set(map(fold_class, answers)) - {*NO_NUMBER, *map(fold_class, reading.missing_values)}
    sizes = np.array([number(text) for text in texts])
    numeric = np.isfinite(sizes)
    # A stray "unsure" among grades does not make them classes.
    if not numeric.any() or (not numeric.all() and (numeric.sum() < 3 or (~numeric).sum() > 2)):
        return "classes"
    if graded and (numeric.all() or reading.scale is None):
        if reading.scale is None:
            warn(
                f"{table.name}: its answers are numbers, so they are read as ratings. Pass --kind ratings "
                "to confirm that, or --kind classes if they are codes."
            )
        return "ratings"
    fractions = (sizes[numeric] % 1 > 0).any()
    # The order of two classes makes no difference.
    if numeric.all() and (reading.wide or (fractions and len(sizes) > 2 and not classes)):
        table.fail(_ASK)
    if len(sizes) > 2 and (fractions or not classes):
        warn(
            f"{table.name}: its answers are numbers, but are read as classes, in no order. If they are "
            "grades, pass --kind ratings; --kind classes confirms that they are not."
        )
    return "classes"
