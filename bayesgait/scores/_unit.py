"""The scores' unit. Scores trade exactly against acuity, and boundaries against width, so it is a choice."""

import torch
from torch import Tensor

from bayesgait.scores._data import ScoreData
from bayesgait.scores._likelihood import Terms
from bayesgait.scores._terms import spread_site

_SETTLING = 3
_CARRIERS = {"score", "score_scale", "gap", "location", "log_acuity", "log_width"}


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
    gain, stretch = _typical(terms, data, groups)
    factors = {
        "score": gain[:, None],
        "score_scale": gain,
        "acuity": 1 / gain.repeat(1, data.habits // groups),
        "boundaries": stretch[..., None],
        "gap": stretch[..., None],
        "location": stretch,
        "width": 1 / stretch.repeat(1, data.habits // groups),
    }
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

    An annotator's gain is their acuity times the slope of their answer on the grade perceived. Lapses lower
    that slope, and the labels determine the product better than either. Annotators count by their labels
    and fade with their gain, so someone who answers at random has no say, whichever term explains them.
    """
    log_acuity, log_width = terms["acuity"].log(), terms["width"].log()
    slope = torch.ones_like(log_acuity)
    if (transition := terms.get("transition")) is not None:
        steps = torch.linspace(-1, 1, transition.shape[-1], device=slope.device, dtype=slope.dtype)
        slope = (transition.flatten(-2) @ steps.outer(steps).flatten() / steps.square().sum()).abs() + 1e-3

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        total, mass = (part.unflatten(1, (-1, groups)).sum(1) for part in (weights * values, weights))
        return total / mass

    weights = base = (data.workload.to(slope.device) + 1e-6) * slope.square()
    for _ in range(_SETTLING):  # Acuity counts against the others', never against the arbitrary unit.
        weights = base * (log_acuity - mean(log_acuity, weights).repeat(1, data.habits // groups)).sigmoid()
    return mean(log_acuity + slope.log(), weights).exp(), mean(log_width, weights).exp()
