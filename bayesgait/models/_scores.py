"""The generative model of graded comparisons and ratings."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import constraints

from bayesgait._settings import read_settings
from bayesgait.data._labels import Labels
from bayesgait.models import _bins
from bayesgait.models._bins import pick
from bayesgait.models._gaussians import Gaussians
from bayesgait.models._item_covariance import ScoreProcess
from bayesgait.models._score_data import ScoreData, score_data
from bayesgait.models._transitions import TransitionPrior

Terms = dict[str, Tensor]
SPREADS = {
    "log_ambiguity": "ambiguity_spread",
    "log_acuity": "acuity_spread",
    "log_width": "width_spread",
    "offset": "offset_spread",
}
"""Each Gaussian site that has one value per item or annotator, and the site of its sd."""
_MEDIANS = {
    "gap": 1.0,
    "ambiguity_spread": 0.15,
    "acuity_spread": 0.4,
    "width_spread": 0.3,
    "offset_spread": 0.2,
}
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
    ``location``          (R,)         the boundaries' mean (ratings only)
    ``log_acuity``        (H,)         log of an annotator's gain
    ``log_width``         (H,)         log of the stretch of an annotator's boundaries
    ``offset``            (H,)         lean towards the first item, or towards high ratings
    ``*_spread``          ()           sd of each of those four
    ``concentration``     ()           kappa
    ``transition``        (H, K, K)    row y: the answers given when grade y is perceived
    ``label``             (N,)         each answer's position on the scale
    ====================  ===========  =====================================================

    Parameters
    ----------
    **options
        The keys of a recipe's ``[scores]`` table. A term that is switched off has no site.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._settings = read_settings({"scores": options}).scores

    def prepare(self, labels: Labels, *, device: torch.device | str = "cpu") -> ScoreData:
        """The model's argument, for these labels."""
        return score_data(labels, per_attribute=self._settings.per_attribute, device=device)

    def prior(self, site: str, data: ScoreData, above: Mapping[str, Tensor]) -> dist.Distribution:
        """The prior of one value at ``site``, given the sites sampled so far. It is expanded as needed."""
        device = data.first.device
        if site in SPREADS:
            return Gaussians(0, above[SPREADS[site]], device)
        if site == "score":
            if data.covariance is not None:
                return ScoreProcess(data.covariance, above["score_scale"])
            return Gaussians(0, above["score_scale"], device)
        if site == "transition":
            return TransitionPrior(above["concentration"], data.grades, self._settings.careless)
        if site == "location":
            return Gaussians(0, 2.0, device)
        medians = {"score_scale": self._settings.score_scale, "concentration": self._settings.concentration}
        return Gaussians(math.log((_MEDIANS | medians)[site]), _LOG_SD, device, positive=True)

    def forward(self, data: ScoreData) -> Tensor:
        sites: dict[str, Tensor] = {}
        shapes = self._shapes(data)

        def sample(site: str) -> None:
            prior = self.prior(site, data, sites)
            shape = shapes[site][: max(0, len(shapes[site]) - len(prior.event_shape))]
            sites[site] = pyro.sample(site, prior.expand(shape).to_event(len(shape)) if shape else prior)

        by_item = [site for site in ("score", "log_ambiguity") if site in shapes]
        by_annotator = [
            site for site in ("log_acuity", "log_width", "offset", "transition") if site in shapes
        ]
        for site in shapes:
            if site not in by_item + by_annotator:
                sample(site)
        device = data.first.device
        if data.subset is not None:
            with (
                pyro.plate("batch", len(data.subset), device=device),
                pyro.poutine.scale(scale=data.subset_weight),
            ):
                sample(by_item.pop(0))
            everyone = sites["score"].new_zeros((data.items, data.attributes))
            sites["score"] = everyone.index_copy(0, data.subset, sites["score"])
        elif data.covariance is not None:
            sample(by_item.pop(0))
        with pyro.plate("items", data.items, device=device):
            for site in by_item:
                sample(site)
        with pyro.plate("annotators", data.habits, device=device):
            for site in by_annotator:
                sample(site)
        with pyro.plate("labels", len(data), device=device), pyro.poutine.scale(scale=data.weight):
            return pyro.sample("label", _Answers(self.derive(sites, data), data), obs=data.answer)

    def _shapes(self, data: ScoreData) -> dict[str, tuple[int, ...]]:
        """The sites in use, with their shapes inside their plates."""
        settings, attributes = self._settings, (data.attributes,)
        gaps = data.grades - 2 if data.second is None else (data.grades - 1) // 2
        several = data.habits > 1
        wanted = {
            "log_ambiguity": settings.ambiguity,
            "log_acuity": settings.acuity and several,
            "log_width": settings.width and several and gaps > 0,
            "offset": settings.offset and data.sided and (several or data.second is not None),
        }
        shapes: dict[str, tuple[int, ...]] = {"score_scale": attributes, "score": attributes}
        if gaps:
            shapes["gap"] = (data.attributes, gaps)
        if data.second is None:
            shapes["location"] = attributes
        for site in (site for site in SPREADS if wanted[site]):
            shapes |= {SPREADS[site]: (), site: attributes if site == "log_ambiguity" else ()}
        if settings.transitions:
            shapes |= {"concentration": (), "transition": ()}
        return shapes

    def derive(self, sites: Mapping[str, Tensor], data: ScoreData) -> Terms:
        """The likelihood's terms, from the sites' values, which may have leading dimensions of draws.

        Returns ``score`` and ``ambiguity`` (..., I, R); ``boundaries`` (..., R, K - 1); ``acuity``, ``width``
        and ``offset`` (..., H); and ``transition`` (..., H, K, K) if there is one.
        Scores trade exactly against acuity, and boundaries against width, so the terms are rescaled to
        give ambiguity, acuity and width a geometric mean of 1. That fixes the scores' unit.
        """
        gain, stretch = common_factors(sites)
        score = sites["score"] * gain[..., None]
        terms = {"score": score}
        logs = sites.get("log_ambiguity")
        terms["ambiguity"] = torch.ones_like(score) if logs is None else (logs - logs.mean(-2, True)).exp()
        nothing = score.new_zeros((*score.shape[:-2], data.habits))
        terms["acuity"] = sites.get("log_acuity", nothing).exp() / gain
        terms["width"] = sites.get("log_width", nothing).exp() / stretch
        terms["offset"] = sites.get("offset", nothing)
        steps = sites["gap"].cumsum(-1) if "gap" in sites else score.mT[..., :0]
        if data.second is None:
            steps = nn.functional.pad(steps, (1, 0))
            boundaries = steps - steps.mean(-1, True) + sites["location"][..., None]
        else:
            boundaries = _bins.symmetric_boundaries(steps, tie=data.tie)
        terms["boundaries"] = boundaries * stretch[..., None]
        if (transition := sites.get("transition")) is not None:
            terms["transition"] = transition if data.sided else (transition + transition.flip(-2, -1)) / 2
        return terms


def common_factors(sites: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """(..., 1) the geometric means of acuity and of width."""
    gain, stretch = (
        sites[name].mean(-1, True).exp() if name in sites else torch.ones_like(sites["score"][..., 0, :1])
        for name in ("log_acuity", "log_width")
    )
    return gain, stretch


def shared_draws(sites: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The shared sites' values, with the scores' scale in the unit of :meth:`ScoreModel.derive`."""
    return shared_sites(sites) | {"score_scale": sites["score_scale"] * common_factors(sites)[0]}


def shared_sites(sites: Mapping[str, Any]) -> dict[str, Any]:
    """The sites that have no value per item or per annotator."""
    return {name: value for name, value in sites.items() if name not in ("score", "transition", *SPREADS)}


def edges(terms: Terms, data: ScoreData, shift: float = 0.0) -> Tensor:
    """(K - 1, ..., N) each row's boundaries, standardised by what its annotator perceives (Eq. 2).

    ``shift`` is added to the score, or to the difference of scores.
    """
    score, variance = terms["score"].flatten(-2), terms["ambiguity"].flatten(-2).square()
    signal, noise = pick(score, data.first), pick(variance, data.first)
    if data.second is not None:
        signal = signal - pick(score, data.second)
        # A walk beside itself gets the common ambiguity, so that it informs only the annotator's habits.
        noise = torch.where(data.first == data.second, 2.0, noise + pick(variance, data.second))
    boundaries = terms["boundaries"].movedim(-1, 0)
    if data.attributes > 1:
        boundaries = pick(boundaries, data.attribute)
    acuity, width, offset = (pick(terms[name], data.habit) for name in ("acuity", "width", "offset"))
    if "residual" in terms:  # Of a new item's score, summed out in closed form.
        residual = terms["residual"].flatten(-2)
        unknown = pick(residual, data.first)
        if data.second is not None:
            unknown = (unknown + pick(residual, data.second)) * (data.first != data.second)
        noise = noise + acuity.square() * unknown
    return standardise(boundaries, signal + shift if shift else signal, noise, acuity, width, offset)


def standardise(
    boundaries: Tensor,
    signal: Tensor,
    variance: Tensor | float,
    acuity: Tensor,
    width: Tensor,
    offset: Tensor,
) -> Tensor:
    precision = variance**-0.5
    return boundaries * (width * precision) - torch.addcmul(offset, acuity, signal) * precision


def probabilities(terms: Terms, data: ScoreData, shift: float = 0.0) -> Tensor:
    """(..., N, K) each row's distribution of answers."""
    if "transition" not in terms:
        return _bins.log_bin_probabilities(edges(terms, data, shift)).exp().movedim(0, -1)
    bins = _bins.bin_probabilities(edges(terms, data, shift))
    return _bins.answer_probabilities(bins, terms["transition"], data.habit)


class _Answers(dist.TorchDistribution):
    """A categorical that works out only the given answer's probability, at a Kth of the cost."""

    arg_constraints: ClassVar = {}
    support = constraints.nonnegative_integer

    def __init__(self, terms: Terms, data: ScoreData) -> None:
        self.terms, self.data = terms, data
        super().__init__(torch.Size((len(data),)), validate_args=False)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return dist.Categorical(probabilities(self.terms, self.data).detach()).sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        standard = edges(self.terms, self.data)
        if "transition" not in self.terms:
            return _bins.log_bin_probabilities(standard).gather(0, value[None])[0]
        bins = _bins.bin_probabilities(standard)
        chance = _bins.answer_probability(bins, self.terms["transition"], self.data.habit, value)
        return chance.clamp_min(1e-12).log()
