"""The default guide of the score model: a Gaussian in its :class:`Coordinates`.

The linear blocks are one Gaussian with the precision that the labels give, so scores keep the comparison
graph's covariance, and subjects and tastes trade against them. The other coordinates are independent, but
through the coordinates every block follows its sd and the unit. Draws come in mirrored pairs, and the
guide's own density is taken with its parameters held (Roeder et al. 2017). That removes most of the
gradient's noise, which is why a hundred steps are often enough.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from bayesgait.scores.inference._coordinates import Coordinates
from bayesgait.scores.inference._density import Density
from bayesgait.scores.model._blocks import Sites
from bayesgait.scores.model._data import ScoreData
from bayesgait.scores.model._likelihood import slopes
from bayesgait.scores.model._model import ScoreModel, table_terms, with_fixed

_PAIRS, _COLUMNS, _DRAWN = 2, 6, 25
_NEWTON_STEP = 0.7


class ScoreGuide(nn.Module):
    """``start`` holds a first value for any of the sites. Call :meth:`refresh` every few steps."""

    steps: Tensor
    deviations: Tensor
    products: Tensor

    def __init__(self, model: ScoreModel, data: ScoreData, start: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.data, self.coordinates = data, Coordinates(model, data, start)
        self.density = Density(model, self.coordinates)
        centre = self.stepped(model, self.coordinates.centre, _NEWTON_STEP)
        self.coordinates.adapt(centre)
        self.coordinates.centre_on(centre)
        sds, steps = self.coordinates.scales(centre)
        # Adam moves every parameter equally fast, so they are in units that the sites suit.
        self.register_buffer("steps", steps)
        self.loc = nn.Parameter(self.coordinates.locate(centre)[0] / steps)
        self.log_sd = nn.Parameter(sds.log())
        self.register_buffer("deviations", sds.new_zeros((_COLUMNS, self.coordinates.design.size)))
        self.register_buffer("products", sds.new_zeros((_COLUMNS, _COLUMNS)))
        self.refresh()

    @torch.no_grad()
    def stepped(self, model: ScoreModel, sites: Sites, length: float) -> Sites:
        """After a Newton step of the linear blocks, which shares the scores among their parts."""
        design = (gaussian := self.coordinates.gaussian(sites)).design
        terms = table_terms(model, sites, self.data)
        pull = torch.cat(list(map(slopes, terms, self.data.tables)), 1).clamp(-3, 3)
        unknowns = design.stack(sites)[0]
        force = length * design.totals(pull.T.contiguous()) - gaussian.prior_times(unknowns)
        return with_fixed(sites | design.unstack(unknowns + gaussian.solve(force), sites), self.data)

    def point(self) -> Tensor:
        """(1, size) the mean."""
        return (self.loc.detach() * self.steps)[None]

    @torch.no_grad()
    def centre(self) -> Sites:
        """Every site at the middle of the guide, as one draw."""
        return self.coordinates(self.point())[0]

    @torch.no_grad()
    def refresh(self) -> None:
        """Take the labels' information at the mean, and solve for a round's draws of the linear blocks."""
        deviations, products = self._deviations(_COLUMNS)
        self.deviations.copy_(deviations)
        self.products.copy_(products)

    def _deviations(self, count: int) -> tuple[Tensor, Tensor]:
        """(n, X) in the coordinates, and their (n, n) products under the precision."""
        coordinates, centre = self.coordinates, self.centre()
        draws, forces = coordinates.gaussian(centre).sample(count)
        copies = {name: value.expand(count + 1, *value.shape[1:]) for name, value in centre.items()}
        # The coordinates are affine in the blocks, so a last column of zeros gives their origin.
        moved = coordinates.locate(
            copies | coordinates.design.unstack(nn.functional.pad(draws, (0, 1)), copies)
        )
        return (moved[:-1] - moved[-1])[:, coordinates.linear], draws.T @ forces

    def _offsets(self, noise: Tensor, deviations: Tensor) -> Tensor:
        offsets = noise * self.log_sd.detach().exp()
        offsets[:, self.coordinates.linear] = deviations
        return offsets

    @torch.no_grad()
    def negative_elbo(self, batch: ScoreData | None = None) -> Tensor:
        """One estimate, but for a constant. It sets the parameters' gradients itself, the model's too."""
        noise = torch.randn((_PAIRS, len(self.loc)), device=self.loc.device)
        noise[:, self.coordinates.linear] = 0
        # Any mixture of unit length is an exact draw too, so a round needs only a few solves.
        mixture = nn.functional.normalize(torch.randn_like(self.products[:_PAIRS]), dim=1)
        offsets = self._offsets(noise, mixture @ self.deviations)
        value, gradient, *own = self.density(self.point() + torch.cat([offsets, -offsets]), batch)
        slope = (gradient[:_PAIRS] - gradient[_PAIRS:]) / 2
        self.loc.grad = -gradient.mean(0) * self.steps
        self.log_sd.grad = -(noise * torch.addcmul(noise, slope, self.log_sd.exp())).mean(0)
        for parameter, total in zip(self.density.parameters, own, strict=True):
            parameter.grad = -total / len(value)
        squares = noise.square().sum() + ((mixture @ self.products) * mixture).sum()
        return -(value.mean() + 0.5 * squares / _PAIRS + self.log_sd.sum())

    @torch.no_grad()
    def points(self, count: int) -> Tensor:
        """(count, size) independent draws."""
        noise = torch.randn((count, len(self.loc)), device=self.loc.device)
        return self.point() + self._offsets(noise, self._deviations(count)[0])

    @torch.no_grad()
    def draw(self, count: int) -> Sites:
        """``count`` draws of every site, on the CPU."""
        parts = []
        for done in range(0, count, 2 * _DRAWN):
            points = self.points(min(_DRAWN, (count - done + 1) // 2))
            mirrored = torch.stack([points, 2 * self.point() - points], 1).flatten(0, 1)
            parts.append({name: value.cpu() for name, value in self.coordinates(mirrored)[0].items()})
        return {name: torch.cat([part[name] for part in parts])[:count] for name in parts[0]}

    @torch.no_grad()
    def others(self) -> Sites:
        """One draw of every site but the scores, with the linear blocks at their means."""
        offsets = self._offsets(torch.randn_like(self.point()), 0 * self.deviations[:1])
        sites = self.coordinates(self.point() + offsets)[0]
        return {name: value[0] for name, value in sites.items() if name != self.data.own.name}
