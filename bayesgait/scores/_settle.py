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
from bayesgait.scores._design import Design, LinearGaussian
from bayesgait.scores._likelihood import Terms, fisher_information, log_likelihood
from bayesgait.scores._tastes import taste_sd

_LABELS_PER_SCORE = 12
_MOST_LABELS = 5000
_STEPS = 30
_LARGEST_MOVE = 0.3
_SIZES = (0.25, 4.0)
_AVERAGED = ("score", "taste", "transition")


def settled_means(terms: Terms, shared: dict[str, Tensor], data: ScoreData) -> Tensor | None:
    """(I, R) the scores' noise-free means, if they are near those of the draws, which stay as they are."""
    draws = terms["score"]
    if len(data) > min(_MOST_LABELS, _LABELS_PER_SCORE * draws[0].numel()):
        return None
    point = {
        name: value.double().mean(0) if name in _AVERAGED else value.double().median(0)[0]
        for name, value in terms.items()
    }
    design, scale = Design(data), shared["score_scale"].double().square().mean(0).sqrt()[:, None]
    others = taste_sd(point, data.cells.habit, data.cells.attribute)[:, None] if data.cells else None
    spread = shared["ambiguity_spread"].median().item() if "ambiguity_spread" in shared else 0.0
    unknowns = torch.cat([point[name].flatten() for name in ("score", "taste") if name in point])[:, None]
    logs, counts = torch.zeros_like(point["score"]), design.counts()
    nodes, masses = logs.new_tensor([[-math.sqrt(3)], [0], [math.sqrt(3)]]), logs.new_tensor([1, 4, 1]) / 6
    for _ in range(_STEPS):
        unknowns, logs = unknowns.detach().requires_grad_(), logs.detach().requires_grad_()
        score, taste = unknowns[:, 0].tensor_split([design.scores])
        here = point | {
            "score": score.view_as(logs),
            "ambiguity": (logs - logs.mean(0)).exp(),
            "taste": taste,
        }
        with torch.no_grad():
            weights = fisher_information(here, data)[:, None]
            gaussian = LinearGaussian(design, weights, scale, data.covariance, others)
            # Each signal's variance, as if all but its own unknowns were known.
            shifts = nodes * design.signals(1 / gaussian.diagonal, unsigned=True).T.sqrt()
        stacked = {name: value.expand(len(nodes), *value.shape) for name, value in here.items()}
        pull, push = torch.autograd.grad(
            (masses @ log_likelihood(stacked, data, shift=shifts)).sum(), (unknowns, logs)
        )
        with torch.no_grad():
            step = gaussian.solve(pull - gaussian.prior_times(unknowns))
            unknowns = unknowns + step
            logs = logs + (spread**2 * push - logs) / (1 + spread**2 * counts)
        if step.abs().max() < 1e-13:
            break
    settled, noisy = (
        means - means.mean(0) for means in (unknowns[: design.scores].view_as(logs), point["score"])
    )
    size = ((settled * noisy).sum(0) / (settled.square().sum(0) + 1e-12)).clamp(*_SIZES)
    move, sd = size * settled - noisy, (draws - draws.mean(1, keepdim=True)).std(0)
    trusted = step.abs().max() < 1e-3 and bool((move.abs() <= _LARGEST_MOVE * sd).all())
    return point["score"] + move if trusted else None
