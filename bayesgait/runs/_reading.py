"""Reading a table that goes with an earlier run's."""

from collections.abc import Sequence
from typing import Any

from bayesgait.core._errors import InputError
from bayesgait.core._labels import Labels
from bayesgait.tables._read_labels import declared_scale, read_labels


def read_on_scales(source: Any, earlier: Sequence[Labels], **reading: Any) -> Labels:
    """Read a table on the scale that was declared for the earlier table of its kind, if there is one."""
    if isinstance(source, Labels) or "scale" in reading:
        return read_labels(source, **reading)
    errors = []
    for old in earlier:
        try:
            if (new := read_labels(source, **reading, scale=declared_scale(old, source))).kind == old.kind:
                return new
        except InputError as error:
            errors.append((old.kind, error))
    try:
        new = read_labels(source, **reading)
    except InputError as error:
        raise errors[0][1] if errors else error from None
    if own := [error for kind, error in errors if kind == new.kind]:
        raise own[0]
    return new
