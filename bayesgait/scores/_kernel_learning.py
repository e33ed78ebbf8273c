"""The score GP's hyperparameters, by marginal likelihood.

A labels-only fit summarises the labels as Gaussian evidence about the scores. Against that summary the GP's
marginal likelihood has a closed form, so a few L-BFGS steps replace thousands of noisy ones.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from bayesgait.core._progress import Progress
from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._kernel import ScoreBasis, kernel_priors, products, score_covariance

_EXACT_ITEMS = 700
_INDUCING = 600
_BLOCK = 1_000_000


def learn_basis(guide: ScoreGuide, blocks: Mapping[str, Tensor], progress: Progress) -> ScoreBasis:
    """``guide`` is fitted to the labels alone, and ``blocks`` place its items."""
    (count, attributes), gaussian = guide.design.shape, guide.gaussian()
    progress("Learning the kernel", 0, attributes)
    scale, mean = guide.scale().double(), guide.centre()["score"][0].double()
    spread = None
    fitted = []
    for attribute, labels in enumerate(guide.design.counts().T):
        items = (labels > 0).nonzero()[:, 0]
        prior = scale[attribute] ** -2
        if len(items) <= _EXACT_ITEMS:
            precision = _from_labels(guide, items * attributes + attribute)
        else:
            # A sample of the items, each summarised by its own marginal.
            if spread is None:
                spread = gaussian.sample(64)[0][: mean.numel()].double().square().mean(1).view_as(mean)
            items = items[torch.randperm(len(items), device=items.device)[:_EXACT_ITEMS]]
            precision = (1 / spread[items, attribute] - prior).clamp_min(0.01 * prior).diag()
        pull = precision @ mean[items, attribute] + prior * mean[items, attribute]
        own = {name: block[items].double() for name, block in blocks.items()}
        fitted.append(_maximise(own, precision / prior, pull * scale[attribute]))
        progress("Learning the kernel", attribute + 1, attributes)
    hyper = {name: torch.stack([own[name] for own in fitted]).float() for name in fitted[0]}
    inducing = torch.randperm(count, device=mean.device)[:_INDUCING].sort()[0]
    return ScoreBasis.build(hyper, blocks, inducing)


def _from_labels(guide: ScoreGuide, nodes: Tensor) -> Tensor:
    """The dense precision that the labels give these scores, with the tastes summed out."""
    gaussian, parts = guide.gaussian(), []
    for some in nodes.split(max(8, _BLOCK // len(guide.data))):
        moves = (torch.arange(guide.design.size, device=nodes.device)[:, None] == some).float()
        if guide.design.cells:
            moves -= gaussian.solve(gaussian.labels_times(moves), scores_held=True)
        parts.append(gaussian.labels_times(moves)[nodes].double())
    precision = torch.cat(parts, 1)
    return (precision + precision.T) / 2


def _maximise(blocks: dict[str, Tensor], precision: Tensor, pull: Tensor) -> dict[str, Tensor]:
    """The most probable hyperparameters given the evidence ``exp(pull @ s - s @ precision @ s / 2)``."""
    priors = kernel_priors(blocks)
    hyper = {name: centre.clone().requires_grad_() for name, (centre, _) in priors.items()}
    values, vectors = torch.linalg.eigh(precision)
    informed = values > 1e-6 + 1e-5 * values[-1:].sum()
    if not informed.any():
        return {name: value.detach() for name, value in hyper.items()}
    # The same evidence as observations of ``design.T @ s`` with unit noise.
    design = vectors[:, informed] * values[informed].sqrt()
    observed = (vectors[:, informed].T @ pull) / values[informed].sqrt()
    known = {name: products(block, block) for name, block in blocks.items()}
    optimiser = torch.optim.LBFGS(
        hyper.values(), max_iter=30, tolerance_change=1e-3, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        bounded = {name: value.clamp(-12, 12) for name, value in hyper.items()}
        covariance = score_covariance(bounded, blocks, blocks, known)
        noise = 1 + bounded["white"].exp() * values[informed]
        root = torch.linalg.cholesky(design.T @ covariance @ design + noise.diag())
        white = torch.linalg.solve_triangular(root, observed[:, None], upper=False)
        total = 0.5 * white.square().sum() + root.diagonal().log().sum()
        for name, (centre, sd) in priors.items():
            total = total + 0.5 * ((hyper[name] - centre) / sd).square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return {name: value.detach().clamp(-12, 12) for name, value in hyper.items()}
