"""A score fit's draws under named dimensions, for ArviZ. They are in the unit of the run's tables."""

from collections.abc import Hashable, Sequence

import pyro
import torch

from bayesgait.runs._record import Variables
from bayesgait.scores.model._blocks import Shared, Sites
from bayesgait.scores.model._declare import arms
from bayesgait.scores.model._grades import Grades
from bayesgait.scores.model._model import conditioned, latent_sites
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.model._tastes import USUAL_EXCESS
from bayesgait.scores.model._unit import reported
from bayesgait.scores.results._draws import ScoreDraws

_BY_ITEM = ("item", "attribute")
_MAY_BE_FIXED = ("ambiguity", "acuity", "width", "offset")


def score_coordinates(posterior: ScoreDraws) -> dict[str, Sequence[Hashable]]:
    labels, transition, layout = posterior.labels, posterior.terms.get("transition"), posterior.study.layout
    # With a long scale, or scales that differ, the matrices are over levels and not over the grades.
    size = len(labels.scale) if transition is None else transition.shape[-1]
    levels = labels.scale if size == len(labels.scale) else range(1, size + 1)
    blocks = posterior.prepared.linear
    return {block.plate: block.levels for block in blocks if block.plate and block.levels} | {
        "item": labels.items,
        "attribute": labels.attributes,
        "annotator": labels.annotators,
        "subject": layout.subjects()[1],
        "arm": arms(layout) if layout.arm else (),
        "term": (*layout.effects.names, *layout.shifts.names),
        "perceived": levels,
        "answer": levels,
        "boundary": [f"{low}|{high}" for low, high in zip(labels.scale, labels.scale[1:], strict=False)],
    }


def score_variables(posterior: ScoreDraws, terms: Terms, shared: Sites) -> Variables:
    """The likelihood's terms and the model's sites, so that Pyro's ``Predictive`` can take the draws back.

    Scores are centred, and the boundaries of ratings with them. Terms that are held fixed are left out.
    """
    score = shared.get("score", terms["score"])
    centre, observation = posterior.centre_of(score), posterior.data.observation
    values = shared | terms | {"score": score - centre}
    values |= {name: values[name] - centre for name in ("subject_score",) if name in values}
    if isinstance(observation, Grades):
        boundaries = terms["boundaries"] - centre.mT * observation.absolute
        values["boundaries"] = boundaries.masked_fill(observation.outside != 0, torch.nan)
        values |= {"location": values["boundaries"].nanmean(-1)} if observation.absolute else {}
    known, variables = _dimensions(posterior), Variables()
    personal = {*posterior.habits, *(own.name for own in posterior.own_terms if own.dims == ("annotator",))}
    for name, value in values.items():
        if name in _MAY_BE_FIXED and len(value) > 1 and value[0].equal(value[-1]):
            continue
        dims = known.get(name, tuple(f"{name}_dim_{axis}" for axis in range(value.dim() - 1)))
        if name in personal:
            dims = ("annotator", "attribute") if posterior.per_attribute else ("annotator",)
            dims += {"transition": ("perceived", "answer"), "spacing": ("interval",)}.get(name, ())
            if posterior.per_attribute:
                value = value.unflatten(1, (len(posterior.labels.annotators), -1))
        variables[name] = (dims, value)
        if name in ("acuity", "width") or (name == "ambiguity" and "ambiguity_spread" in values):
            variables[f"log_{name}"] = (dims, value.log())
        elif name == "taste_size":
            variables["log_taste"] = (dims, ((value - 1).clamp_min(1e-7) / USUAL_EXCESS).log())
    return variables


def _dimensions(posterior: ScoreDraws) -> dict[str, tuple[str, ...]]:
    known: dict[str, tuple[str, ...]] = dict.fromkeys(
        ("score_scale", "gap_scale", "location"), ("attribute",)
    )
    for block in posterior.prepared.linear:
        if block.levels and block.plate:
            known[block.name] = (block.plate, "attribute")
        if isinstance(block.spread, Shared) and block.spread.shape:
            known[block.spread.name] = ("arm", "attribute")[-len(block.spread.shape) :]
    known |= {term.name: _BY_ITEM if term.dims == ("item",) else term.dims for term in posterior.own_terms}
    return known | {
        **dict.fromkeys(("score", "ambiguity", "camp_view"), _BY_ITEM),
        "subject_score": ("subject", "attribute"),
        "log_arm_size": ("arm", "attribute"),
        "boundaries": ("attribute", "boundary"),
        "spacing_spread": ("interval",),
        "taste": ("cell",),
    }


@torch.no_grad()
def prior_draws(posterior: ScoreDraws, count: int) -> tuple[Terms, Sites]:
    """Draws of the terms and the other sites before any label. Inputs play no part."""
    model = posterior.model_for("The prior")
    data = conditioned(model, model.prepare(posterior.study), posterior.conditioned, again=True)
    names, one = latent_sites(model, data), data.changed(lambda table: table.rows(slice(0, 1)))
    traces = [pyro.poutine.trace(model).get_trace(one).nodes for _ in range(count)]
    sites = {name: torch.stack([trace[name]["value"] for trace in traces]) for name in names}
    return reported(model, sites, data)[posterior.at]
