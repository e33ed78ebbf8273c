"""The guide's distribution over scores and tastes: one Gaussian, with the precision that the labels give.

A guide that made them independent would lose the very uncertainty that tastes are there to show.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from bayesgait.engines._gaussians import LOG_ROOT_TWO_PI
from bayesgait.scores._bins import pick
from bayesgait.scores._data import ScoreData
from bayesgait.scores._design import Design
from bayesgait.scores._guide_parts import Shared, Sites
from bayesgait.scores._tastes import taste_sd, taste_sizes


class Linear(nn.Module):
    """Places a deviation from that Gaussian, which the guide draws, about means that follow the other sites.

    Scores stretch with the scale and the boundaries. A taste shrinks and widens with its prior sd as its own
    conditional posterior would, so that the sd can be learned without waiting for every taste to follow.
    """

    information: Tensor
    prior_sd: Tensor

    def __init__(self, data: ScoreData, design: Design, shared: Shared, start: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._cells, self._scores = data.cells, design.scores
        self.score = nn.Parameter(start["score"].clone())
        # The log of one factor on all of an attribute's means, beyond the common scale's.
        self.stretch = nn.Parameter(-shared.loc.detach() @ shared.scaling)
        self.follow = nn.Parameter(self.score.new_zeros((2, *shared.scaling.shape)))
        leaders = (
            shared.averager("score_scale", data.attributes) + shared.averager("gap", data.attributes) > 0
        ) * 1.0
        self._leaders = leaders * (6 / leaders.sum(0)).clamp_max(1)  # Adam moves each as far, however many.
        self._scaling = torch.stack([shared.scaling, 0 * shared.scaling])
        # Each taste as it would be without a prior; what its labels tell; and the sd assumed for it.
        self.unshrunk = nn.Parameter(self.score.new_zeros(design.cells))
        self.register_buffer("information", self.score.new_zeros(design.cells))
        self.register_buffer("prior_sd", self.score.new_ones(design.cells))

    def size(self, centre: Tensor) -> Tensor:
        """(R,) the factor on the means, given the shared sites' coordinates."""
        return (self.stretch + centre @ self._scaling[0]).exp()

    def sd_of_tastes(self, sites: Sites) -> Tensor:
        assert self._cells is not None
        return taste_sd(taste_sizes(sites), self._cells.habit, self._cells.attribute)

    def _factors(self, centre: Tensor, distance: Tensor, *, held: bool) -> tuple[Tensor, Tensor]:
        """(..., R) logs of the factors on the means and on the scores' deviations."""
        follow, stretch = (value.detach() if held else value for value in (self.follow, self.stretch))
        of_mean, of_deviation = (
            distance[..., None, None, :] @ torch.addcmul(self._scaling, self._leaders, follow)
        ).unbind(-3)
        return (of_mean + (stretch + (centre.detach() if held else centre) @ self._scaling[0]))[
            ..., 0, :
        ], of_deviation[..., 0, :]

    def _shrinkage(self, sites: Sites) -> tuple[Tensor, Tensor]:
        """(..., C) the factors on the tastes' means and deviations."""
        variance = self.sd_of_tastes(sites).square()
        left = variance / (variance * self.information + 1)
        return left * self.information, (left * (self.information + self.prior_sd**-2)).sqrt()

    def _by_cell(self, values: Tensor) -> Tensor:
        assert self._cells is not None
        return values if values.shape[-1] == 1 else pick(values, self._cells.attribute)

    def place(self, deviation: Tensor, centre: Tensor, live: Tensor, sites: Sites) -> tuple[Sites, Tensor]:
        """The sites for (..., X) deviations, and each draw's log Jacobian. ``live`` is as for ``Effects``."""
        of_mean, of_deviation = self._factors(centre, live, held=False)
        own, size = deviation[..., : self._scores].unflatten(-1, self.score.shape), of_mean.exp()
        found = {
            "score": torch.addcmul(size[..., None, :] * self.score, of_deviation.exp()[..., None, :], own)
        }
        jacobian = len(self.score) * of_deviation.sum(-1)
        if self._cells:
            kept, widened = self._shrinkage(sites)
            mean = self._by_cell(size) * self.unshrunk * kept
            found["taste"] = torch.addcmul(mean, widened, deviation[..., self._scores :])
            jacobian = jacobian + widened.log().sum(-1)
        return found, jacobian

    def log_density(
        self, deviation: Tensor, force: Tensor, centre: Tensor, held: Tensor, sites: Sites
    ) -> Tensor:
        """Of one draw, under the detached parameters, but for the precision's determinant.

        ``force`` is the precision times ``deviation``, which gives the quadratic form's value and gradient.
        """
        of_mean, of_deviation = self._factors(centre, held, held=True)
        size = of_mean.exp()
        inferred = ((sites["score"] - size * self.score.detach()) / of_deviation.exp()).flatten()
        total = force[: self._scores] @ inferred + len(self.score) * of_deviation.sum()
        if self._cells:
            kept, widened = self._shrinkage(sites)
            inferred = (sites["taste"] - self._by_cell(size) * self.unshrunk.detach() * kept) / widened
            total = total + force[self._scores :] @ inferred + widened.log().sum()
        return 0.5 * force @ deviation - len(force) * LOG_ROOT_TWO_PI - total
