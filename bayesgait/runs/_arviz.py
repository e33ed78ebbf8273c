"""``Fit.to_arviz``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray

from bayesgait.core._errors import InputError, warn
from bayesgait.core._runtime import isolated
from bayesgait.runs._arviz_adapter import native, untied
from bayesgait.runs._netcdf import codes, dataset, groups, of_all_tables, suffix
from bayesgait.runs._posterior import Posterior, Predictive
from bayesgait.runs._predictive import log_likelihoods, sample_answers
from bayesgait.runs._record import Variables

POINTWISE_NUMBERS = 100_000_000
_PRIOR_DRAWS, _PRIOR_NUMBERS = 200, 5_000_000


def to_arviz(
    posterior: Posterior, posterior_predictive: bool, log_likelihood: bool, prior_predictive: bool
) -> Any:
    """With a pointwise group, every group of the posterior is thinned alike to keep that one in bounds."""
    tables, chains, thin = posterior.by_table, posterior.chains, 1
    if posterior_predictive or log_likelihood:
        thin = -(-posterior.draw_count * sum(len(own.labels) for own in tables) // POINTWISE_NUMBERS)
    variables = of_all_tables([own.variables() for own in tables])
    found = {name: own.copy(deep=True) for name, own in groups(posterior, variables, thin).items()}
    if posterior.draw_count > 1:  # A point estimate has no prior.
        size = sum(values[0].numel() for _, values in variables.values())
        count = max(10, min(_PRIOR_DRAWS, _PRIOR_NUMBERS // size))
        try:
            priors, predictives = zip(*(_prior(own, count) for own in tables), strict=True)
            found["prior"] = dataset(posterior, of_all_tables(list(priors)))
            if prior_predictive:
                found["prior_predictive"] = _replicates(posterior, predictives, np.arange(count)[None])
        except InputError as error:
            warn(f"The prior group is left out. {error}")
    elif prior_predictive:
        raise InputError("This run is a point estimate, so it has no prior.")

    draws = np.arange(posterior.draw_count).reshape(chains, -1)[:, ::thin]
    if posterior_predictive:
        found["posterior_predictive"] = _replicates(posterior, [own.predictive for own in tables], draws)
    if log_likelihood:  # One variable for all tables, so that leave-one-out is of the whole study.
        logs = untied(np.hstack([log_likelihoods(own, draws.ravel()) for own in tables]))
        by_row = len(tables) == 1 and posterior.labels.ranking is None
        found["log_likelihood"] = _pointwise(logs, draws, "label", "observation" if by_row else "judgement")
    return native(xarray.DataTree.from_dict(found))


def _prior(posterior: Posterior, count: int) -> tuple[Variables, Predictive]:
    """Every table of a run gets the same draws."""
    with isolated(posterior.record.settings.seed):
        return posterior.prior(count)


def _pointwise(values: np.ndarray, draws: np.ndarray, name: str, along: str) -> xarray.Dataset:
    values, dims = values.reshape(*draws.shape, -1), ("chain", "draw", along)
    return xarray.Dataset({name: (dims, values)}, dict(zip(dims, map(np.arange, values.shape), strict=True)))


def _replicates(posterior: Posterior, predictives: Sequence[Predictive], draws: np.ndarray) -> xarray.Dataset:
    """For (chains, S) draws, coded as the observed labels are."""
    seed, found = posterior.record.settings.seed, []
    rng = np.random.default_rng(seed)
    for at, (table, predictive) in enumerate(zip(posterior.by_table, predictives, strict=True)):
        with isolated(seed + 1 + at):
            chances = (predictive(slice(number, number + 1))[0].numpy() for number in draws.ravel())
            answers = np.stack([codes(table.labels)[sample_answers(own, rng)] for own in chances])
        found.append(_pointwise(answers, draws, f"label{suffix(at)}", f"observation{suffix(at)}"))
    return xarray.merge(found)
