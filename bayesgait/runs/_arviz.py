"""``Fit.to_arviz``."""

from functools import partial
from typing import Any

import numpy as np
import xarray

from bayesgait.core._errors import InputError, warn
from bayesgait.core._runtime import isolated
from bayesgait.runs._arviz_adapter import native, untied
from bayesgait.runs._netcdf import dataset, label_groups
from bayesgait.runs._posterior import Posterior, Predictive
from bayesgait.runs._predictive import log_likelihoods, sample_answers

POINTWISE_NUMBERS = 100_000_000
_PRIOR_DRAWS, _PRIOR_NUMBERS = 200, 5_000_000


def to_arviz(
    posterior: Posterior, *, posterior_predictive: bool, log_likelihood: bool, prior_predictive: bool
) -> Any:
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
        count = max(10, min(_PRIOR_DRAWS, _PRIOR_NUMBERS // size))
        try:
            with isolated(seed):
                prior, probabilities = posterior.prior(count)
            groups["prior"] = dataset(posterior, prior)
            if prior_predictive:
                answers = _replicates(posterior, probabilities, np.arange(count), np.random.default_rng(seed))
                groups["prior_predictive"] = _pointwise(answers, groups["prior"], groups["observed_data"])
        except InputError as error:
            warn(f"The prior group is left out. {error}")
    elif prior_predictive:
        raise InputError("This run is a point estimate, so it has no prior.")

    draws = np.arange(posterior.draw_count).reshape(chains, -1)[:, ::thin].ravel()
    if posterior_predictive:
        probabilities = partial(posterior.label_probabilities, posterior.labels)
        answers = _replicates(posterior, probabilities, draws, np.random.default_rng(seed))
        groups["posterior_predictive"] = _pointwise(answers, group, groups["observed_data"])
    if log_likelihood:
        logs = untied(log_likelihoods(posterior, draws))
        groups["log_likelihood"] = _pointwise(logs, group, groups["observed_data"])
    return native(xarray.DataTree.from_dict(groups))


def _pointwise(values: np.ndarray, draws: xarray.Dataset, observed: xarray.Dataset) -> xarray.Dataset:
    ticks = {"chain": draws["chain"], "draw": draws["draw"], **observed.coords}
    return xarray.Dataset(
        {"label": (tuple(ticks), values.reshape(draws.sizes["chain"], -1, values.shape[1]))}, ticks
    )


def _replicates(
    posterior: Posterior, probabilities: Predictive, draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(S, N) coded as the observed labels are: grades, or a class's position on the ``answer`` ticks."""
    labels = posterior.labels
    codes = np.array(range(len(labels.scale)) if labels.kind == "classes" else labels.scale, dtype=np.int16)
    found = np.empty((len(draws), len(labels)), dtype=np.int16)
    for row, number in zip(found, draws, strict=True):
        row[:] = codes[sample_answers(probabilities(slice(number, number + 1))[0].numpy(), rng)]
    return found
