"""Replacing a run's folder so that a kill at any moment leaves either the old one or the new one, whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from bayesgait.core._files import locked, scratch_folder


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes ``target``'s place if the block succeeds."""
    target = target.resolve()
    recover(target)
    with scratch_folder(target.parent, target.name) as draft:
        yield draft
        for path in filter(Path.is_file, draft.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        with unchanging(target):
            if not target.exists():
                draft.rename(target)
            elif not any(target.iterdir()) and (target == Path.cwd() or target.is_mount()):
                # These have to stay where they are. The manifest, which makes a folder a run, goes last.
                for path in sorted(draft.iterdir(), key=lambda path: path.suffix == ".json"):
                    shutil.move(path, target / path.name)
            else:
                shutil.rmtree(_backup(target), ignore_errors=True)
                target.rename(_backup(target))
                try:
                    draft.rename(target)
                finally:
                    _restore(target)
                _backup(target).rename(draft)


@contextmanager
def unchanging(target: Path) -> Iterator[None]:
    """Hold off any replacement of the folder, after finishing one that was killed."""
    target = target.resolve()
    with locked(_backup(target)) if target.parent.is_dir() else nullcontext():
        _restore(target)
        yield


def recover(target: Path) -> None:
    """Put back a folder whose replacement was killed between its two renames."""
    if _backup(target.resolve()).is_dir():
        with unchanging(target):
            pass


def _restore(target: Path) -> None:
    if not target.exists() and _backup(target).is_dir():
        _backup(target).rename(target)


def _backup(target: Path) -> Path:
    return target.parent / f".{target.name}.previous"
