"""NUTS for the score model, started and preconditioned by SVI, with Gibbs steps between trajectories."""

from itertools import islice

from bayesgait.core._errors import InputError
from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings import Settings
from bayesgait.engines._nuts import STAGE, run_chains
from bayesgait.scores._data import ScoreData
from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._guide_parts import Sites
from bayesgait.scores._model import ScoreModel
from bayesgait.scores._targets import ScoreTarget
from bayesgait.scores._unit import reported

_LARGEST = 200_000
_R_HAT, _ESS, _DIVERGENT = 1.05, 100, 0.02
"""What counts as converged."""
_GOOD_R_HAT, _GOOD_ESS = 1.02, 200
"""What chains of no set length run on for, by ``_STRETCH`` draws at a time."""
_STRETCH, _MOST_STRETCHES = 400, 6


def _unknowns(data: ScoreData) -> int:
    return 2 * data.items * data.attributes + data.habits * data.observation.levels**2 + len(data.cells or ())


def check_size(data: ScoreData) -> None:
    if (size := _unknowns(data)) > _LARGEST:
        raise InputError(
            f"NUTS would take days over {size:,} unknowns (its limit is {_LARGEST:,}). Use --engine svi."
        )


def sample_nuts(
    model: ScoreModel, data: ScoreData, guide: ScoreGuide, *, settings: Settings, runtime: Runtime
) -> tuple[Convergence, Sites]:
    """The report, and every site's draws on the CPU, chain after chain."""
    from bayesgait.runs._arviz_adapter import chain_diagnostics  # xarray would add a tenth to a small fit.

    chains, draws = settings.nuts.chains, settings.nuts.draws
    # Longer chains may hold no more numbers than one stretch of the largest model does.
    most = 1 if draws else min(_MOST_STRETCHES, max(1, _LARGEST // _unknowns(data)))
    lengthened = run_chains(ScoreTarget(model, data, guide), settings, runtime, draws or _STRETCH)
    for so_far in islice(lengthened, most):
        watched = reported(model, so_far[0], data)
        r_hat, ess = chain_diagnostics(watched.unflatten(0, (chains, -1)).double().numpy())
        if r_hat < _GOOD_R_HAT and ess > _GOOD_ESS:
            break
    sites, divergences, trace = so_far
    details = {"chains": chains, "rhat": r_hat, "ess": ess, "divergences": divergences}
    converged = r_hat < _R_HAT and ess >= _ESS and divergences <= _DIVERGENT * len(watched)
    return Convergence(STAGE, converged, len(watched), "log density", trace, details), sites
