"""The score model's posterior as a sampler sees it: a density over coordinates, and Gibbs steps."""

import torch
from torch import Tensor

from bayesgait.engines._elbo import log_joint
from bayesgait.engines.replay._replayed import Replayed
from bayesgait.scores._coordinates import Coordinates
from bayesgait.scores._data import ScoreData
from bayesgait.scores._gibbs import Gibbs
from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._guide_parts import Sites
from bayesgait.scores._model import ScoreModel

_BESIDE_GIBBS = 0.5
_SHARPEN = 0.25
"""About the posterior sd of log kappa, when the matrices move with it."""


class ScoreTarget:
    """A :class:`Target` for any number of chains."""

    def __init__(self, model: ScoreModel, data: ScoreData, guide: ScoreGuide) -> None:
        self._model, self._data = model, data
        self.gibbs = Gibbs(model, data, guide.centre())
        self._smooth = Coordinates(guide, fixed="concentration" if self.gibbs.moves_matrices else "")
        self._matrices: _Matrices = _Matrices()
        if guide.transitions:
            self._matrices = _HeldMatrices(guide) if self.gibbs.moves_matrices else _FreeMatrices(guide)
        self.held: tuple[Tensor, ...] = ()
        self._replayed: dict[int, Replayed] = {}

    def start(self, chains: int, copies: int = 1) -> Tensor:
        points = self._smooth.start(chains // copies)
        rest, held = self._matrices.start(points)
        points, self.held = (
            torch.cat([points, rest], 1),
            tuple(value.repeat_interleave(copies, 0) for value in held),
        )
        return points.repeat_interleave(copies, 0)

    def pace(self) -> Tensor:
        pace = torch.ones(self._smooth.size + self._matrices.size, device=self._data.first.device)
        pace[self._smooth.linear] = _BESIDE_GIBBS if self.gibbs.moves_scores else 1
        return pace

    def density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        replayed = self._replayed.setdefault(len(points), Replayed(self._density))
        value, gradient = replayed(points.detach().requires_grad_(), *self.held)
        return value.clone(), gradient.clone()

    def _density(self, points: Tensor, *held: Tensor) -> tuple[Tensor, Tensor]:
        sites, jacobian = self._sites(points, held)
        total = jacobian + torch.vmap(lambda one: log_joint(self._model, one, self._data))(sites)
        return total.detach(), torch.autograd.grad(total.sum(), points)[0]

    def _sites(self, points: Tensor, held: tuple[Tensor, ...]) -> tuple[Sites, Tensor]:
        """The sites at the points, and what the change of coordinates adds to each log density."""
        smooth, rest = points.tensor_split([self._smooth.size], 1)
        (sites, jacobian), (matrices, term) = self._smooth(smooth), self._matrices(rest, held)
        return sites | matrices, jacobian + term

    @torch.no_grad()
    def advance(self, points: Tensor) -> tuple[Sites, Tensor]:
        sites = self._sites(points, self.held)[0]
        moved = self.gibbs(sites)
        smooth, rest = points.tensor_split([self._smooth.size], 1)
        if self.gibbs.moves_matrices:
            self.held, rest = (moved["concentration"], moved["transition"]), 0 * rest
        if linear := {name: moved[name] for name in moved if name not in ("concentration", "transition")}:
            smooth = self._smooth.reaching(smooth, sites, linear)
        return sites | moved, torch.cat([smooth, rest], 1)


class _Matrices:
    """Coordinates for the transition matrices; these are for a model that has none."""

    size = 0

    def start(self, points: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        return points[:, :0], ()

    def __call__(self, points: Tensor, held: tuple[Tensor, ...]) -> tuple[Sites, Tensor | float]:
        return {}, 0.0


class _HeldMatrices(_Matrices):
    """Kappa and the matrices stay where the last Gibbs step left them. One coordinate sharpens them all."""

    def __init__(self, guide: ScoreGuide) -> None:
        self._guide, self.size = guide, 1

    def start(self, points: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        first = self._guide.draw(len(points), mirrored=False)
        return 0 * points[:, :1], tuple(
            first[name].to(points.device) for name in ("concentration", "transition")
        )

    def __call__(self, points: Tensor, held: tuple[Tensor, ...]) -> tuple[Sites, Tensor]:
        """Raise the logs of kappa and of every diagonal's odds."""
        shift, (kappa, transition) = _SHARPEN * points[:, 0], held
        diagonal = torch.eye(transition.shape[-1], device=shift.device)
        logs = torch.addcmul(transition.log(), shift[:, None, None, None], diagonal)
        logs = logs - logs.exp().sum(-1, True).log()
        return {"concentration": kappa * shift.exp(), "transition": logs.exp()}, shift + logs.sum((1, 2, 3))


class _FreeMatrices(_Matrices):
    """Each row gets a free total, with a Gaussian density, which makes its logarithms nearly independent."""

    def __init__(self, guide: ScoreGuide) -> None:
        assert guide.transitions is not None
        self._total_sd = (-0.5 * guide.transitions.log_total.T).exp()
        logs = guide.draw(200)["transition"].to(self._total_sd.device).log()
        logs = logs + (self._total_sd * torch.randn_like(logs[..., 0]))[..., None]
        self._scale, self._centre = torch.std_mean(logs, 0)
        self.size = self._centre.numel()

    def start(self, points: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        return 0.7 * torch.randn((len(points), self._centre.numel()), device=points.device), ()

    def __call__(self, points: Tensor, held: tuple[Tensor, ...]) -> tuple[Sites, Tensor]:
        free = torch.addcmul(self._centre, self._scale, points.unflatten(1, self._centre.shape))
        totals = free.logsumexp(-1)
        logs = free - totals[..., None]
        return {"transition": logs.exp()}, logs.sum((1, 2, 3)) - 0.5 * (totals / self._total_sd).square().sum(
            (1, 2)
        )
