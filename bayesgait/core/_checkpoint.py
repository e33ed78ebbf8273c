"""Snapshots from which an interrupted fit continues to the result it would have reached."""

import json
import re
import shutil
import time
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import Tensor

from bayesgait.core._errors import InputError
from bayesgait.core._files import drafted
from bayesgait.core._tensor_files import read_tensors, write_tensors

_INTERVAL = 20.0
"""Seconds between snapshots, or so many times as long as the last one took to write."""


class Checkpoint:
    """One file per stage in ``folder``; with no folder, nothing is kept.

    A stage without a snapshot is computed again, which the seed makes exact. ``fingerprint`` stands for
    the data and settings, and ``writes`` is false in all but one process of a distributed fit.
    """

    def __init__(self, folder: Path | None = None, fingerprint: str = "", *, writes: bool = True) -> None:
        self._folder = folder
        self._fingerprint = fingerprint
        self._writes = writes
        self._saved, self._cost = time.monotonic(), 1.0

    def due(self) -> bool:
        waited = time.monotonic() - self._saved
        return self._folder is not None and self._writes and waited >= _INTERVAL * self._cost

    def save(self, stage: str, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        path = self._path(stage)
        if path is None or not self._writes:
            return
        began = time.monotonic()
        with drafted(path) as draft:
            write_tensors(draft, tensors, {"fingerprint": self._fingerprint, "facts": json.dumps(facts)})
        self._saved = time.monotonic()
        self._cost = max(1, self._saved - began)

    def load(self, stage: str) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        path = self._path(stage)
        if path is None or not path.exists():
            return None
        try:
            tensors, header = read_tensors(path)
        except SafetensorError:
            raise InputError(f"{path} is damaged. Fit again without --resume.") from None
        if header["fingerprint"] != self._fingerprint:
            raise InputError(
                f"{path.parent} belongs to a fit of other data or settings. "
                "Repeat that command with --resume, or leave --resume out to start afresh."
            )
        return tensors, json.loads(header["facts"])

    def clear(self) -> None:
        """Remove the snapshots, and the folder if it holds nothing else."""
        if self._folder is None or not self._writes or not self._folder.is_dir():
            return
        for pattern in ("stage-*", ".*.partial*", ".tmp*"):  # The last are safetensors' own drafts.
            for path in list(self._folder.glob(pattern)):
                path.unlink()
        if not any(self._folder.iterdir()):
            shutil.rmtree(self._folder)

    def _path(self, stage: str) -> Path | None:
        name = re.sub(r"\W+", "-", stage.lower())
        return None if self._folder is None else self._folder / f"stage-{name}.safetensors"
