"""The R-hat and the effective sample size of Vehtari et al. (2021), as ArviZ gives them."""

import torch
from torch import Tensor

_BLOCK = 2_000_000


def r_hat(draws: Tensor) -> Tensor:
    """(J,) of (chains, draws, J): the larger of the bulk's and the tails'. A constant has 1."""
    found = []
    for some in draws.split(max(1, _BLOCK // draws[..., 0].numel()), -1):
        halves = _halves(some)
        ordered = halves.flatten(1).sort()[0]
        middle = ordered[:, ordered.shape[1] // 2 - 1 : ordered.shape[1] // 2 + 1].mean(1)
        folded = (halves - middle[:, None, None]).abs()
        worst = torch.maximum(*(_plain_r_hat(_normal_scores(values)) for values in (halves, folded)))
        found.append(torch.where(ordered[:, -1] - ordered[:, 0] > 1e-6 * middle.abs(), worst, 1.0))
    return torch.cat(found)


def effective_draws(draws: Tensor) -> Tensor:
    """(J,) of (chains, draws, J): the bulk's, by Geyer's initial monotone sequence."""
    values = _normal_scores(_halves(draws))
    length = values.shape[2]
    spectrum = torch.fft.rfft(values - values.mean(2, True), 2 * length)
    covariance = torch.fft.irfft(spectrum.abs().square(), 2 * length)[..., :length].mean(1) / length
    within = covariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / (covariance[:, :1] + values.mean(2).var(1, keepdim=True))
    pairs = correlation[:, : length // 2 * 2].unflatten(1, (-1, 2)).sum(-1)
    time = 2 * pairs.cummin(1)[0].clamp_min(0).sum(1) - 1
    return torch.where(draws.flatten(0, 1).std(0) > 0, values[0].numel() / time.clamp_min(0.3), torch.inf)


def _halves(draws: Tensor) -> Tensor:
    """(J, 2 chains, draws / 2), so that a drift shows."""
    half = draws.shape[1] // 2
    return torch.cat([draws[:, :half], draws[:, -half:]]).permute(2, 0, 1).contiguous()


def _normal_scores(values: Tensor) -> Tensor:
    count = values[0].numel()
    scores = torch.special.ndtri((torch.arange(1, count + 1, device=values.device) - 0.375) / (count + 0.25))
    # Ties are broken at random, or their order would pass for a difference between the chains.
    shuffled = torch.randperm(count, generator=torch.Generator().manual_seed(0), device="cpu")
    order = shuffled[values.flatten(1)[:, shuffled].argsort(stable=True)]
    return (
        torch.empty_like(order, dtype=scores.dtype)
        .scatter_(1, order, scores.expand_as(order))
        .view_as(values)
    )


def _plain_r_hat(values: Tensor) -> Tensor:
    within, length = values.var(2).mean(1), values.shape[2]
    return ((length - 1) / length + values.mean(2).var(1) / within).sqrt()
