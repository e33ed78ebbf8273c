"""Aligned frames on disk: one memory-mapped file per sequence, named by the state of its source.

A file holds the bare records, then their CRC-32.
"""

import hashlib
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from bayesgait.core._errors import InputError
from bayesgait.core._files import write_file
from bayesgait.inputs.silhouettes._align import RECORD
from bayesgait.inputs.silhouettes._formats import read_file, read_frames
from bayesgait.inputs.silhouettes._layout import Name, Source

_VERSION = 2
"""Raise it whenever the same source would give other records."""
_SUFFIX = ".aligned"
_KEEP_SECONDS = 30 * 24 * 3600


class Clip:
    """One aligned sequence, held in memory."""

    def __init__(self, name: Name, records: np.ndarray) -> None:
        self.name = name
        self.length = len(records)
        self.dropped = int(records["dropped"][0]) if len(records) else 0
        self._records: np.ndarray | None = records

    def records(self) -> np.ndarray:
        """The (F,) records. They may hold a file open, so copy from them and let them go."""
        assert self._records is not None
        return self._records


class CachedClip(Clip):
    """One aligned sequence, mapped from the cache whenever it is wanted; in memory if the cache fails."""

    def __init__(self, source: Source, cache: Path | None) -> None:
        self._source = source
        self._key = _key(source)
        self._file = cache / f"{self._key}{_SUFFIX}" if cache else None
        records = self._mapped(verify=True)
        if records is None:
            super().__init__(source.name, self._aligned())
            self._store()
        else:
            super().__init__(source.name, records)
            self._records = None
            with suppress(OSError):
                os.utime(str(self._file))

    def records(self) -> np.ndarray:
        records = self._mapped() if self._records is None else self._records
        if records is None or len(records) != self.length:  # someone emptied the cache
            if _key(self._source) != self._key:
                raise InputError(f"{self._source.path}: changed while it was in use.")
            records = self._records = self._aligned()
            self._store()
        return records

    def _aligned(self) -> np.ndarray:
        path, frames = self._source.path, self._source.frames
        return read_frames(path, frames) if frames else read_file(path)

    def _mapped(self, *, verify: bool = False) -> np.ndarray | None:
        if self._file is not None:
            with suppress(OSError, ValueError):
                content = np.asarray(np.memmap(self._file, mode="r"))
                if len(content) > 4 and (
                    not verify or _checksum(content[:-4].data) == content[-4:].tobytes()
                ):
                    return content[:-4].view(RECORD)
        return None

    def _store(self) -> None:
        if self._file is None or self._records is None or not self.length:
            return
        with suppress(OSError):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            content = self._records.tobytes()
            write_file(self._file, content + _checksum(content))
            self._records = None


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
        try:
            stat = os.stat(file)
        except OSError as error:
            raise InputError(f"{file}: cannot be read ({error.strerror}).") from None
        # Copying tools can restore a file's mtime, but not its ctime.
        state += [file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:32]
