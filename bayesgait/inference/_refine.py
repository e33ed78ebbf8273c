"""Correcting a small fit's variational draws by short Markov chains that start from them.

Few labels hardly fix the size of the scores against the noise. A variational fit then takes that size too
small, and is too sure of it. Each sweep here is one Hamiltonian trajectory for the smooth sites and a Gibbs
step for the transition matrices. Both leave the exact posterior unchanged, and all chains move at once.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from bayesgait.inference._coordinates import DENSE_SCORES, Coordinates
from bayesgait.inference._elbo import log_joint
from bayesgait.inference._guide_parts import Sites
from bayesgait.inference._runtime import Runtime
from bayesgait.inference._score_guide import ScoreGuide
from bayesgait.models import _bins
from bayesgait.models._likelihood import edges
from bayesgait.models._score_data import ScoreData
from bayesgait.models._scores import ScoreModel
from bayesgait.models._transitions import TransitionPrior

STAGE = "Correcting the draws"
DRAWS = 500
_LABELS_AT_ONCE, _CHAINS = 25_000, (16, 50)
_WARM_UP, _LEAPS, _GIBBS = 20, 5, 2
_ACCEPTANCE, _LEAST_ACCEPTANCE = 0.75, 0.4
_MOST_ENTRIES = 20_000
_SHARPEN = 0.25
"""About the posterior sd of log kappa, when the matrices move with it."""


def can_refine(model: ScoreModel, data: ScoreData, guide: ScoreGuide, most_labels: int) -> bool:
    """Whether the table is small enough, and the model is the one that the Gibbs step assumes."""
    if (
        len(data) > most_labels
        or guide.graph.size > DENSE_SCORES
        or data.habits * data.grades**2 > _MOST_ENTRIES
    ):
        return False
    if type(model).forward is not ScoreModel.forward or type(model).derive is not ScoreModel.derive:
        return False
    medians = {name: guide.shared.median(name) for name in guide.shared.shapes}
    return (
        not guide.transitions or type(model._prior_on_device("transition", data, medians)) is TransitionPrior
    )


def refine(
    model: ScoreModel, data: ScoreData, guide: ScoreGuide, count: int, runtime: Runtime
) -> tuple[Sites, float]:
    """``count`` draws of every site, on the CPU and in no order; and the share of trajectories accepted.

    If the chains hardly move, the draws are the guide's.
    """
    chains = min(max(_LABELS_AT_ONCE // len(data), _CHAINS[0]), _CHAINS[1])
    coordinates = Coordinates(guide, fixed="concentration")
    points = torch.randn((chains, 1 + coordinates.size), device=runtime.device)
    held: Sites = {}
    if guide.transitions:
        first = guide.draw(chains)
        held = {name: first[name].to(runtime.device) for name in ("concentration", "transition")}

    def place(points: Tensor) -> tuple[Sites, Tensor]:
        sites, jacobian = coordinates(points[:, 1:])
        if not held:
            return sites, jacobian
        sharpened, term = _sharpen(held, _SHARPEN * points[:, 0])
        return sites | sharpened, jacobian + term

    def density(points: Tensor) -> tuple[Tensor, Tensor]:
        points = points.detach().requires_grad_()
        sites, jacobian = place(points)
        total = jacobian + torch.vmap(lambda one: log_joint(model, one, data))(sites)
        return total.detach(), torch.autograd.grad(total.sum(), points)[0]

    step, accepted = points.new_tensor(0.4), points.new_zeros(())
    sweeps, kept = _WARM_UP + math.ceil(count / chains), []
    for sweep in range(sweeps):
        points[:, 0] = 0  # This coordinate sharpens the matrices, from wherever the Gibbs step left them.
        points, acceptance = _leap(density, points, step)
        sites = place(points)[0]
        if held:
            held = _redraw_transitions(model, sites, data)
        if sweep < _WARM_UP:
            step = step * ((acceptance.mean() - _ACCEPTANCE) / (1 + sweep / 5)).exp()
        else:
            kept.append(sites | held)
            accepted = accepted + acceptance.mean()
        runtime.progress(STAGE, sweep + 1, sweeps)
    if (share := float(accepted) / len(kept)) < _LEAST_ACCEPTANCE:
        return guide.draw(count), share
    # Shuffled, because every nth draw might otherwise come from one chain.
    order = torch.randperm(len(kept) * chains, device="cpu")[:count]
    return {name: torch.cat([sites[name] for sites in kept]).cpu()[order] for name in kept[0]}, share


def _sharpen(held: Sites, shift: Tensor) -> tuple[Sites, Tensor]:
    """Raise the logs of kappa and of every diagonal's odds by the (C,) ``shift``; and the log Jacobians."""
    transition = held["transition"]
    diagonal = torch.eye(transition.shape[-1], device=shift.device)
    logs = (transition.log() + shift[:, None, None, None] * diagonal).log_softmax(-1)
    sites = {"concentration": held["concentration"] * shift.exp(), "transition": logs.exp()}
    return sites, shift + logs.sum((1, 2, 3))


def _leap(
    density: Callable[[Tensor], tuple[Tensor, Tensor]], points: Tensor, step: Tensor
) -> tuple[Tensor, Tensor]:
    """One trajectory for each chain, and its chance of being accepted.

    Each has a step size of its own, so that a chain in a narrow place gets out of it.
    """
    step = step * (0.4 + 0.9 * torch.rand_like(points[:, :1]))
    momentum = torch.randn_like(points)
    value, gradient = density(points)
    before, moved = value - 0.5 * momentum.square().sum(1), points
    for _ in range(_LEAPS):
        momentum = momentum + 0.5 * step * gradient
        moved = moved + step * momentum
        value, gradient = density(moved)
        momentum = momentum + 0.5 * step * gradient
    gain = value - 0.5 * momentum.square().sum(1) - before
    acceptance = torch.where(gain.isfinite(), gain.clamp_max(0).exp(), 0)
    return torch.where((torch.rand_like(gain) < acceptance)[:, None], moved, points), acceptance


@torch.no_grad()
def _redraw_transitions(model: ScoreModel, sites: Sites, data: ScoreData) -> Sites:
    """Draw the grades perceived; then kappa, with the matrices summed out; then the matrices."""
    bins = _bins.bin_probabilities(edges(model.derive(sites, data), data)).clamp_min(1e-12)
    kappa, transition = sites["concentration"], sites["transition"]

    def prior(kappa: Tensor) -> TransitionPrior:
        return TransitionPrior(kappa[:, None], data.grades, model._settings.careless)

    def log_posterior(kappa: Tensor, counts: Tensor) -> Tensor:
        own = model._prior_on_device("concentration", data, sites).log_prob(kappa)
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
