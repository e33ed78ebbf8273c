"""Gibbs steps for the transition matrices, between a Hamiltonian sampler's moves of the other sites.

The matrices' prior is a mixture, whose modes no trajectory crosses, and it forms a funnel with kappa. Given
the grades perceived, both can be drawn almost directly.
"""

import torch
from torch import Tensor

from bayesgait.engines._elbo import log_joint
from bayesgait.scores import _bins
from bayesgait.scores._coordinates import Coordinates
from bayesgait.scores._data import ScoreData
from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._guide_parts import Sites
from bayesgait.scores._likelihood import Answers, edges
from bayesgait.scores._model import ScoreModel, prior_on_device, with_fixed
from bayesgait.scores._transitions import TransitionPrior

_GIBBS, _PROBED = 2, 200
_SHARPEN = 0.25
"""About the posterior sd of log kappa, when the matrices move with it."""


def is_conjugate(model: ScoreModel, data: ScoreData, guide: ScoreGuide) -> bool:
    """Whether the model is the one that the Gibbs step assumes."""
    if not guide.transitions:
        return True
    if data.fixed.keys() & {"transition", "concentration"}:
        return False
    # The model is asked: new matrices and kappa must change its density by as much as the step expects.
    with torch.no_grad():
        one = {name: value[0] for name, value in guide.centre().items()}
        other = one | {"concentration": 2 * one["concentration"], "transition": one["transition"].roll(1, -1)}
        rows = data.rows(slice(_PROBED))
        terms = model.derive(with_fixed(one, data), data)
        surplus = []
        for sites in (one, other):
            kappa, matrices = sites["concentration"], sites["transition"]
            used = matrices if data.sided else (matrices + matrices.flip(-2, -1)) / 2
            assumed = Answers(terms | {"transition": used}, rows).log_prob(rows.answer).sum()  # type: ignore[arg-type]
            assumed += TransitionPrior(kappa, data.grades, model.settings.careless).log_prob(matrices).sum()
            assumed += prior_on_device(model, "concentration", data, sites).log_prob(kappa)
            surplus.append(log_joint(model, sites, rows) - assumed)
    return bool((surplus[0] - surplus[1]).abs() < 0.01 + 1e-5 * assumed.abs())


class HeldMatrices:
    """Coordinates for C chains, in which kappa and the matrices stay where the last Gibbs step left them.

    The first coordinate only sharpens them all together.
    """

    def __init__(self, model: ScoreModel, data: ScoreData, guide: ScoreGuide) -> None:
        self._model, self._data, self._guide = model, data, guide
        self._smooth = Coordinates(guide, fixed="concentration")
        self._held: Sites = {}
        self.size = 1 + self._smooth.size

    def start(self, chains: int) -> Tensor:
        """(C, size) points, about as spread as the guide's draws."""
        device = self._data.first.device
        points = torch.randn((chains, self.size), device=device)
        points[:, 0] = 0
        if self._guide.transitions:
            first = self._guide.draw(chains)
            self._held = {name: first[name].to(device) for name in ("concentration", "transition")}
        return points

    def __call__(self, points: Tensor) -> tuple[Sites, Tensor]:
        """The sites at the points, and what the change of coordinates adds to each log density."""
        sites, jacobian = self._smooth(points[:, 1:])
        if not self._held:
            return sites, jacobian
        sharpened, term = _sharpen(self._held, _SHARPEN * points[:, 0])
        return sites | sharpened, jacobian + term

    @torch.no_grad()
    def advance(self, points: Tensor) -> tuple[Sites, Tensor]:
        """Take the Gibbs step. Gives a draw of every site, and the points to go on from."""
        sites = self(points)[0]
        if self._held:
            self._held = _redraw_transitions(self._model, sites, self._data)
        return sites | self._held, torch.nn.functional.pad(points[:, 1:], (1, 0))


def _sharpen(held: Sites, shift: Tensor) -> tuple[Sites, Tensor]:
    """Raise the logs of kappa and of every diagonal's odds by the (C,) ``shift``; and the log Jacobians."""
    transition = held["transition"]
    diagonal = torch.eye(transition.shape[-1], device=shift.device)
    logs = (transition.log() + shift[:, None, None, None] * diagonal).log_softmax(-1)
    sites = {"concentration": held["concentration"] * shift.exp(), "transition": logs.exp()}
    return sites, shift + logs.sum((1, 2, 3))


def _redraw_transitions(model: ScoreModel, sites: Sites, data: ScoreData) -> Sites:
    """Draw the grades perceived; then kappa, with the matrices summed out; then the matrices."""
    bins = _bins.bin_probabilities(edges(model.derive(with_fixed(sites, data), data), data)).clamp_min(1e-12)
    kappa, transition = sites["concentration"], sites["transition"]

    def prior(kappa: Tensor) -> TransitionPrior:
        return TransitionPrior(kappa[:, None], data.grades, model.settings.careless)

    def log_posterior(kappa: Tensor, counts: Tensor) -> Tensor:
        own = prior_on_device(model, "concentration", data, sites).log_prob(kappa)
        return own + kappa.log() + prior(kappa).log_evidence(counts).sum(1)

    for _ in range(_GIBBS):
        counts = _perceived_counts(bins, transition, data)
        proposal = kappa * (torch.rand_like(kappa) * torch.randn_like(kappa)).exp()
        gain = log_posterior(proposal, counts) - log_posterior(kappa, counts)
        kappa = torch.where(torch.rand_like(kappa).log() < gain, proposal, kappa)
        transition = prior(kappa).given(counts).clamp_min(1e-12)
    return {"concentration": kappa, "transition": transition}


def _perceived_counts(bins: Tensor, transition: Tensor, data: ScoreData) -> Tensor:
    """(C, H, K, K) how often each entry of the matrices was used, in one draw. ``bins`` is (K, C, N)."""
    assert data.answer is not None
    grades = data.grades
    within = torch.arange(grades, device=bins.device)[:, None] * grades + data.answer
    if not data.sided:  # The matrix in use is an even mixture of this one and its mirror image.
        within, bins = torch.cat([within, grades**2 - 1 - within]), torch.cat([bins, bins])
    cells = data.habit * grades**2 + within
    entries = transition.flatten(1)
    running = (bins.transpose(0, 1) * _bins.pick(entries, cells.flatten()).unflatten(1, cells.shape)).cumsum(
        1
    )
    chosen = (running[:, :-1] < torch.rand_like(running[:, :1]) * running[:, -1:]).sum(1)
    used = cells.gather(0, chosen)
    return torch.zeros_like(entries).scatter_add_(1, used, torch.ones_like(running[:, 0])).view_as(transition)
