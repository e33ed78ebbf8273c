"""``bayesgait.load``; and taking either a fit or the path of its run folder."""

import copy
import os
from pathlib import Path
from typing import Any

from torch import nn

from bayesgait.classes._posterior import ClassPosterior
from bayesgait.classes._result import ClassFit
from bayesgait.core._errors import InputError
from bayesgait.core._runtime import isolated
from bayesgait.runs._fit import Fit
from bayesgait.runs._run import read_run
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores._result import ScoreFit
from bayesgait.shehata._posterior import PaperPosterior

FitOrRun = Fit | str | os.PathLike[str]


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
        record, tensors, facts = read_run(Path(path), encoder)
        model = copy.deepcopy(model)
        if record.labels.kind == "classes":
            return ClassFit(ClassPosterior.restore(record, tensors, facts, model))
        kind = PaperPosterior if record.engine == "paper" else ScorePosterior
        return ScoreFit(kind.restore(record, tensors, facts, model))


def opened(fit: FitOrRun, **parts: nn.Module | None) -> Fit:
    if not isinstance(fit, Fit | str | os.PathLike):
        raise InputError(f"Give a fit, or the path of a run folder; not a {type(fit).__name__}.")
    return fit if isinstance(fit, Fit) else load(fit, **parts)
