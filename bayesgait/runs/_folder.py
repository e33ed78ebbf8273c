"""Replacing a folder so that a crash at any moment leaves either the old one or the new one, whole."""

import ctypes
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_AT_CWD, _LINUX_EXCHANGE, _MACOS_SWAP = -100, 2, 2


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes ``target``'s place if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    recover(target)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    draft.mkdir()
    try:
        yield draft
        for path in draft.rglob("*"):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if not target.exists():
            draft.rename(target)
        elif not any(target.iterdir()) and (target == Path.cwd() or target.is_mount()):
            _fill(target, draft)
        elif not _exchange(draft, target):
            shutil.rmtree(_backup(target), ignore_errors=True)
            target.rename(_backup(target))
            try:
                draft.rename(target)
            finally:
                recover(target)
            shutil.rmtree(_backup(target), ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def recover(target: Path) -> None:
    """Put back a folder whose replacement was killed between its two renames."""
    target = target.resolve()
    if target.name and not target.exists() and _backup(target).is_dir():
        _backup(target).rename(target)


def _fill(target: Path, draft: Path) -> None:
    # The working directory, or a mount point, has to stay where it is.
    for path in sorted(draft.iterdir(), key=lambda path: path.suffix == ".json"):
        shutil.move(path, target / path.name)


def _backup(target: Path) -> Path:
    return target.with_name(f".{target.name}.previous")


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform == "win32":
        return False
    system = ctypes.CDLL(None)
    if hasattr(system, "renameat2"):
        return system.renameat2(_AT_CWD, bytes(one), _AT_CWD, bytes(other), _LINUX_EXCHANGE) == 0
    return hasattr(system, "renamex_np") and system.renamex_np(bytes(one), bytes(other), _MACOS_SWAP) == 0
