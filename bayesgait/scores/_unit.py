"""The scores' unit. Scores trade exactly against acuity, and boundaries against width, so it is a choice."""

import torch
from torch import Tensor

from bayesgait.scores._data import ScoreData
from bayesgait.scores._likelihood import Terms
from bayesgait.scores._model import ScoreModel, with_fixed
from bayesgait.scores._signal import slope_of
from bayesgait.scores._terms import spread_site

_USUAL_SPREAD = 1.5
_CARRIERS = {"score", "score_scale", "gap", "location", "log_acuity", "log_width", "gap_scale", "taste"}


def in_common_unit(terms: Terms, shared: Terms, data: ScoreData) -> tuple[Terms, Terms]:
    """The same (S, ...) points of the likelihood, with a typical gain and width of 1.

    It works on the likelihood's own terms, so no probability changes, however a subclass derives them. Sites
    that the user has fixed keep their values, and then set the unit themselves.
    """
    signals = [term for term in data.terms if term.role == "signal"]
    if data.fixed.keys() & {*_CARRIERS, *(term.name for term in signals)}:
        return terms, shared
    # With habits for each attribute, nothing ties one attribute's unit to another's.
    groups = data.attributes if data.per_attribute and not signals else 1
    return rescaled(terms, shared, data, *_typical(terms, data, groups))


def rescaled(
    terms: Terms, shared: Terms, data: ScoreData, gain: Tensor, stretch: Tensor
) -> tuple[Terms, Terms]:
    """Scores times ``gain`` and boundaries times ``stretch``, both (S, 1 or R), with habits to match."""
    groups, signals = gain.shape[1], [term for term in data.terms if term.role == "signal"]
    factors = {
        "score": gain[:, None],
        "score_scale": gain,
        "acuity": 1 / gain.repeat(1, data.habits // groups),
        "boundaries": stretch[..., None],
        "gap": stretch[..., None],
        "location": stretch,
        "width": 1 / stretch.repeat(1, data.habits // groups),
    }
    if data.cells and "taste" in terms:
        factors |= {"taste_scale": gain, "taste": gain if groups == 1 else gain[:, data.cells.attribute]}
    for term in signals:
        factors[term.name] = gain.view(-1, *[1] * (terms[term.name].dim() - 1))
        factors[spread_site(term) or ""] = gain[:, 0]
    terms, shared = (
        {name: value * factors[name] if name in factors else value for name, value in part.items()}
        for part in (terms, shared)
    )
    return terms, shared


def _typical(terms: Terms, data: ScoreData, groups: int) -> tuple[Tensor, Tensor]:
    """(S, groups) the typical gain and width: geometric means over annotators.

    The labels hardly tell lapses from noise, but they do fix what the two cost together. So each annotator is
    taken as one without lapses whose answers follow the signal just as closely. Annotators count by their
    labels and fade with their gain, so someone who guesses has no say, whichever term explains them.
    """
    acuity, repeats = terms["acuity"], data.habits // groups
    slope = slope_of(terms["transition"]).abs() + 1e-3 if "transition" in terms else torch.ones_like(acuity)

    def by_habit(variance: Tensor) -> Tensor:
        return variance.unflatten(1, (-1, groups)).mean(1).repeat(1, repeats)

    variance = by_habit(terms["score"].var(1, correction=0))
    # The spread of what an annotator perceives, against their noise, does not depend on the unit.
    strength = acuity * variance.sqrt() + 1e-6
    if "taste_scale" in terms:
        variance = variance + by_habit(terms["taste_scale"].square()) * terms["taste_size"].square()
    noise = (1 + acuity.square() * variance * (1 - slope.square()).clamp_min(0)).sqrt()
    weights = (data.workload + 1e-6) * slope.square() * strength / (_USUAL_SPREAD + strength)

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        total, mass = (part.unflatten(1, (-1, groups)).sum(1) for part in (weights * values, weights))
        return total / mass

    def robust(values: Tensor) -> Tensor:
        centre = mean(values, weights)
        for _ in range(3):  # Huber's estimate: the labels set no limit to the gain of someone who never errs.
            centre = centre + mean((values - centre.repeat(1, repeats)).clamp(-1, 1), weights)
        return centre.exp()

    return robust((acuity * slope / noise).log()), robust((terms["width"] / noise).log())


@torch.no_grad()
def reported(model: ScoreModel, sites: Terms, data: ScoreData) -> Tensor:
    """(S, J) what users read, on which chains are judged: the centred scores, in the common unit."""
    sites = with_fixed({name: value.to(data.first.device) for name, value in sites.items()}, data)
    score = in_common_unit(model.derive(sites, data), {}, data)[0]["score"]
    found = (score - score.mean(1, True)).flatten(1).cpu()
    moving = found.std(0) > 1e-6
    return found[:, moving] if moving.any() else sites["score_scale"].cpu()
