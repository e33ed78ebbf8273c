"""A user's own class model: whether it differs from the built-in one, and the sites that they have fixed."""

from collections.abc import Mapping
from typing import Any

import torch
from pyro import poutine
from torch import Tensor, nn

from bayesgait.classes._data import ClassData
from bayesgait.classes._model import ClassModel, default_model
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._sites import latent_sites
from bayesgait.core._errors import InputError, name_list
from bayesgait.core._runtime import isolated

_PROBES = 4


def has_builtin_density(model: ClassModel, votes: Votes, *, with_inputs: bool) -> bool:
    """Whether the default engines fit this model: it has the built-in sites and densities."""
    if list(model.parameters()):
        return False
    builtin, data = default_model(model.settings), ClassData(votes)
    if with_inputs:
        basis = torch.linspace(-1, 1, votes.items, dtype=torch.float64, device=votes.item.device)[:, None]
        data = ClassData(votes, basis, 1.1 - basis[:, 0].square())
    for seed in range(_PROBES):
        own, expected = (_densities(one, data, seed) for one in (model, builtin))
        if own.keys() != expected.keys() or not all(torch.equal(own[name], expected[name]) for name in own):
            return False
    return True


def _densities(model: ClassModel, data: ClassData, seed: int) -> dict[str, Tensor]:
    with isolated(seed, data.votes.item.device), torch.no_grad():
        trace = poutine.trace(model).get_trace(data)
        trace.compute_log_prob()
    return {name: site.get("log_prob", data.zero()) for name, site in trace.nodes.items()}


def checked_values(values: Mapping[str, Any], model: nn.Module, data: ClassData) -> dict[str, Tensor]:
    """The values of a ``pyro.condition``, in the shapes and types of the model's sites."""
    sites, checked = latent_sites(model, data) if values else {}, {}
    if unknown := [name for name in values if name not in sites]:
        raise InputError(
            f"A fit cannot fix {name_list(unknown)}: this model's free sites are {name_list(sites, 12)}. "
            "Give known classes as gold."
        )
    for name, given in values.items():
        drawn, support = sites[name]["value"], sites[name]["fn"].support
        value = torch.as_tensor(given, dtype=drawn.dtype, device=drawn.device).detach()
        if value.shape not in ((), drawn.shape) or not support.check(value.expand_as(drawn)).all():
            raise InputError(f"The value of '{name}' must have shape {tuple(drawn.shape)}, in {support}.")
        checked[name] = value.expand_as(drawn)
    return checked
