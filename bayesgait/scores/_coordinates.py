"""Coordinates for the score model in which SVI has made the posterior roughly standard normal.

They only make a sampler's trajectories short. The density is the model's own, however wrong the guide is.
"""

import torch
from torch import Tensor

from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._guide_parts import Sites, split

_CARRIERS = {"log_acuity": ("score", "score_scale", "taste"), "log_width": ("gap", "location")}


class Coordinates:
    """A smooth map from (C, size) points onto every site but the transition matrices.

    A shared site named as ``fixed`` stays at its median. The guide is frozen from here on.
    """

    def __init__(self, guide: ScoreGuide, fixed: str = "") -> None:
        self._guide = guide.requires_grad_(False)
        guide.finish()
        moving = 1 - guide.shared.averager(fixed, 1)
        self._shared_root = (guide.shared.root() * moving * moving.T).T
        self._sd = guide.gaussian().diagonal[:, 0].rsqrt()
        self._sizes = [len(moving), len(guide.effects.loc) if guide.effects else 0, len(self._sd)]
        centre = self._place(self._sd.new_zeros((1, sum(self._sizes))))[0]
        self._trades = [_Trade(guide, effect, centre) for effect in _CARRIERS if effect in centre]
        self.size = sum(self._sizes) + len(self._trades)

    @property
    def linear(self) -> slice:
        """The coordinates of the scores and tastes."""
        return slice(sum(self._sizes[:2]), sum(self._sizes))

    def start(self, chains: int) -> Tensor:
        """(C, size) points, spread as the guide's draws are."""
        points = torch.randn((chains, self.size), device=self._sd.device)
        points[:, self.linear] = self._guide.gaussian().sample(chains)[0].T / self._sd
        return points

    def __call__(self, points: Tensor) -> tuple[Sites, Tensor]:
        """The sites, and what the change of coordinates adds to each (C,) log density, but for a constant."""
        own, shifts = points.split_with_sizes([sum(self._sizes), len(self._trades)], 1)
        sites, extra = self._place(own)
        for trade, shift in zip(self._trades, shifts.unbind(1), strict=True):
            moved, term = trade(sites, shift)
            sites, extra = sites | moved, extra + term
        return sites, extra

    def reaching(self, points: Tensor, sites: Sites, wanted: Sites) -> Tensor:
        """The points at which these ``sites`` become the ``wanted`` scores, tastes or offsets instead.

        Given the other sites, each of those is linear in a coordinate of its own.
        """
        shapes = self._guide.effects.shapes if self._guide.effects else {}
        places = torch.arange(sum(self._sizes), device=points.device).split(self._sizes)
        own = split(places[1], shapes) if shapes else {}
        own |= dict(zip(("score", "taste"), places[2].tensor_split([self._guide.design.scores]), strict=True))
        at = torch.cat([own[name].flatten() for name in wanted])
        stepped = self(points.index_add(1, at, torch.ones_like(points[:, : len(at)])))[0]
        moves = [((wanted[name] - sites[name]) / (stepped[name] - sites[name])).flatten(1) for name in wanted]
        return points.index_add(1, at, torch.cat(moves, 1).nan_to_num(0, 0, 0))

    def _place(self, points: Tensor) -> tuple[Sites, Tensor]:
        guide = self._guide
        shared, effects, linear = points.split_with_sizes(self._sizes, -1)
        live = shared @ self._shared_root
        sites, jacobian = guide.shared.place(guide.shared.loc + live)
        if guide.effects:
            values, term = guide.effects.place(effects, guide.shared.loc, live)
            sites, jacobian = sites | split(values, guide.effects.shapes), jacobian + term
        placed, term, _ = guide.linear.place(linear * self._sd, guide.shared.loc, live, sites)
        return sites | placed, jacobian + term


class _Trade:
    """One more coordinate, for a direction that only the priors limit.

    Scores trade exactly against the common acuity, and boundaries against the common width. This coordinate
    makes that trade, while a Gaussian of our own holds the common value that the other coordinates give. The
    sites' distribution stays as it is, and no label makes the direction stiff.
    """

    def __init__(self, guide: ScoreGuide, effect: str, centre: Sites) -> None:
        assert guide.effects is not None
        self._effect = effect
        self._carriers = [name for name in _CARRIERS[effect] if name in centre]
        if effect == "log_width" and "gap_scale" in centre:
            self._carriers[0] = "gap_scale"
        self._count = sum(centre[name].numel() for name in self._carriers)
        spread = centre[f"{effect.removeprefix('log_')}_spread"][0]
        precision = (spread * split(guide.effects.log_sd.exp(), guide.effects.shapes)[effect]) ** -2
        self._weights = precision / precision.sum().sqrt()
        self._centre = centre[effect][0] @ self._weights
        pinned = sum(centre[name].numel() for name in self._carriers if name not in ("score", "taste"))
        self._sd = (len(precision) / spread**2 + 2 * pinned).rsqrt()

    def __call__(self, sites: Sites, coordinate: Tensor) -> tuple[Sites, Tensor]:
        shift, distance = self._sd * coordinate, sites[self._effect] @ self._weights - self._centre
        factor = shift.exp()
        moved = {
            name: sites[name] * factor.view(-1, *[1] * (sites[name].dim() - 1)) for name in self._carriers
        }
        moved[self._effect] = sites[self._effect] - shift[:, None]
        return moved, self._count * shift - 0.5 * distance * distance
