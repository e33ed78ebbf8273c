"""Writing tables that spreadsheets cannot mistake for formulas, and that our readers undo exactly."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._files import write_file

# Text that starts like a formula gains one apostrophe. So does such text behind apostrophes of its own,
# which is what makes taking one off on reading exact.
_FORMULA = re.compile(r"'*\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"'*[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Signed numbers are left alone."""
    return f"'{text}" if _needs_guard(text) else text


def unguard(text: str) -> str:
    """The inverse of `guard`."""
    return text[1:] if text.startswith("'") and _needs_guard(text) else text


def check_writable(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse, before any long work, a file that `write_table` would not write."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file, such as {path / 'table.csv'}.")
    if path.suffix.lower() in (".xlsx", ".xls", ".json", ".npz", ".sqlite", ".parquet"):
        raise InputError(f"{path}: tables are written as text. Give a name that ends in .csv or .tsv.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Pass --overwrite to replace it.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file, so it cannot be replaced.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: {folder} is not a folder.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: no permission to write in {folder}.")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write UTF-8 CSV (tab-separated for ``.tsv``), whole or not at all."""
    check_writable(path, overwrite)
    path = Path(path)
    cells = pd.DataFrame({at: _cells(frame.iloc[:, at]) for at in range(frame.shape[1])})
    header = [guard(str(name)) for name in frame.columns]
    # The csv module quotes only the line ends that it writes, so a bare \r needs \r\n.
    texts = (column.dropna().unique() for _, column in cells.select_dtypes(object).items())
    ending = "\r\n" if any("\r" in text for column in (header, *texts) for text in column) else "\n"
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    write_file(path, cells.to_csv(index=False, header=header, sep=separator, lineterminator=ending).encode())


def _cells(column: pd.Series) -> pd.Series:
    column = column.reset_index(drop=True)
    if column.dtype.kind in "iufM":
        return column
    return column.astype(object).map(_cell, na_action="ignore").astype(object)


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return guard(str(value))
