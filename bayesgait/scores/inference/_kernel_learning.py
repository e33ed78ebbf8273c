"""The score GP's hyperparameters, by marginal likelihood.

A labels-only fit summarises the labels as Gaussian evidence about the scores. Against that summary the GP's
marginal likelihood has a closed form, so a few L-BFGS steps replace thousands of noisy ones.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from bayesgait.core._progress import Progress
from bayesgait.scores.inference._design import Design, LinearGaussian
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.model._blocks import Picks, Shared
from bayesgait.scores.model._kernel import ScoreBasis, kernel_priors, products, score_covariance

_EXACT_ITEMS = 700
_INDUCING = 600
_BLOCK = 1_000_000


def learn_basis(
    guide: ScoreGuide, blocks: Mapping[str, Tensor], progress: Progress
) -> tuple[ScoreBasis, Tensor]:
    """The basis, and the (R,) variance of its white noise, both for scores with an sd of 1.

    ``guide`` is fitted to the labels alone, and ``blocks`` place its items.
    """
    data, design, centre = guide.data, guide.coordinates.design, guide.centre()
    gaussian, (count, attributes) = guide.coordinates.gaussian(centre), data.own.shape
    progress("Learning the kernel", 0, attributes)
    means, sds = design.stack(centre)
    mean, prior = (own[design.scores, 0].double().view(count, -1) for own in (means, sds**-2))
    # At the guide's mean, the labels pull each score up as hard as its prior pulls it back.
    pulls = gaussian.prior_times(means)[design.scores, 0].double().view(count, -1)
    spread = gaussian.sample(64)[0][design.scores].double().square().mean(1).view_as(mean)
    scale, told = (mean.var(0, correction=0) + spread.mean(0)).sqrt(), gaussian.information[design.scores, 0]
    fitted = []
    for attribute, informed in enumerate(told.view(count, -1).T > 0):
        items = informed.nonzero()[:, 0]
        if len(items) <= _EXACT_ITEMS:
            precision = _from_labels(design, gaussian, design.scores.start + items * attributes + attribute)
        else:  # A sample of the items, each summarised by its own marginal.
            items = items[torch.randperm(len(items), device=items.device)[:_EXACT_ITEMS]]
            usual = prior[items, attribute]
            precision = torch.maximum(1 / spread[items, attribute] - usual, 0.01 * usual).diag()
        pull = precision @ mean[items, attribute] + pulls[items, attribute]
        own = {name: block[items].double() for name, block in blocks.items()}
        groups = [
            _shared_levels(onto.rows(items * attributes + attribute))
            for block, onto in data.parts
            if isinstance(block.spread, Shared) and isinstance(onto, Picks)
        ]
        fitted.append(_maximise(own, groups, precision * scale[attribute] ** 2, pull * scale[attribute]))
        progress("Learning the kernel", attribute + 1, attributes)
    hyper = {name: torch.stack([own[name] for own in fitted]).float() for name in fitted[0]}
    inducing = torch.randperm(count, device=mean.device)[:_INDUCING].sort()[0]
    return ScoreBasis.build(hyper, blocks, inducing), hyper["white"].exp()


def _shared_levels(design: Picks) -> Tensor:
    """(n, n) the covariance that a group term with an sd of 1 gives some items."""
    index, weight = design.index[0], design.weight[0].double()
    return (index[:, None] == index) * weight[:, None] * weight


def _from_labels(design: Design, gaussian: LinearGaussian, nodes: Tensor) -> Tensor:
    """The dense precision that the labels give these scores, with the blocks that are seen summed out."""
    parts = []
    for some in nodes.split(max(8, _BLOCK // design.rows)):
        moves = (torch.arange(design.size, device=nodes.device)[:, None] == some).float()
        if design.size > design.scores.stop:
            moves -= gaussian.solve(gaussian.labels_times(moves), scores_held=True)
        parts.append(gaussian.labels_times(moves)[nodes].double())
    precision = torch.cat(parts, 1)
    return (precision + precision.T) / 2


def _maximise(
    blocks: dict[str, Tensor], groups: list[Tensor], precision: Tensor, pull: Tensor
) -> dict[str, Tensor]:
    """The most probable hyperparameters given the evidence ``exp(pull @ s - s @ precision @ s / 2)``.

    The covariances of the study's ``groups`` compete with the kernel, or it would learn to know the subjects.
    """
    priors = kernel_priors(blocks) | {
        f"group.{at}": (pull.new_tensor(-1.5), 2.0) for at in range(len(groups))
    }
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
        covariance = sum((bounded[f"group.{at}"].exp() * own for at, own in enumerate(groups)), covariance)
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
