"""What a user's folder holds, what its files' names say, and files that cannot be read."""

import os
import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bayesgait.core._errors import InputError

_STRAY = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Decoders raise all sorts of errors on a damaged file. Each becomes this message, with its cause."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{message} ({getattr(error, 'strerror', None) or error}).") from None


def entries(folder: Path) -> tuple[list[str], list[str]]:
    """A folder's folders and files, with 2 before 10. Hidden ones and links back up the tree are left out."""
    folders, files = [], []
    with refusing(f"{folder}: cannot be read"), os.scandir(folder) as found:
        for entry in found:
            if entry.name.startswith(".") or entry.name in _STRAY:
                continue
            if not entry.is_dir():
                files.append(entry.name)
            elif not (entry.is_symlink() and any(map(Path(entry).samefile, Path(entry).parents))):
                folders.append(entry.name)
    return sorted(folders, key=_natural), sorted(files, key=_natural)


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def spelt(name: Hashable) -> str:
    """In one spelling: macOS stores an accent apart from its letter, and Windows has ``\\``."""
    return unicodedata.normalize("NFC", str(name)).replace("\\", "/")


def frame_numbers(names: Sequence[str]) -> NDArray[np.int64] | None:
    """The last number in the names that changes from one to another: 7 in ``walk_007_cam2.png``."""
    # Labelling tools add a hash to each name, and its digits mean nothing.
    numbers = [re.findall(r"\d+", re.sub(r"(?=\d*[a-f])[0-9a-f]{16,}", "", name)) for name in names]
    for column in zip(*(reversed(found) for found in numbers), strict=False):
        if len(set(column)) > 1:
            return np.array([int(text[-18:]) for text in column], dtype=np.int64)
    return None
