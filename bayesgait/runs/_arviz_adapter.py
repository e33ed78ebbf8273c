"""The one place that imports ArviZ. It hides the differences between 0.23 and 1.x, and imports no torch."""

import warnings
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import xarray

from bayesgait.core._errors import FitError

_TIE_BREAK = 1e-5


def _arviz() -> ModuleType:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        try:
            import arviz
        except OSError as error:
            raise FitError(f"ArviZ could not make its cache folder ({error}). Set XDG_CACHE_HOME.") from None
    return arviz


def native(tree: xarray.DataTree) -> Any:
    """The tree as the installed ArviZ takes it: an InferenceData for 0.x, and as it is for 1.x."""
    arviz = _arviz()
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def untied(log_likelihood: np.ndarray) -> np.ndarray:
    """Lower the (S, N) values in place, by a part in 10,000 at most, where a label's worst draws are equal.

    Those draws are the tail that PSIS fits. If they tie, 1.x raises an error and 0.23 gives an infinite k.
    """
    count = len(log_likelihood)
    tied = np.flatnonzero((log_likelihood <= log_likelihood.min(0) + _TIE_BREAK / 10).sum(0) > 2)
    if count > 1:
        scale = np.maximum(1, np.abs(log_likelihood[0, tied]))
        log_likelihood[:, tied] -= np.outer(np.linspace(0, 10 * _TIE_BREAK, count), scale)
    return log_likelihood


@dataclass(frozen=True, eq=False)
class Loo:
    """(N,) each label's leave-one-out log density and Pareto k, and the k above which PSIS fails."""

    elpd: np.ndarray
    pareto_k: np.ndarray
    good_k: float


def loo(log_likelihood: np.ndarray) -> Loo:
    """PSIS-LOO of an (S, N) array, whose draws are taken as independent."""
    values = xarray.Dataset(
        {"label": (("chain", "draw", "observation"), untied(log_likelihood.astype(float))[None])}
    )
    # Both generations look for a posterior, although with ``reff`` given they use none of it.
    posterior = xarray.Dataset({"unused": (("chain", "draw"), np.zeros((1, len(log_likelihood))))})
    tree = xarray.DataTree.from_dict({"posterior": posterior, "log_likelihood": values})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The caller reports high values of k, once.
        found = _arviz().loo(native(tree), pointwise=True, reff=1.0)
    elpd = found.elpd_i if hasattr(found, "elpd_i") else found.loo_i
    return Loo(np.asarray(elpd), np.asarray(found.pareto_k), float(found.good_k))
