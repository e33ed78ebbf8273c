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
        """(..., R) the factor on the means, and the log of that on the scores' deviations."""
        follow, stretch = (value.detach() if held else value for value in (self.follow, self.stretch))
        logs = distance[..., None, None, :] @ torch.addcmul(self._scaling, self._leaders, follow)
        of_mean, of_deviation = logs.squeeze(-2).unbind(-2)
        usual = stretch + (centre.detach() if held else centre) @ self._scaling[0]
        return (of_mean + usual).exp(), of_deviation

    def _pull(self, size: Tensor, unshrunk: Tensor) -> tuple[Tensor, Tensor]:
        """(..., C) each taste's mean, before it is widened twice; and its precision under the assumed sd."""
        assert self._cells is not None
        precision = self.information + self.prior_sd**-2
        size = size if size.shape[-1] == 1 else pick(size, self._cells.attribute)
        return size * (unshrunk * (self.information / precision)), precision

    def place(
        self, deviation: Tensor, centre: Tensor, live: Tensor, sites: Sites
    ) -> tuple[Sites, Tensor, tuple[Tensor, ...]]:
        """The sites for (..., X) deviations, and each draw's log Jacobian. ``live`` is as for ``Effects``.

        With tastes, it also gives the (..., C) factor on their deviations, and their pull.
        """
        size, of_deviation = self._factors(centre, live, held=False)
        own = deviation[..., : self._scores].unflatten(-1, self.score.shape)
        score = torch.addcmul(size[..., None, :] * self.score, of_deviation.exp()[..., None, :], own)
        jacobian = len(self.score) * of_deviation.sum(-1)
        if not self._cells:
            return {"score": score}, jacobian, ()
        pull, precision = self._pull(size, self.unshrunk)
        widened = (precision / (self.information + self.sd_of_tastes(sites) ** -2)).sqrt()
        taste = widened * torch.addcmul(deviation[..., self._scores :], widened, pull)
        return {"score": score, "taste": taste}, jacobian + widened.log().sum(-1), (widened, pull)

    def forward(
        self, deviation: Tensor, force: Tensor, centre: Tensor, live: Tensor, held: Tensor, sites: Sites
    ) -> tuple[Sites, Tensor]:
        """One draw, and its log density under the detached parameters, but for the precision's determinant.

        ``force`` is the precision times ``deviation``, which gives the quadratic form's value and gradient.
        """
        placed, _, tastes = self.place(deviation, centre, live, sites)
        size, of_deviation = self._factors(centre, held, held=True)
        inferred = ((placed["score"] - size * self.score.detach()) / of_deviation.exp()).flatten()
        total = force[: self._scores] @ inferred + len(self.score) * of_deviation.sum()
        if tastes:
            # The two pulls are equal in value, so no gradient reaches the factor on their difference.
            widened, surplus = tastes[0], tastes[1] - self._pull(size, self.unshrunk.detach())[0]
            inferred = torch.addcmul(deviation[self._scores :], widened.detach(), surplus)
            total = total + force[self._scores :] @ inferred + widened.log().sum()
        return placed, 0.5 * (force @ deviation) - total - len(force) * LOG_ROOT_TWO_PI
