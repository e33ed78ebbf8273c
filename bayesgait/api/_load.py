"""``bayesgait.load``."""

import os
from pathlib import Path
from typing import Any

from torch import nn

from bayesgait.core._runtime import isolated
from bayesgait.runs._run import read_run


def load(
    path: str | os.PathLike[str],
    *,
    model: nn.Module | None = None,
    guide: nn.Module | None = None,
    encoder: nn.Module | None = None,
) -> Any:
    """Open a run folder. It needs none of the training files, and runs no code from the folder.

    Parameters
    ----------
    model, encoder
        If the run was fitted with your own, pass one built the same way; a copy gets the saved weights.
    guide
        Accepted so that ``fit`` and ``load`` take the same parts. A run keeps the guide's draws, so it opens
        without it.

    Returns
    -------
    ScoreFit or ClassFit
    """
    with isolated(0):
        return read_run(Path(path), model=model, encoder=encoder)
