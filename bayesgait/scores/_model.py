"""The generative model of graded comparisons and ratings."""

import math
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._labels import Labels
from bayesgait.core._settings import read_settings
from bayesgait.engines._gaussians import Gaussians
from bayesgait.scores._data import ScoreData, score_data
from bayesgait.scores._item_covariance import ScoreProcess
from bayesgait.scores._likelihood import Answers, Terms
from bayesgait.scores._tastes import taste_sd, taste_sizes
from bayesgait.scores._terms import (
    ACUITY,
    AMBIGUITY,
    BUILT_IN,
    OFFSET,
    TASTE_SIZE,
    WIDTH,
    Term,
    on_device,
    spread_site,
)
from bayesgait.scores._transitions import TransitionPrior

_RESERVED = {
    *(
        "label",
        "origin",
        "score",
        "score_scale",
        "gap",
        "gap_scale",
        "location",
        "concentration",
        "transition",
    ),
    *(
        "ambiguity",
        "acuity",
        "width",
        "boundaries",
        "residual",
        "taste",
        "taste_ratio",
        "taste_scale",
        "taste_size",
    ),
}
_TASTE_RATIO, _TASTE_LOG_SD, _TASTE_SPREAD_LOG_SD = 0.3, 1.0, 0.25
_LOG_SD = 0.7


class ScoreModel(nn.Module):
    """Scores from comparisons or ratings by annotators with habits of their own.

    Call it on ``model.prepare(labels)``. To change a prior, subclass it and override :meth:`prior`.

    ====================  ===========  =====================================================
    Site                  Shape        Meaning
    ====================  ===========  =====================================================
    ``score_scale``       (R,)         sd of the scores
    ``score``             (I, R)       absolute scores
    ``log_ambiguity``     (I, R)       log of the sd with which an item is perceived
    ``gap``               (R, G)       distances between neighbouring boundaries
    ``gap_scale``         (R,)         a common factor on the gaps of a scale of over 11 grades
    ``location``          (R,)         the boundaries' mean (ratings only)
    ``origin``            (R,)         0; added to centred scores from ArviZ (ratings only)
    ``log_acuity``        (H,)         log of an annotator's gain
    ``log_width``         (H,)         log of the stretch of an annotator's boundaries
    ``offset``            (H,)         lean towards the first item, or towards high ratings
    ``log_taste``         (H,)         how far an annotator's tastes exceed the usual size
    ``*_spread``          ()           sd of each of those five
    ``taste_ratio``       (R,)         the usual sd of tastes, over the scores'
    ``taste``             (C,)         what an annotator sees in an item, beyond its score
    ``concentration``     ()           kappa
    ``transition``        (H, K, K)    row y: the answers given when grade y is perceived
    ``label``             (N,)         each answer's position on the scale
    ====================  ===========  =====================================================

    Parameters
    ----------
    terms
        Your own :class:`Term` objects, such as a covariate's coefficient.
    **options
        The keys of a recipe's ``[scores]`` table. A term that is switched off has no site.
    """

    def __init__(self, *, terms: Iterable[Term] = (), **options: Any) -> None:
        super().__init__()
        self.settings = read_settings({"scores": options}).scores
        self.terms = tuple(terms)
        taken = set(_RESERVED)
        for term in (*BUILT_IN, *self.terms):
            if not isinstance(term, Term):
                raise InputError(f"Each of a model's terms is a bayesgait.models.Term, not {term!r}.")
            if clash := taken & (names := {term.name, spread_site(term) or term.name}):
                raise InputError(f"The model already has a site {name_list(clash)}: rename the term.")
            taken |= names

    def __call__(self, data: ScoreData) -> Tensor:
        with pyro.condition(data=dict(data.fixed)) if data.fixed else nullcontext():
            return super().__call__(data)

    def prepare(self, labels: Labels, *, device: torch.device | str = "cpu") -> ScoreData:
        """The model's argument, for these labels."""
        options = self.settings.model_dump(include={"per_attribute", "taste", "trusted"})
        return score_data(labels, device=device, terms=self.terms, **options)

    def prior(self, site: str, data: ScoreData, above: Mapping[str, Tensor]) -> dist.Distribution:
        """The prior of one value at ``site``, given the sites sampled so far. It is expanded as needed."""
        device = data.first.device
        for term in (*BUILT_IN, *self.terms):
            if site == spread_site(term):
                # The usual prior on the spread of tastes would allow some a million times the scores.
                log_sd = _TASTE_SPREAD_LOG_SD if term is TASTE_SIZE else _LOG_SD
                return Gaussians(math.log(term.spread), log_sd, device, positive=True)
            if site == term.name and term.prior is not None:
                return on_device(term.prior, device)
            if site == term.name:
                spread = above.get(spread_site(term) or "", term.spread)
                by_item = term.dims == ("item",) and isinstance(spread, Tensor)
                return Gaussians(0, spread[..., None] if by_item else spread, device)  # type: ignore[index]
        if site == "score":
            if data.covariance is not None:
                return ScoreProcess(data.covariance, above["score_scale"])
            return Gaussians(0, above["score_scale"], device)
        if site == "taste" and data.cells:
            sizes = taste_sizes(above)
            if sizes["taste_scale"].dim() > 1:
                sizes["taste_scale"] = sizes["taste_scale"][..., 0, :]
            return Gaussians(0, taste_sd(sizes, data.cells.habit, data.cells.attribute), device)
        if site == "taste_ratio":
            return Gaussians(math.log(_TASTE_RATIO), _TASTE_LOG_SD, device, positive=True)
        if site == "transition":
            return TransitionPrior(
                above["concentration"], data.observation.levels, self.settings.careless, data.trusted
            )
        if site == "location":
            return Gaussians(0, 2.0, device)
        medians = {"score_scale": self.settings.score_scale, "concentration": self.settings.concentration}
        return Gaussians(math.log(medians.get(site, 1.0)), _LOG_SD, device, positive=True)

    def forward(self, data: ScoreData) -> Tensor:
        shapes, device = self._shapes(data), data.first.device
        terms = [term for term in (*BUILT_IN, *self.terms) if term.name in shapes]
        by_item = ["score", *(term.name for term in terms if term.dims == ("item",))]
        by_annotator = [term.name for term in terms if term.dims == ("annotator",)]
        by_annotator += ["transition"] * ("transition" in shapes)
        above: dict[str, Tensor] = {}
        sites: dict[str, Tensor] = {}

        def sample(site: str, plated: bool) -> None:
            prior = prior_on_device(self, site, data, above)
            whole = torch.Size(shapes[site] if site != "transition" else prior.event_shape)
            if site == "score" and prior.event_shape:
                whole = prior.event_shape
            elif own := whole[: len(whole) - len(prior.event_shape)]:
                prior = prior.expand(np.broadcast_shapes(prior.batch_shape, own)).to_event(len(own))
            value = pyro.sample(site, prior)
            # Pyro's vectorised draws give a site outside the plates an idle dimension where theirs would be.
            if not plated and value.dim() > len(whole):
                value = value.reshape(-1, *whole)
            sites[site] = value
            above[site] = value[:, None] if not plated and value.dim() > len(whole) else value

        for site in shapes:
            if site not in (*by_item, *by_annotator, "taste"):
                sample(site, False)
        if data.subset is not None:
            with (
                pyro.plate("batch", len(data.subset), device=device),
                pyro.poutine.scale(scale=data.subset_weight),
            ):
                sample(by_item.pop(0), True)
            everyone = sites["score"].new_zeros((data.items, data.attributes))
            sites["score"] = everyone.index_copy(0, data.subset, sites["score"])
        elif data.covariance is not None:
            sample(by_item.pop(0), False)
        for plate, size, names in (("items", data.items, by_item), ("annotators", data.habits, by_annotator)):
            with pyro.plate(plate, size, device=device):
                for site in names:
                    sample(site, True)
        if data.cells:
            with pyro.plate("cells", len(data.cells), device=device):
                sample("taste", True)
        if data.second is None:
            origin = pyro.deterministic("origin", sites["score"].new_zeros(data.attributes))
            sites["score"] = sites["score"] + (
                origin.reshape(-1, 1, data.attributes) if origin.dim() > 1 else origin
            )
        with pyro.plate("labels", len(data), device=device), pyro.poutine.scale(scale=data.weight):
            return pyro.sample("label", Answers(self.derive(sites, data), data), obs=data.answer)

    def _shapes(self, data: ScoreData) -> dict[str, tuple[int, ...]]:
        """The sites in use, with their shapes inside their plates."""
        settings, attributes = self.settings, (data.attributes,)
        gaps = data.observation.layout.shape[1]
        several = data.habits > 1
        wanted = {
            AMBIGUITY: settings.ambiguity,
            ACUITY: settings.acuity and several,
            WIDTH: settings.width and several and gaps > 0,
            OFFSET: settings.offset and data.sided and (several or data.second is not None),
            TASTE_SIZE: bool(data.cells),
        } | dict.fromkeys(self.terms, True)
        shapes: dict[str, tuple[int, ...]] = {"score_scale": attributes, "score": attributes}
        if gaps:
            shapes["gap"] = (data.attributes, gaps)
        if data.observation.long:
            shapes["gap_scale"] = attributes
        if data.second is None:
            shapes["location"] = attributes
        if data.cells:
            shapes |= {"taste_ratio": attributes, "taste": ()}
        for term in (term for term, used in wanted.items() if used):
            if spread := spread_site(term):
                shapes[spread] = ()
            shapes[term.name] = attributes if term.dims in (("item",), ("attribute",)) else ()
        if settings.transitions:
            shapes |= {"concentration": (), "transition": ()}
        return shapes

    def derive(self, sites: Mapping[str, Tensor], data: ScoreData) -> Terms:
        """The likelihood's terms, from the sites' values, which may have leading dimensions of draws.

        Returns ``score`` and ``ambiguity`` (..., I, R); ``boundaries`` (..., R, K - 1); ``acuity``, ``width``
        and ``offset`` (..., H); ``transition`` (..., H, K, K) if there is one; and with tastes, ``taste``
        (..., C), ``taste_scale`` (..., R) and ``taste_size`` (..., H). Ambiguity has a geometric mean of 1.
        Your own terms are passed on under their names.
        """
        score = sites["score"]
        terms = {"score": score} | {term.name: sites[term.name] for term in self.terms}
        logs = sites.get("log_ambiguity")
        terms["ambiguity"] = torch.ones_like(score) if logs is None else (logs - logs.mean(-2, True)).exp()
        nothing = score.new_zeros((*score.shape[:-2], data.habits))
        terms["acuity"] = sites.get("log_acuity", nothing).exp()
        terms["width"] = sites.get("log_width", nothing).exp()
        terms["offset"] = sites.get("offset", nothing)
        gap = sites.get("gap", score.mT[..., :0])
        if "gap_scale" in sites:
            gap = gap * (sites["gap_scale"][..., None] * data.observation.usual_gap)
        terms["boundaries"] = data.observation.boundaries(gap, sites.get("location"))
        if "transition" in sites:
            terms["transition"] = in_use(sites["transition"], data)
        if "taste" in sites:
            terms |= taste_sizes(sites) | {"taste": sites["taste"]}
        return terms


def in_use(transition: Tensor, data: ScoreData) -> Tensor:
    """Where the winner is always listed on one side, a matrix and its mirror image count alike."""
    return transition if data.sided else (transition + transition.flip(-2, -1)) / 2


def pooled_terms(model: ScoreModel) -> dict[str, Term]:
    """The terms with a value for each item or annotator and a learned sd, by their sites."""
    return {term.name: term for term in (*BUILT_IN, *model.terms) if spread_site(term)}


def shared_sites(model: ScoreModel, sites: Mapping[str, Any]) -> dict[str, Any]:
    """The sites that the whole table informs."""
    local = ("score", "taste", "transition", *pooled_terms(model))
    return {name: value for name, value in sites.items() if name not in local}


def prior_on_device(
    model: ScoreModel, site: str, data: ScoreData, above: Mapping[str, Tensor]
) -> dist.Distribution:
    """A subclass may give its distributions plain numbers, which must land on the data's device."""
    if type(model).prior is ScoreModel.prior:  # Only to save time.
        return model.prior(site, data, above)
    with data.first.device:
        return model.prior(site, data, above)


def with_fixed(sites: Mapping[str, Tensor], data: ScoreData) -> dict[str, Tensor]:
    """Draws of the sites, with the values that the user conditioned on in their places."""
    return dict(sites) | {
        name: value.to(sites[name].device).expand_as(sites[name]) for name, value in data.fixed.items()
    }
