"""The priors at the top of the hierarchy: those that a user may change, and whose influence is checked."""

import math

import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._settings._priors import parse_prior, prior_text
from bayesgait.engines._gaussians import Gaussians
from bayesgait.scores.model._blocks import Block, Fixed, Shared, Sites
from bayesgait.scores.model._data import ScoreData
from bayesgait.scores.model._model import ScoreModel, prior_on_device
from bayesgait.scores.study._layout import Layout


def check_priors(model: ScoreModel, data: ScoreData, layout: Layout, *, with_inputs: bool) -> None:
    sites = [site.name for site in data.shared if site.prior is None] + ["amplitude"] * with_inputs
    terms = [*layout.effects.names, *layout.shifts.names]
    for name, text in model.settings.priors.items():
        if name not in (*sites, *terms):
            raise InputError(f"No prior is named {name!r}. This study has {name_list([*terms, *sites], 30)}.")
        if (parse_prior(text)[0] == "Normal") != (name in terms):
            wanted = "an effect, whose prior is Normal(0, sd)" if name in terms else "positive"
            raise InputError(f"The prior of {name!r} cannot be {text}, since that is {wanted}.")


def _top_level(data: ScoreData) -> list[str]:
    sites: list[Shared | Block] = [
        *data.shared,
        *(block for block in data.linear if isinstance(block, Fixed)),
    ]
    return [site.name for site in sites if site.name not in data.fixed]


@torch.no_grad()
def log_priors(model: ScoreModel, sites: Sites, data: ScoreData) -> Sites:
    """(S, n) for each value of those sites. The draws must still be in the unit that the model gave them."""

    def of_a_draw(one: Sites) -> dict[str, Tensor]:
        priors = {name: prior_on_device(model, name, data, one) for name in _top_level(data)}
        return {name: prior.log_prob(one[name]).flatten() for name, prior in priors.items()}

    return torch.vmap(of_a_draw)(sites) if _top_level(data) else {}


def described_priors(model: ScoreModel, sites: Sites, data: ScoreData) -> dict[str, str]:
    """By site, or by term for an effect that has a prior of its own."""
    found, one = {}, {name: value[0] for name, value in sites.items()}
    for name in _top_level(data):
        prior = prior_on_device(model, name, data, one)
        if not isinstance(prior, Gaussians):
            found[name] = prior_text(prior)
        elif prior.positive:
            found[name] = f"LogNormal({prior.centre:.3g}, {prior.scale:.3g})"
        else:
            spread = next((block.spread for block in data.linear if block.name == name), math.nan)
            found[name] = f"Normal(0, {spread:g})"
    return found | model.settings.priors
