"""The generative model of graded comparisons and ratings."""

import math
from collections.abc import Mapping
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from bayesgait.core._labels import Labels
from bayesgait.core._settings import read_settings
from bayesgait.engines._gaussians import Gaussians
from bayesgait.scores import _bins
from bayesgait.scores._data import ScoreData, score_data
from bayesgait.scores._item_covariance import ScoreProcess
from bayesgait.scores._likelihood import Answers, Terms
from bayesgait.scores._transitions import TransitionPrior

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

    def _prior_on_device(self, site: str, data: ScoreData, above: Mapping[str, Tensor]) -> dist.Distribution:
        """A subclass may give its distributions plain numbers, which must land on the data's device."""
        if type(self).prior is ScoreModel.prior:
            return self.prior(site, data, above)
        with data.first.device:
            return self.prior(site, data, above)

    def forward(self, data: ScoreData) -> Tensor:
        sites: dict[str, Tensor] = {}
        shapes = self._shapes(data)

        def sample(site: str) -> None:
            prior = self._prior_on_device(site, data, sites)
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
            return pyro.sample("label", Answers(self.derive(sites, data), data), obs=data.answer)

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
        and ``offset`` (..., H); and ``transition`` (..., H, K, K) if there is one. Ambiguity has a
        geometric mean of 1.
        """
        score = sites["score"]
        terms = {"score": score}
        logs = sites.get("log_ambiguity")
        terms["ambiguity"] = torch.ones_like(score) if logs is None else (logs - logs.mean(-2, True)).exp()
        nothing = score.new_zeros((*score.shape[:-2], data.habits))
        terms["acuity"] = sites.get("log_acuity", nothing).exp()
        terms["width"] = sites.get("log_width", nothing).exp()
        terms["offset"] = sites.get("offset", nothing)
        steps = sites["gap"].cumsum(-1) if "gap" in sites else score.mT[..., :0]
        if data.second is None:
            steps = nn.functional.pad(steps, (1, 0))
            terms["boundaries"] = steps - steps.mean(-1, True) + sites["location"][..., None]
        else:
            terms["boundaries"] = _bins.symmetric_boundaries(steps, tie=data.tie)
        if (transition := sites.get("transition")) is not None:
            terms["transition"] = transition if data.sided else (transition + transition.flip(-2, -1)) / 2
        return terms


def _common_factors(sites: Mapping[str, Tensor], data: ScoreData) -> tuple[Tensor, Tensor]:
    """(..., 1) the typical gain and width: geometric means over annotators.

    An annotator's gain is their acuity times the slope of their answer on the grade perceived. Lapses lower
    that slope, and the labels determine the product better than either. Annotators count by their labels
    and fade with their gain, so someone who answers at random has no say, whichever term explains them.
    """
    one = torch.ones_like(sites["score"][..., 0, :1])
    workload = one * data.workload.to(one.device)
    log_gain, log_width = (sites.get(name, 0 * workload) for name in ("log_acuity", "log_width"))
    weights = workload * log_gain.sigmoid()
    if "transition" in sites:
        steps = torch.linspace(-1, 1, data.grades, device=one.device, dtype=one.dtype)
        slope = (
            sites["transition"].flatten(-2) @ steps.outer(steps).flatten() / steps.square().sum()
        ).abs() + 1e-3
        weights, log_gain = weights * slope.square(), log_gain + slope.log()
    weights = weights / weights.sum(-1, True)
    return (weights * log_gain).sum(-1, True).exp(), (weights * log_width).sum(-1, True).exp()


def in_common_unit(sites: Mapping[str, Tensor], data: ScoreData) -> dict[str, Tensor]:
    """The same point of the likelihood, with typical gain and width 1, which fixes the scores' unit.

    Scores trade exactly against acuity, and boundaries against width, so only this form is determined.
    """
    gain, stretch = _common_factors(sites, data)
    sites = {"log_acuity": 0 * gain * data.workload.to(gain.device), **sites}
    factors = {"score": gain[..., None], "score_scale": gain, "gap": stretch[..., None], "location": stretch}
    shifts = {"log_acuity": gain.log(), "log_width": stretch.log()}
    return {
        name: value * factors[name] if name in factors else value - shifts[name] if name in shifts else value
        for name, value in sites.items()
    }


def shared_sites(sites: Mapping[str, Any]) -> dict[str, Any]:
    """The sites that have no value per item or per annotator."""
    return {name: value for name, value in sites.items() if name not in ("score", "transition", *SPREADS)}
