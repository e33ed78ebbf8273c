"""A user's own term of the score model, which becomes one more block."""

import copy
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import torch
from pyro.distributions import Normal
from torch import Tensor
from torch.distributions import Distribution

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import take
from bayesgait.scores.model._blocks import Role

_DIMS = ((), ("attribute",), ("annotator",), ("item",))


@dataclass(frozen=True, eq=False)
class Term:
    """An unknown that changes how questions are answered. Pass it in ``ScoreModel(terms=[...])``.

    Parameters
    ----------
    name
        Of its Pyro site, and of its draws in ArviZ.
    role
        What it is added to. ``signal``: each item's score as it is perceived, so it is in the scores' unit,
        and the scores are then adjusted for it. ``offset``: the annotator's lean. ``gain``, ``noise`` and
        ``boundary``: the logarithms of the acuity, of an item's ambiguity, and of the boundaries' stretch.
    dims
        Nothing for one value in all, or one of ``"attribute"``, ``"annotator"`` and ``"item"`` for a value
        for each. An item has one for each attribute.
    prior
        Of each value. Without one, values are Normal(0, ``spread``); and if annotators or items have their
        own, the sd is learned, at the site ``<name>_spread``, with ``spread`` as its prior median.
    covariate
        A number for each item, as a mapping or a Series, which multiplies the value. List the items that
        you will predict for, too.
    """

    name: str
    role: Role = "signal"
    dims: Any = ()
    prior: Distribution | None = None
    spread: float = 1.0
    covariate: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "dims", (self.dims,) if isinstance(self.dims, str) else tuple(self.dims))
        if self.role not in get_args(Role):
            raise InputError(f"A term's role is one of {name_list(get_args(Role))}, not {self.role!r}.")
        if self.dims not in _DIMS:
            raise InputError(f"A term varies by attribute, by annotator or by item, not by {self.dims}.")
        if self.prior is not None and not (
            isinstance(self.prior, Distribution) and self.prior.shape() == ()  # type: ignore[attr-defined]
        ):
            raise InputError(f"The prior of {self.name!r} must be a Pyro distribution of one number.")
        if self.covariate is not None:
            try:
                numbers = {str(item): float(value) for item, value in self.covariate.items()}
            except (AttributeError, TypeError, ValueError):
                raise InputError(f"The covariate of {self.name!r} must map each item to a number.") from None
            object.__setattr__(self, "covariate", numbers)


def covariate_of(term: Term, items: Sequence[Hashable], asked: np.ndarray) -> np.ndarray:
    """The covariate of the items at the ``asked`` positions, or ones."""
    if term.covariate is None:
        return np.ones(asked.shape)
    values = np.array([term.covariate.get(str(item), math.nan) for item in items])[asked]
    if len(missing := np.unique(asked[~np.isfinite(values)])):
        raise InputError(
            f"The covariate of {term.name!r} has no number for the items {name_list(take(items, missing))}."
        )
    return values


def on_device(prior: Distribution, device: torch.device) -> Distribution:
    """A copy whose parameters are on the device."""
    moved = copy.copy(prior)
    for name, value in vars(prior).items():
        if isinstance(value, Tensor | Distribution):
            vars(moved)[name] = value.to(device) if isinstance(value, Tensor) else on_device(value, device)
    return moved


def is_gaussian(term: Term) -> bool:
    """Whether its prior is Gaussian about zero, so that it is a block, and a run can store it whole."""
    return term.prior is None or (isinstance(term.prior, Normal) and bool(term.prior.loc == 0))


def declaration(term: Term) -> dict[str, Any]:
    """What a run keeps of a term. Any prior but a Gaussian is lost, which predictions do not need."""
    kept = {name: getattr(term, name) for name in ("name", "role", "dims", "spread", "covariate")}
    return kept | ({"sd": float(term.prior.scale)} if isinstance(term.prior, Normal) else {})


def declared(sd: float | None = None, **kept: Any) -> Term:
    """The term of a :func:`declaration`."""
    return Term(**kept, prior=None if sd is None else Normal(0.0, sd))
