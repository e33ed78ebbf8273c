"""Learning the kernel from the training labels, by the gradient of EP's evidence."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from bayesgait.classes._kernel import NOISE, ClassKernel, fixed_sample
from bayesgait.classes._votes import Votes
from bayesgait.classes.ep._run import EP, Sites
from bayesgait.core._progress import Progress, silent
from bayesgait.core._settings._classes import ClassSettings

LEAST_NOISE = 1e-4
LENGTH_SPREAD, NOISE_SPREAD = 1.0, 0.7
"""The sds of the log-normal priors. Their medians are NOISE, and the typical distance between items."""
_STEPS = 14
_WORK = 8 * 450**3
"""Classes times items cubed, in the sample that the kernel is learned from."""


def learn_kernel(
    blocks: Mapping[str, Tensor],
    votes: Votes,
    log_weights: Tensor,
    settings: ClassSettings,
    progress: Progress = silent,
) -> ClassKernel:
    """Choose between raw and standardised columns, and learn each block's length and the white noise.

    ``blocks`` are (I, D), scaled to a mean squared distance of 1. The evidence is that of a sample of the
    labelled items, whose (I, C) ``log_weights`` are held fixed.
    """
    kernels = [_first_guess(names, settings) for names in _choices(blocks, settings)]
    learn_lengths = settings.length is None and "similarity" not in blocks
    items = votes.informed()
    if not len(items) or (len(kernels) == 1 and not learn_lengths and settings.noise is not None):
        return kernels[-1]
    size = (_WORK / votes.classes) ** (1 / 3)
    items = items[
        fixed_sample(len(items), round(min(max(size, len(items) / 8), 2.5 * size))).to(items.device)
    ]
    sample, log_weights = votes.select(items), log_weights[items]
    blocks = {name: block[items.to(block.device)].to(items.device) for name, block in blocks.items()}
    rough = {"schedule": "parallel", "tolerance": 0.03}

    def run(kernel: ClassKernel, start: Sites | None, sweeps: int) -> EP:
        brief = settings.model_copy(update=rough | {"max_sweeps": sweeps})
        return EP(_steady_matrix(kernel, blocks), sample, brief, start).run(log_weights)

    fits = [run(kernel, None, 15) for kernel in kernels]
    kernel, fit = max(zip(kernels, fits, strict=True), key=lambda pair: pair[1].evidence[-1])

    # Rprop follows only the gradient's sign, so it is not misled by sites that lag behind the kernel.
    median = log_weights.new_tensor([*kernel.lengths.values(), kernel.noise]).log()
    count = len(kernel.lengths)
    spread = median.new_tensor([LENGTH_SPREAD] * count + [NOISE_SPREAD])
    step = 0.4 * spread * median.new_tensor([learn_lengths] * count + [settings.noise is None])
    point, last = median, torch.zeros_like(median)
    for done in range(_STEPS):
        if float((step / spread).max()) < 0.08:
            break
        progress("Kernel", done, _STEPS)
        sign = (evidence_gradient(kernel, blocks, fit) - (point - median) / spread.square()).sign()
        step = step * torch.where(sign * last < 0, 0.5, 1.0)
        point, last = point + step * sign, sign
        *lengths, noise = point.exp().tolist()
        kernel = _changed(kernel, *lengths, settings.noise or max(noise, LEAST_NOISE))
        fit = run(kernel, fit.sites, 3)
    progress("Kernel", _STEPS, _STEPS)
    return kernel


def _changed(kernel: ClassKernel, *values: Any) -> ClassKernel:
    """With new lengths, and then a new noise."""
    return ClassKernel(kernel.name, dict(zip(kernel.lengths, values[:-1], strict=True)), values[-1])


def _steady_matrix(kernel: ClassKernel, blocks: Mapping[str, Tensor]) -> Tensor:
    """K, scaled so that scores differ between items by the same amount whatever the kernel.

    The model ignores the scale. But sites carry over between kernels only at a like scale, and clipped
    ones give the evidence a false slope along it.
    """
    matrix = kernel.matrix(kernel.points(blocks))
    return matrix / (matrix.diagonal().mean() - matrix.mean() + kernel.noise / len(matrix))


def evidence_gradient(kernel: ClassKernel, blocks: Mapping[str, Tensor], fit: EP) -> Tensor:
    """The log evidence's gradient in the log of each length, and then of the noise."""
    in_matrix, items = fit.gaussian.prior_gradient(), fit.items
    with torch.enable_grad():
        logs = in_matrix.new_tensor([*kernel.lengths.values(), kernel.noise]).log().requires_grad_()
        matrix = _steady_matrix(_changed(kernel, *logs.exp()), blocks)[items][:, items]
        return torch.autograd.grad((in_matrix * matrix).sum(), logs)[0]


def _choices(blocks: Mapping[str, Tensor], settings: ClassSettings) -> list[list[str]]:
    if "standard" not in blocks:
        return [sorted(blocks)]
    if settings.standardise is None:
        return [["raw"], ["standard"]]
    return [["standard" if settings.standardise else "raw"]]


def _first_guess(names: list[str], settings: ClassSettings) -> ClassKernel:
    noise = settings.noise or NOISE
    if names == ["similarity"]:
        return ClassKernel("dot", {"similarity": 1.0}, noise)
    length = (settings.length or 1.0) * math.sqrt(len(names))
    return ClassKernel(settings.kernel, dict.fromkeys(names, length), noise)
