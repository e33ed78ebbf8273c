"""``Fit.to_arviz``."""

from typing import Any

import numpy as np
import xarray

from bayesgait.core._errors import InputError, warn
from bayesgait.core._runtime import isolated
from bayesgait.runs._arviz_adapter import native, untied
from bayesgait.runs._netcdf import dataset, label_groups
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._predictive import log_likelihoods, sample_answers

POINTWISE_NUMBERS = 100_000_000
_PRIOR_DRAWS, _PRIOR_NUMBERS = 200, 5_000_000


def to_arviz(posterior: Posterior, *, posterior_predictive: bool, log_likelihood: bool) -> Any:
    """With a pointwise group, every group of the posterior is thinned alike to keep that one in bounds."""
    chains = posterior.chains
    thin = 1
    if posterior_predictive or log_likelihood:
        thin = -(-posterior.draw_count * len(posterior.labels) // POINTWISE_NUMBERS)
    variables = posterior.variables()
    group = dataset(posterior, variables, chains=chains, thin=thin).copy(deep=True)
    group.attrs = {"inference_library": "bayesgait", "engine": posterior.record.engine}
    groups = {"posterior": group, **label_groups(posterior)}
    seed = posterior.record.settings.seed
    if posterior.draw_count > 1:  # A point estimate has no prior.
        size = sum(values[0].numel() for _, values in variables.values())
        try:
            with isolated(seed):
                prior = posterior.prior_variables(max(10, min(_PRIOR_DRAWS, _PRIOR_NUMBERS // size)))
            groups["prior"] = dataset(posterior, prior)
        except InputError as error:
            warn(f"The prior group is left out. {error}")

    draws = np.arange(posterior.draw_count).reshape(chains, -1)[:, ::thin]
    ticks = {"chain": group["chain"], "draw": group["draw"], **groups["observed_data"].coords}

    def pointwise(values: np.ndarray) -> xarray.Dataset:
        return xarray.Dataset({"label": (tuple(ticks), values.reshape(*draws.shape, -1))}, ticks)

    if posterior_predictive:
        groups["posterior_predictive"] = pointwise(
            _replicates(posterior, draws.ravel(), np.random.default_rng(seed))
        )
    if log_likelihood:
        groups["log_likelihood"] = pointwise(untied(log_likelihoods(posterior, draws.ravel())))
    return native(xarray.DataTree.from_dict(groups))


def _replicates(posterior: Posterior, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(S, N) coded as the observed labels are: grades, or a class's position on the ``answer`` ticks."""
    labels = posterior.labels
    codes = np.array(range(len(labels.scale)) if labels.kind == "classes" else labels.scale, dtype=np.int16)
    found = np.empty((len(draws), len(labels)), dtype=np.int16)
    for row, number in zip(found, draws, strict=True):
        row[:] = codes[
            sample_answers(posterior.label_probabilities(labels, slice(number, number + 1))[0].numpy(), rng)
        ]
    return found
