"""``Fit.to_arviz``."""

from typing import Any

import numpy as np
import xarray

from bayesgait.core._errors import InputError, warn
from bayesgait.core._runtime import isolated
from bayesgait.runs._arviz_adapter import native, untied
from bayesgait.runs._fit import Fit
from bayesgait.runs._netcdf import dataset, label_groups
from bayesgait.runs._predictive import log_likelihoods, sample_answers

POINTWISE_NUMBERS = 100_000_000
_PRIOR_DRAWS, _PRIOR_NUMBERS = 200, 5_000_000


def to_arviz(fit: Fit, *, posterior_predictive: bool, log_likelihood: bool) -> Any:
    """With a pointwise group, every group of the posterior is thinned alike to keep that one in bounds."""
    chains = fit._record.stages[-1].details.get("chains", 1)
    thin = 1
    if posterior_predictive or log_likelihood:
        thin = -(-fit._draw_count * len(fit.labels) // POINTWISE_NUMBERS)
    variables = fit._variables()
    posterior = dataset(fit, variables, chains=chains, thin=thin).copy(deep=True)
    posterior.attrs = {"inference_library": "bayesgait", "engine": fit.engine}
    groups = {"posterior": posterior, **label_groups(fit)}
    seed = fit._record.settings.seed
    if fit._draw_count > 1:  # A point estimate has no prior.
        size = sum(values[0].numel() for _, values in variables.values())
        try:
            with isolated(seed):
                prior = fit._prior_variables(max(10, min(_PRIOR_DRAWS, _PRIOR_NUMBERS // size)))
            groups["prior"] = dataset(fit, prior)
        except InputError as error:
            warn(f"The prior group is left out. {error}")

    draws = np.arange(fit._draw_count).reshape(chains, -1)[:, ::thin]
    ticks = {"chain": posterior["chain"], "draw": posterior["draw"], **groups["observed_data"].coords}

    def pointwise(values: np.ndarray) -> xarray.Dataset:
        return xarray.Dataset({"label": (tuple(ticks), values.reshape(*draws.shape, -1))}, ticks)

    if posterior_predictive:
        groups["posterior_predictive"] = pointwise(
            _replicates(fit, draws.ravel(), np.random.default_rng(seed))
        )
    if log_likelihood:
        groups["log_likelihood"] = pointwise(untied(log_likelihoods(fit, draws.ravel())))
    return native(xarray.DataTree.from_dict(groups))


def _replicates(fit: Fit, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(S, N) coded as the observed labels are: grades, or a class's position on the ``answer`` ticks."""
    labels = fit.labels
    codes = np.array(range(len(labels.scale)) if labels.kind == "classes" else labels.scale, dtype=np.int16)
    found = np.empty((len(draws), len(labels)), dtype=np.int16)
    for row, number in zip(found, draws, strict=True):
        row[:] = codes[
            sample_answers(fit._label_probabilities(labels, slice(number, number + 1))[0].numpy(), rng)
        ]
    return found
