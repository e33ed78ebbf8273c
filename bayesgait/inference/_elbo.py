"""The evidence lower bound of a Pyro model and guide."""

from collections.abc import Callable
from typing import Any

from pyro import poutine
from torch import Tensor

from bayesgait._errors import InputError, some


def negative_elbo(model: Callable[..., Any], guide: Callable[..., Any], *args: Any) -> Tensor:
    """One draw's estimate, for a reparameterised guide.

    It equals ``pyro.infer.Trace_ELBO``'s, which would copy every site's term from the device at every step.
    """
    guide_trace = poutine.trace(guide).get_trace(*args)
    model_trace = poutine.trace(poutine.replay(model, trace=guide_trace)).get_trace(*args)
    missing = set(poutine.util.prune_subsample_sites(model_trace).stochastic_nodes) - set(guide_trace.nodes)
    if missing:
        raise InputError(f"The guide does not sample the model's sites {some(sorted(missing))}.")
    return guide_trace.log_prob_sum() - model_trace.log_prob_sum()
