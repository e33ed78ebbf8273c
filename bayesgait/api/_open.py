"""Taking either a fit or the path of its run folder."""

import os

from bayesgait.api._load import load
from bayesgait.core._errors import InputError
from bayesgait.runs._fit import Fit

FitOrRun = Fit | str | os.PathLike[str]


def opened(fit: FitOrRun) -> Fit:
    if isinstance(fit, Fit):
        return fit
    if not isinstance(fit, str | os.PathLike):
        raise InputError(f"Give a fit, or the path of a run folder; not a {type(fit).__name__}.")
    return load(fit)
