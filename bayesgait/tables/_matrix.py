"""Reading one row of numbers for each item, without ever holding the whole table as text."""

import zipfile
import zlib
from array import array
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids
from bayesgait.tables._file import clean, frame_cells, frame_head, open_file, open_table, with_index
from bayesgait.tables._limits import MAX_CELLS
from bayesgait.tables._numbers import NO_NUMBER, Numbers
from bayesgait.tables._table import Rows, Table, int_if_whole

Matrix = tuple[Ids, Ids, NDArray[np.floating]]
"""The items, the columns' names, and the (I, D) values."""
_Parts = tuple[Table, list[Hashable], NDArray[np.floating]]
"""The same, with the items as the one column of a table."""


def read_matrix(source: Any, arrays: Sequence[str], *, blanks: bool = False) -> Matrix:
    """Read a path or a DataFrame. ``arrays`` are the names that the values may have in an .npz file.

    With ``blanks``, a cell that is empty or says so is NaN.
    """
    if isinstance(source, pd.DataFrame):
        table, names, values = _from_frame(with_index(source))
    elif str(source).lower().endswith((".npz", ".npy")):
        table, names, values = _from_npz(source, arrays)
    else:
        with open_table(source) as opened:
            table, names, values = _from_rows(*opened, blanks)
    if not len(table):
        table.fail("it has a header but no rows.")
    if not names:
        table.fail("it has no columns of numbers beside 'item'.")
    items = table.ids(table.columns[0], "item", once=True)
    table.check_distinct(names)
    wrong = np.isinf(values) if blanks else ~np.isfinite(values)
    if (broken := np.asarray(wrong.any(1))).any():
        column = names[int(wrong[broken.argmax()].argmax())]
        table.refuse(broken, f"the item {{}} has no finite number in the column {str(column)!r}.", items)
    return tuple(items), tuple(names), values


def _layout(table: Table) -> tuple[int, list[int]]:
    """The column of ids, and those of numbers. A nameless first column beside the ids is a row index."""
    item = table.item_column()
    return item, [at for at, name in enumerate(table.keys) if at != item and name]


def _from_rows(table: Table, rows: Rows, blanks: bool) -> _Parts:
    header = table.header
    # Empty columns may stand to the left, so ids with no name are in the last of the nameless ones.
    margin = max(next((at for at, name in enumerate(table.keys) if name), 0) - 1, 0)
    item, used = _layout(replace(table, header=table.header[margin:]))
    item, used = item + margin, [at + margin for at in used]
    nameless = [at for at, name in enumerate(table.keys) if not name and at > margin]
    span = slice(used[0], used[-1] + 1) if used and used[-1] - used[0] + 1 == len(used) else None
    numbers, values, items, lines = Numbers(table.name, table.separator), array("d"), [], []
    for number, row in rows:
        id_, where = clean(row[item]), f"{table.unit} {number}"
        if id_ == header[item] and [clean(cell) for cell in row] == header:
            continue
        for at in nameless:
            if row[at].strip():
                raise InputError(f"{table.name}, {where}: column {at + 1} holds {row[at]!r} but has no name.")
        cells = row[span] if span else [row[at] for at in used]
        parsed = numbers.parse(cells, where)
        for at in np.flatnonzero(~np.isfinite(parsed)).tolist():
            if blanks and cells[at].strip().casefold() in NO_NUMBER:
                continue
            found = (
                f"holds {cells[at][:80]!r}, which is not a finite number" if cells[at].strip() else "is blank"
            )
            raise InputError(
                f"{table.name}, {where}: the column {header[used[at]]!r} of item {id_!r} {found}. "
                "Every column but the ids must hold plain numbers, with no thousands separator."
            )
        values.frombytes(parsed.tobytes())
        items.append(id_)
        lines.append(number)
    numbers.finish()
    table = replace(table, columns=[np.fromiter(items, object)], numbers=np.array(lines))
    return table, [header[at] for at in used], np.frombuffer(values).reshape(len(items), len(used))


def _from_frame(frame: pd.DataFrame) -> _Parts:
    table = frame_head(frame)
    item, used = _layout(table)
    values = np.empty((len(frame), len(used)))
    for place, at in enumerate(used):
        column = frame.iloc[:, at]
        if column.dtype.kind in "mMc":
            table.fail(f"the column {str(column.name)!r} does not hold real numbers.")
        values[:, place] = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        unread = np.flatnonzero(np.isnan(values[:, place]) & column.notna().to_numpy())
        worded = [row for row in unread if str(column.iloc[row]).strip().casefold() not in NO_NUMBER]
        values[worded, place] = np.inf  # Text is no blank: as infinity it is refused.
    ids = frame_cells(frame.iloc[:, item])
    return replace(table, columns=[ids]), [table.header[at] for at in used], values


def _from_npz(path: Any, arrays: Sequence[str]) -> _Parts:
    expected = f"Save it with numpy.savez(path, item=ids, {arrays[0]}=values), with ids as text or integers."
    with open_file(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > 8 * MAX_CELLS:
                    raise InputError(f"{path} holds more than {MAX_CELLS:,} numbers, which is the limit.")
            file.seek(0)
            with np.load(file, allow_pickle=False) as content:
                name = next((name for name in arrays if name in content), None)
                if name is None or "item" not in content:
                    raise InputError(f"{path} holds the arrays {name_list(content.files)}. {expected}")
                ids, values = content["item"], content[name]
                names = content.get("columns")
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise InputError(f"{path} cannot be read ({error}). {expected}") from None
    if values.ndim != 2 or ids.shape != values.shape[:1] or values.dtype.kind not in "biuf":
        raise InputError(
            f"{path}: {name!r} must have a row of numbers for each item, but it is {values.dtype} "
            f"of shape {values.shape}, and 'item' has shape {ids.shape}."
        )
    if names is not None and names.shape != values.shape[1:]:
        raise InputError(
            f"{path}: 'columns' has shape {names.shape}, but {name!r} has {values.shape[1]} columns."
        )
    items = np.fromiter(_texts(ids), object)
    table = Table(str(path), ["item"], "npz", unit="index", columns=[items], numbers=np.arange(len(ids)))
    if names is None:
        names = ids if name != "features" and len(ids) == values.shape[1] else np.arange(values.shape[1])
        if name != "features" and names is not ids:
            table.fail(f"{name!r} is not square, so it needs an array 'columns' with the ids of its columns.")
    return table, _texts(names), values if values.dtype == np.float32 else np.asarray(values, np.float64)


def _texts(ids: NDArray[Any]) -> list[Hashable]:
    return [
        id_.decode(errors="replace") if isinstance(id_, bytes) else str(int_if_whole(id_)).strip()
        for id_ in ids.tolist()
    ]
