"""A score fit's draws under named dimensions, for ArviZ."""

from collections.abc import Hashable, Sequence

import pyro
import torch
from torch import Tensor

from bayesgait.core._errors import InputError
from bayesgait.runs._record import Variables
from bayesgait.scores._draws import ScoreDraws
from bayesgait.scores._guide import latent_sites
from bayesgait.scores._likelihood import Terms, habit_terms
from bayesgait.scores._model import shared_sites
from bayesgait.scores._tastes import USUAL_EXCESS
from bayesgait.scores._unit import in_common_unit


def score_coordinates(posterior: ScoreDraws) -> dict[str, Sequence[Hashable]]:
    labels, transition = posterior.labels, posterior.terms.get("transition")
    # With a long scale, or scales that differ, the matrices are over levels and not over the grades.
    size = len(labels.scale) if transition is None else transition.shape[-1]
    levels = labels.scale if size == len(labels.scale) else range(1, size + 1)
    return {
        "item": labels.items,
        "attribute": labels.attributes,
        "annotator": labels.annotators,
        "perceived": levels,
        "answer": levels,
        "boundary": [f"{low}|{high}" for low, high in zip(labels.scale, labels.scale[1:], strict=False)],
    }


def score_variables(posterior: ScoreDraws, terms: Terms, shared: dict[str, Tensor]) -> Variables:
    """The likelihood's terms and the model's sites, so that Pyro's ``Predictive`` can take the draws back.

    Scores are centred. Terms that the model holds fixed are left out.
    """
    centre, by_item = posterior.centre_of(terms["score"]), ("item", "attribute")
    known: dict[str, tuple[str, ...]] = {
        "score": by_item,
        "ambiguity": by_item,
        "boundaries": ("attribute", "boundary"),
    }
    known |= dict.fromkeys(
        ("score_scale", "gap_scale", "location", "origin", "taste_ratio", "taste_scale"), ("attribute",)
    )
    known["taste"] = ("cell",)
    known |= {term.name: by_item if term.dims == ("item",) else term.dims for term in posterior.own_terms}
    habits = habit_terms(terms, posterior.data)
    values = shared | terms | {"score": terms["score"] - centre}
    outside = posterior.data.observation.outside != 0
    values["boundaries"] = terms["boundaries"].masked_fill(outside, torch.nan)
    if not posterior.paired:
        values["origin"] = centre[:, 0]
    variables: Variables = {}
    for name, value in values.items():
        if (
            name in ("ambiguity", "acuity", "width", "offset")
            and len(value) > 1
            and value[0].equal(value[-1])
        ):
            continue
        dims = known.get(name, tuple(f"{name}_dim_{axis}" for axis in range(value.dim() - 1)))
        if name in habits:
            dims = ("annotator", "attribute") if posterior.per_attribute else ("annotator",)
            dims += ("perceived", "answer") if name == "transition" else ()
            value = (
                value.unflatten(1, (len(posterior.labels.annotators), -1))
                if posterior.per_attribute
                else value
            )
        variables[name] = (dims, value)
        if name in ("ambiguity", "acuity", "width"):
            variables[f"log_{name}"] = (dims, value.log())
        elif name == "taste_size":
            variables["log_taste"] = (dims, ((value - 1).clamp_min(1e-7) / USUAL_EXCESS).log())
    return variables


@torch.no_grad()
def prior_draws(posterior: ScoreDraws, count: int) -> tuple[Terms, dict[str, Tensor]]:
    """Draws of the terms and shared sites before any label, and with items taken as independent."""
    if posterior.model is None:
        raise InputError(
            "The prior of this run is a custom model's. Pass it: bayesgait.load(path, model=...)."
        )
    data = posterior.data.rows(slice(0, 1))
    names = latent_sites(posterior.model, data)
    traces = [pyro.poutine.trace(posterior.model).get_trace(data).nodes for _ in range(count)]
    sites = {name: torch.stack([trace[name]["value"] for trace in traces]) for name in names}
    return in_common_unit(posterior.model.derive(sites, data), shared_sites(posterior.model, sites), data)
