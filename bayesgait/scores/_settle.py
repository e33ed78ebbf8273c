"""Taking the Monte Carlo noise out of a small fit's mean scores.

Random draws leave each mean a few hundredths of its sd astray. Where labels are few, neighbours in the
ranking can be closer than that (the middle of a chain of wins), and their order would be the seed's. Newton
steps on a quadrature of the ELBO, with typical annotators, give the means' pattern without that noise. Their
common size still comes from the draws.
"""

import math

import torch
from torch import Tensor

from bayesgait.scores._data import ScoreData
from bayesgait.scores._graph import Graph, GraphGaussian
from bayesgait.scores._likelihood import Terms, fisher_information, log_likelihood

_LABELS_PER_SCORE = 12
_MOST_LABELS = 5000
_STEPS = 30
_LARGEST_MOVE = 0.3
_SIZES = (0.25, 4.0)
_AVERAGED = ("score", "transition")


def settled_scores(terms: Terms, shared: dict[str, Tensor], data: ScoreData, graph: Graph) -> Tensor:
    """The (S, I, R) draws of the scores, moved to their noise-free means where that is a small move."""
    draws = terms["score"]
    if data.answer is None or len(data) > min(_MOST_LABELS, _LABELS_PER_SCORE * graph.size):
        return draws
    device = data.first.device
    point = {
        name: (value.double().mean(0) if name in _AVERAGED else value.double().median(0)[0]).to(device)
        for name, value in terms.items()
    }
    scale = shared["score_scale"].double().square().mean(0).sqrt().to(device)
    spread = shared["ambiguity_spread"].median().item() if "ambiguity_spread" in shared else 0.0
    counts = graph.degrees(graph.total(torch.ones_like(data.first).double())).view(graph.shape)
    score, logs = point["score"], torch.zeros_like(point["score"])
    nodes = score.new_tensor([[-math.sqrt(3)], [0], [math.sqrt(3)]])
    masses = score.new_tensor([1, 4, 1]) / 6
    for _ in range(_STEPS):
        score, logs = score.detach().requires_grad_(), logs.detach().requires_grad_()
        here = point | {"score": score, "ambiguity": (logs - logs.mean(0)).exp()}
        with torch.no_grad():
            weights = graph.total(fisher_information(here, data))
            gaussian = GraphGaussian(graph, weights, scale, data.covariance)
            shifts = nodes * _signal_variance(graph, weights, gaussian.diagonal[:, 0]).sqrt()[graph.edge]
        stacked = {name: value.expand(len(nodes), *value.shape) for name, value in here.items()}
        expected = (masses @ log_likelihood(stacked, data, data.answer, shifts)).sum()
        pull, push = torch.autograd.grad(expected, (score, logs))
        with torch.no_grad():
            step = gaussian.solve(pull.reshape(-1, 1) - gaussian.prior_times(score.reshape(-1, 1)))
            score = score + step.view_as(score)
            logs = logs + (spread**2 * push - logs) / (1 + spread**2 * counts)
        if step.abs().max() < 1e-13:
            break
    settled, noisy = (means - means.mean(0) for means in (score.detach(), point["score"]))
    size = ((settled * noisy).sum(0) / (settled.square().sum(0) + 1e-12)).clamp(*_SIZES)
    move = (size * settled - noisy).cpu()
    sd = (draws - draws.mean(1, keepdim=True)).std(0)
    trusted = step.abs().max() < 1e-3 and bool((move.abs() <= _LARGEST_MOVE * sd).all())
    return _rounded(draws.double() + move) if trusted else draws


def _rounded(draws: Tensor) -> Tensor:
    """In float32, with the same means: the draw nearest zero, which is finest, takes up the rounding."""
    rounded = draws.float()
    lost = (draws - rounded).sum(0, keepdim=True).float()
    return rounded.scatter_add(0, draws.abs().argmin(0, keepdim=True), lost)


def _signal_variance(graph: Graph, weights: Tensor, diagonal: Tensor) -> Tensor:
    """(E,) the variance of each edge's signal, as if the other neighbours of its ends were known."""
    if not graph.paired:
        return 1 / diagonal[graph.low]
    elsewhere = 1 / (diagonal[graph.low] - weights) + 1 / (diagonal[graph.high] - weights)
    return (graph.low != graph.high) / (weights + 1 / elsewhere)
