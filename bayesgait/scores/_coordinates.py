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
        self.size = sum(self._sizes)
        centre = self._place(self._sd.new_zeros((1, self.size)))[0]
        self._common = {name: centre[name].mean() for name in _CARRIERS if name in centre}
        self._carriers = {
            effect: [name for name in names if name in centre] for effect, names in _CARRIERS.items()
        }
        if "gap_scale" in centre:
            self._carriers["log_width"][0] = "gap_scale"

    def start(self, chains: int) -> Tensor:
        """(C, size) points, spread as the guide's draws are."""
        white = torch.randn((chains, sum(self._sizes[:2])), device=self._sd.device)
        return torch.cat([white, self._guide.gaussian().sample(chains)[0].T / self._sd], 1)

    def __call__(self, points: Tensor) -> tuple[Sites, Tensor]:
        """The sites, and the (C,) log Jacobians but for a constant."""
        sites, jacobian = self._place(points)
        # Scores trade exactly against the common acuity, and boundaries against the common width.
        for effect, centre in self._common.items():
            shift = centre - sites[effect].mean(-1)
            for name in self._carriers[effect]:
                sites[name] = sites[name] * shift.exp().view(-1, *[1] * (sites[name].dim() - 1))
            jacobian = jacobian + sum(sites[name][0].numel() for name in self._carriers[effect]) * shift
        return sites, jacobian

    def reaching(self, points: Tensor, sites: Sites, wanted: Sites) -> Tensor:
        """The points at which these ``sites`` become the ``wanted`` scores, tastes or offsets instead.

        Given the other sites, each of those is linear in a coordinate of its own.
        """
        shapes = self._guide.effects.shapes if self._guide.effects else {}
        places = torch.arange(self.size, device=points.device).split(self._sizes)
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
        placed, term = guide.linear.place(linear * self._sd, guide.shared.loc, live, sites)
        return sites | placed, jacobian + term
