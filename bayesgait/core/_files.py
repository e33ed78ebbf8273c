"""Writing files and folders so that neither a kill nor a second command loses anything."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from filelock import FileLock, Timeout

from bayesgait.core._errors import InputError


def write_file(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, making its folder if need be."""
    with drafted(path) as draft:
        draft.write_bytes(content)


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Where to write what takes ``path``'s place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Each file has one draft, so writing it again clears what a killed writer left.
    draft = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.partial")
    with locked(draft):
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, busy: str | None = None) -> Iterator[bool]:
    """Keep every other holder of ``path`` out of the block. A killed holder's lock is free at once.

    It waits its turn, or with ``busy`` raises that message. The lock is a hidden file beside ``path``, which
    need not exist. Where none can be made, as in a read-only folder, the block runs anyway and gets False.
    """
    file = path.with_name(f".{path.name.removeprefix('.')}.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(file, blocking=busy is None))
            stack.callback(_remove, file)
            held = True
        except Timeout:
            raise InputError(busy) from None
        except OSError:
            held = False
        yield held


def _remove(file: Path) -> None:
    with suppress(OSError):  # Windows refuses while it is open, and filelock removes it there.
        file.unlink()


@contextmanager
def scratch_folder(parent: Path, name: str) -> Iterator[Path]:
    """A hidden folder in ``parent`` for the length of the block. Those of killed commands are removed."""
    for stale in parent.glob(f".*.{'[0-9a-f]' * 8}.partial*"):
        stale = stale.with_name(stale.name.removesuffix(".lock"))
        with suppress(InputError), locked(stale, busy="in use") as held:
            if held and stale.suffix == ".partial":
                shutil.rmtree(stale, ignore_errors=True)
    folder = parent / f".{name}.{token_hex(4)}.partial"
    with locked(folder):
        try:
            folder.mkdir(parents=True)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
