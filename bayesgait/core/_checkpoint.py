"""Snapshots from which an interrupted fit continues to the result it would have reached."""

import json
import re
import shutil
import time
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from bayesgait.core._errors import InputError
from bayesgait.core._files import write_file

_INTERVAL = 20.0


class Checkpoint:
    """One file per stage in ``folder``; with no folder, nothing is kept.

    A stage without a snapshot is computed again, which the seed makes exact. ``fingerprint`` stands for
    the data and settings, and ``writes`` is false in all but one process of a distributed fit.
    """

    def __init__(self, folder: Path | None = None, fingerprint: str = "", *, writes: bool = True) -> None:
        self._folder = folder
        self._fingerprint = fingerprint
        self._writes = writes
        self._saved = time.monotonic()

    def due(self) -> bool:
        return self._folder is not None and self._writes and time.monotonic() - self._saved >= _INTERVAL

    def save(self, stage: str, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        path = self._path(stage)
        if path is None or not self._writes:
            return
        content = save(
            {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()},
            {"fingerprint": self._fingerprint, "facts": json.dumps(facts)},
        )
        write_file(path, content)
        self._saved = time.monotonic()

    def load(self, stage: str) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        path = self._path(stage)
        if path is None or not path.exists():
            return None
        try:
            with safe_open(path, "pt") as file:
                header = file.metadata()
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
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
        for path in [*self._folder.glob("stage-*"), *self._folder.glob(".*.partial*")]:
            path.unlink()
        if not any(self._folder.iterdir()):
            shutil.rmtree(self._folder)

    def _path(self, stage: str) -> Path | None:
        name = re.sub(r"\W+", "-", stage.lower())
        return None if self._folder is None else self._folder / f"stage-{name}.safetensors"
