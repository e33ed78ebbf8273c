"""Coordinates for the score model in which SVI has made the posterior roughly standard normal.

They only make a sampler's trajectories short. The density is the model's own, however wrong the guide is.
"""

import torch
from torch import Tensor

from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._guide_parts import Sites, split

DENSE_SCORES = 1500
"""Up to this many scores are decorrelated. More are only scaled."""
_CARRIERS = {"log_acuity": ("score", "score_scale"), "log_width": ("gap", "location")}


class Coordinates:
    """A smooth map from (C, size) points onto every site but the transition matrices.

    A shared site named as ``fixed`` stays at its median. The guide is frozen from here on.
    """

    def __init__(self, guide: ScoreGuide, fixed: str = "") -> None:
        self._guide = guide.requires_grad_(False)
        guide.finish()
        moving = 1 - guide.shared.averager(fixed, 1)
        self._shared_root = (guide.shared.root() * moving * moving.T).T
        self._mean, self._followers = guide.mean_scores(), guide.followers()
        gaussian, size = guide.gaussian(), guide.graph.size
        if size <= DENSE_SCORES:
            identity = torch.eye(size, device=moving.device, dtype=torch.float64)
            factor = torch.linalg.cholesky(gaussian.times(identity))
            self._score_root = torch.linalg.solve_triangular(factor, identity, upper=False).float()
        else:
            self._score_root = gaussian.sample(100)[0].std(1).float()
        self._sizes = [len(moving), len(guide.effects.loc) if guide.effects else 0, size]
        self.size = sum(self._sizes)
        centre = self._place(self._mean.new_zeros((1, self.size)))[0]
        self._common = {name: centre[name].mean() for name in _CARRIERS if name in centre}

    def __call__(self, points: Tensor) -> tuple[Sites, Tensor]:
        """The sites, and the (C,) log Jacobians but for a constant."""
        sites, jacobian = self._place(points)
        # Scores trade exactly against the common acuity, and boundaries against the common width.
        for effect, centre in self._common.items():
            shift = centre - sites[effect].mean(-1)
            for name in (name for name in _CARRIERS[effect] if name in sites):
                sites[name] = sites[name] * shift.exp().view(-1, *[1] * (sites[name].dim() - 1))
                jacobian = jacobian + sites[name].shape[1:].numel() * shift
        return sites, jacobian

    def _place(self, points: Tensor) -> tuple[Sites, Tensor]:
        guide, root = self._guide, self._score_root
        shared, effects, scores = points.split_with_sizes(self._sizes, -1)
        live = shared @ self._shared_root
        sites, jacobian = guide.shared.place(guide.shared.loc + live)
        if guide.effects:
            values, term = guide.effects.place(effects, guide.shared.loc, live)
            sites, jacobian = sites | split(values, guide.effects.shapes), jacobian + term
        deviation = (scores @ root if root.dim() == 2 else scores * root).unflatten(1, self._mean.shape)
        of_mean, of_deviation = (live @ self._followers)[..., None, :]
        sites["score"] = torch.addcmul(of_mean.exp() * self._mean, of_deviation.exp(), deviation)
        return sites, jacobian + len(self._mean) * of_deviation.sum((1, 2))
