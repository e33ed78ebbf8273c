"""Aligned frames on disk: one memory-mapped file per sequence, named by the state of its source.

A file holds the bare records, then their CRC-32.
"""

import hashlib
import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from bayesgait.core._errors import InputError
from bayesgait.core._files import write_file
from bayesgait.inputs._folders import refusing
from bayesgait.inputs.silhouettes._align import RECORD
from bayesgait.inputs.silhouettes._formats import read_sequence
from bayesgait.inputs.silhouettes._layout import Name, Source

_VERSION = 2
"""Raise it whenever the same source would give other records."""
_SUFFIX = ".aligned"
_KEEP_SECONDS = 30 * 24 * 3600


class Clip:
    """One aligned sequence. Its records are held in memory, unless there is a way to ``recall`` them.

    ``records()`` gives them, (F,). They may hold a file open, so copy from them and let them go.
    """

    def __init__(
        self, name: Name, records: np.ndarray, recall: Callable[[], np.ndarray] | None = None
    ) -> None:
        self.name = name
        self.length = len(records)
        self.dropped = int(records["dropped"][0]) if len(records) else 0
        self.records: Callable[[], np.ndarray] = recall or records.view


def read_clip(source: Source, cache: Path | None) -> Clip:
    """A sequence that is mapped from the cache whenever it is wanted; in memory if the cache fails."""
    if cache is None:
        return Clip(source.name, read_sequence(source.path, source.frames))
    file = cache / f"{_key(source)}{_SUFFIX}"
    if (records := _mapped(file, verify=True)) is not None:
        with suppress(OSError):
            os.utime(file)
    elif not _store(file, records := read_sequence(source.path, source.frames)):
        return Clip(source.name, records)
    return Clip(source.name, records, partial(_recall, source, file, len(records)))


def _recall(source: Source, file: Path, length: int) -> np.ndarray:
    if (records := _mapped(file)) is None or len(records) != length:  # someone emptied the cache
        if _key(source) != file.stem:
            raise InputError(f"{source.path}: changed while it was in use.")
        _store(file, records := read_sequence(source.path, source.frames))
    return records


def _mapped(file: Path, *, verify: bool = False) -> np.ndarray | None:
    with suppress(OSError, ValueError):
        content = np.asarray(np.memmap(file, mode="r"))
        if len(content) > 4 and (not verify or _checksum(content[:-4].data) == content[-4:].tobytes()):
            return content[:-4].view(RECORD)
    return None


def _store(file: Path, records: np.ndarray) -> bool:
    if content := records.tobytes():
        with suppress(OSError):
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_file(file, content + _checksum(content))
            return True
    return False


def cache_folder(root: Path) -> Path | None:
    """The cache to use for sources under this root: none, if it would be written among them."""
    base = Path(os.environ.get("BAYESGAIT_CACHE") or user_cache_path("bayesgait", appauthor=False))
    folder = base.expanduser().resolve() / "silhouettes"
    return None if folder.is_relative_to(root.resolve()) else folder


def prune(cache: Path) -> None:
    """Remove the sequences that nobody has read for 30 days."""
    oldest = time.time() - _KEEP_SECONDS
    with suppress(OSError), os.scandir(cache) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.endswith((_SUFFIX, ".partial", ".lock")) and entry.stat().st_mtime < oldest:
                    os.unlink(entry)


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _key(source: Source) -> str:
    path = os.path.realpath(source.path)
    state: list[object] = [_VERSION]
    for file in [os.path.join(path, name) for name in source.frames] or [path]:
        with refusing(f"{file}: cannot be read"):
            stat = os.stat(file)
        # Copying tools can restore a file's mtime, but not its ctime.
        state += [file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:32]
