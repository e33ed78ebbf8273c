"""ArviZ's diagnostics of chains, as an independent answer."""

import numpy as np
import xarray

from bayesgait.runs._arviz_adapter import _arviz, native


def chain_diagnostics(draws: np.ndarray) -> tuple[float, float]:
    """The largest rank-normalised split R-hat and the smallest bulk ESS of (chains, draws, J) values."""
    if len(draws) == 1:  # ArviZ wants two chains, and one chain's halves serve.
        draws = np.stack(np.split(draws[0, : draws.shape[1] // 2 * 2], 2))
    values = xarray.Dataset({"value": (("chain", "draw", "quantity"), draws)})
    arviz, tree = _arviz(), native(xarray.DataTree.from_dict({"posterior": values}))
    return float(arviz.rhat(tree)["value"].max()), float(arviz.ess(tree)["value"].min())
