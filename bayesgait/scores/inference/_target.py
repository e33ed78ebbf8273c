"""The score model's posterior as a sampler sees it: a density over coordinates, and Gibbs steps."""

import torch
from torch import Tensor

from bayesgait.engines._chains import Metric
from bayesgait.scores.inference._gibbs import Gibbs
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.model._blocks import Sites
from bayesgait.scores.model._model import ScoreModel

_DISPERSED, _GUIDE_SDS = 0.3, 2.0
"""The sd by which chains start apart in the logs of the blocks' sds, beyond what the guide allows.

It is at most so many of the guide's own sds. Where thousands of values fix an sd, a chain far from it feels a
force that the warm-up would take for curvature, and its metric would then keep the chain from moving.
"""
_PROBES, _STEEPEST = 12, 3.0


class ScoreTarget:
    """A :class:`Target` for any number of chains. It takes the guide's coordinates over."""

    def __init__(self, model: ScoreModel, guide: ScoreGuide, chains: int) -> None:
        self._coordinates, self._density, data = guide.coordinates, guide.density, guide.data
        centre, points = guide.centre(), self._draws(guide, chains)
        self.shapes = {name: centre[name].shape[1:] for name in sorted(centre)}
        with torch.no_grad():
            sites = self._coordinates(points)[0]
        self._suit_coordinates(guide, centre, sites)
        self.gibbs = Gibbs(model, data, self._coordinates.design, centre)
        # SVI errs the same way in every chain: it takes the sds too small, and is too sure of them. Chains
        # that all began there would share that bias, and no diagnostic could see it.
        self.start = self._coordinates.locate(sites)
        spreads = self._coordinates.positions([site.name for site in data.shared if site.in_unit])
        apart = (_GUIDE_SDS * guide.log_sd.detach()[spreads].exp()).clamp_max(_DISPERSED)
        self.start[:, spreads] += apart * torch.randn_like(self.start[:, spreads])
        scale = self._coordinates.scales(centre)[0]
        scale[self._coordinates.shared] = guide.log_sd.detach().exp()[self._coordinates.shared]
        warps = self._warps(model, guide, centre, scale)
        together = len(scale) + torch.arange(len(warps), device=scale.device)
        self.metric = Metric.of(
            scale,
            torch.cat([warps, self._coordinates.valleys(centre)]),
            self._coordinates.linked() + [together[None]] * (len(warps) > 1),
            self._coordinates.paces(centre),
        )

    def _draws(self, guide: ScoreGuide, count: int) -> Tensor:
        """Each is the likelier of a draw and its mirror image in the linear blocks.

        Where labels bound a score on one side only, a Gaussian reaches far past that bound. A chain that
        began there would take the annotators for reversed, and stay upside down.
        """
        points = guide.points(count)
        mirrored = points - 2 * _only(points - guide.point(), self._coordinates.linear)
        return torch.where((self.density(mirrored)[0] > self.density(points)[0])[:, None], mirrored, points)

    @torch.no_grad()
    def _suit_coordinates(self, guide: ScoreGuide, centre: Sites, sites: Sites) -> None:
        """Measure the density's slope and curvature about the guide's centre, at mirrored draws."""
        coordinates, offsets = self._coordinates, guide.points(_PROBES) - guide.point()
        probes = coordinates(guide.point() + _only(offsets, coordinates.linear))[0]
        coordinates.adapt(sites)
        point = coordinates.locate(centre)
        linear = _only(coordinates.locate(probes) - point, coordinates.linear)
        habits = _only(guide.log_sd.exp().copysign(offsets), coordinates.habits)
        high, low = (
            torch.stack([self.density(point + way * habits + own)[1] for own in (linear, -linear)]).mean(0)
            for way in (1, -1)
        )
        curvature = ((low - high) / (2 * habits)).mean(0)
        # The slope is a Newton step, in sds. Where labels bound a score on one side only, a probe beyond that
        # bound finds a cliff, whose slope says nothing of where the centre is.
        coordinates.centre_on(centre, ((high + low) / 2).clamp(-_STEEPEST, _STEEPEST).mean(0), curvature)

    @torch.no_grad()
    def _warps(self, model: ScoreModel, guide: ScoreGuide, centre: Sites, scale: Tensor) -> Tensor:
        """(E, size) each gap of a rating scale can widen, if the scores about it move apart too."""
        names = [f"gap{table.suffix}" for table in guide.data.tables if table.observation.absolute]
        gaps = self._coordinates.positions([name for name in names if name in centre])
        points = self._coordinates.locate(centre).repeat(1 + len(gaps), 1)
        points[1:].scatter_add_(1, gaps[:, None], 2 * scale[gaps, None])
        points = self._coordinates.locate(guide.stepped(model, self._coordinates(points)[0], 1.0), points)
        return points[1:] - points[0]

    def located(self, sites: Sites) -> Tensor:
        """The points of these draws, but for the matrices, which pass from mode to mode by Gibbs steps."""
        return _only(self._coordinates.locate(sites), slice(self._coordinates.matrices.start))

    def density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient, *_ = self._density(points)
        return value, gradient

    @torch.no_grad()
    def advance(self, points: Tensor) -> tuple[Sites, Tensor]:
        sites = self._coordinates(points)[0]
        moved = self.gibbs(sites)
        return sites | moved, self._coordinates.locate(sites | moved, points) if moved else points


def _only(points: Tensor, part: slice) -> Tensor:
    kept = torch.zeros_like(points)
    kept[:, part] = points[:, part]
    return kept
