"""The scores' unit. Scores trade exactly against acuity, and boundaries against width, so it is a choice."""

from collections.abc import Collection

import torch
from torch import Tensor

from bayesgait.scores.model._bins import pick
from bayesgait.scores.model._blocks import Sites
from bayesgait.scores.model._camps import for_the_population
from bayesgait.scores.model._data import OF_A_TABLE, ScoreData, Table
from bayesgait.scores.model._model import ScoreModel, table_terms, with_fixed
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.model._signal import slope_of

_USUAL_SPREAD = 1.5
_IN_TERMS = {
    "score",
    "transition",
    "log_ambiguity",
    "log_acuity",
    "log_width",
    "log_taste",
    "log_gain",
    "kind",
    "camp_side",
}


@torch.no_grad()
def reported(
    model: ScoreModel, sites: Sites, data: ScoreData, without: Collection[str] = ()
) -> list[tuple[Terms, Sites]]:
    """For each table, (S, ...) draws of its terms and of the other sites, in its typical annotator's unit.

    Those sites include the ``subject_score``: the mean over a subject's items of all but their own part. With
    several tables they include the ``score`` that all share. Both are measured as the terms' score is.
    """
    sites, found = with_fixed(sites, data), []
    for table, terms in zip(data.tables, table_terms(model, sites, data), strict=True):
        own = table.view(sites)
        shared = {name: value for name, value in own.items() if name not in _IN_TERMS | terms.keys()}
        shared = {name: value for name, value in shared.items() if name + table.suffix not in terms}
        level = own["location"][:, None] if "location" in own else 0
        if len(data.tables) > 1:
            shared["score"] = own["score"] - level
        if data.subjects is not None:
            expected = sum(design(block.flat(own[block.name])) for block, design in data.parts)
            shared["subject_score"] = subject_means(data.own.shaped(expected), data.subjects) - level  # type: ignore[arg-type]
        terms = {name: value for name, value in terms.items() if name not in without}
        terms, shared = in_common_unit(terms, shared, data, table)
        found.append(for_the_population(terms, shared, table) if "camp" in terms else (terms, shared))
    return found


def subject_means(values: Tensor, subject: Tensor) -> Tensor:
    """(S, I, R) -> (S, J, R), given each item's (I,) subject. An item with none has -1."""
    totals = values.new_zeros((len(values), int(subject.max()) + 2, values.shape[2])).index_add(
        1, subject + 1, values
    )
    return totals[:, 1:] / (subject + 1).bincount()[1:, None]


def in_common_unit(terms: Terms, shared: Sites, data: ScoreData, table: Table) -> tuple[Terms, Sites]:
    """The same (S, ...) points of the likelihood, with a typical gain and width of 1.

    It works on the likelihood's own terms, so no probability changes, however a subclass derives them. Sites
    that the user has fixed keep their values, and then set the unit themselves.
    """
    carriers = {"log_acuity", "log_width", "gap", "gap_scale", *_signal_units(data, table)} - {"offset"}
    if data.fixed.keys() & carriers:
        return terms, shared
    # With habits for each attribute, nothing but a term that they share ties one's unit to another's.
    tied = any(
        own is not None and bool((own == data.attributes).any())
        for own in _signal_units(data, table).values()
    )
    groups = data.attributes if table.per_attribute and not tied else 1
    return rescaled(terms, shared, data, table, *_typical(terms, table, groups))


def _signal_units(data: ScoreData, table: Table) -> dict[str, Tensor | None]:
    """What is in the scores' unit: each block with its values' attributes, and the sds with None."""
    found: dict[str, Tensor | None] = {
        block.name: block.attribute for block in data.linear if not block.name.startswith("offset")
    }
    found |= {
        block.name: block.attribute for block, _ in table.loads if block.role == "signal" and not block.folded
    }
    found |= {site.name: None for site in data.shared if site.in_unit}
    own = {
        name.removesuffix(table.suffix): value
        for name, value in found.items()
        if table.suffix and name.endswith(table.suffix)
    }
    return found | {name: value for name, value in own.items() if name in OF_A_TABLE}


def rescaled(
    terms: Terms, shared: Sites, data: ScoreData, table: Table, gain: Tensor, stretch: Tensor
) -> tuple[Terms, Sites]:
    """Scores times ``gain`` and boundaries times ``stretch``, both (S, 1 or R), with habits to match."""
    groups, units = gain.shape[1], _signal_units(data, table) | {"score": None, "subject_score": None}
    factors = {
        "acuity": 1 / gain.repeat(1, table.habits // groups),
        "boundaries": stretch[..., None],
        "gap": stretch[..., None],
        "width": 1 / stretch.repeat(1, table.habits // groups),
    }

    def scaled(name: str, value: Tensor) -> Tensor:
        if name not in units:
            return value * factors[name] if name in factors else value
        if groups > 1 and (attribute := units[name]) is not None:
            return value * pick(gain, attribute).view_as(value)
        return value * (
            gain.view(len(gain), *[1] * (value.dim() - 2), -1) if value.dim() > 1 else gain.mean(1)
        )

    terms, shared = ({name: scaled(name, value) for name, value in part.items()} for part in (terms, shared))
    return terms, shared


def _typical(terms: Terms, data: Table, groups: int) -> tuple[Tensor, Tensor]:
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

    def robust(values: Tensor, weights: Tensor) -> Tensor:
        centre = mean(values, weights)
        for _ in range(3):  # Huber's estimate: the labels set no limit to the gain of someone who never errs.
            centre = centre + mean((values - centre.repeat(1, repeats)).clamp(-1, 1), weights)
        return centre.exp()

    # A matrix that moves the grades about can stand in for any width.
    kept = _kept(terms["transition"]).square() if "transition" in terms else 1
    gain, width = acuity * slope / noise, terms["width"] / noise
    return robust(gain.log(), weights), robust(width.log(), weights * kept)


def _kept(transition: Tensor) -> Tensor:
    """(...) the share of grades that stay as they were perceived, or are just turned round."""
    return torch.maximum(*(own.diagonal(0, -2, -1).mean(-1) for own in (transition, transition.flip(-1))))
