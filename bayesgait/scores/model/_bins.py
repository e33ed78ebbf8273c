"""From a Gaussian perception to a distribution of grades: Eqs. 2 to 5 of Shehata et al.

Grades run along the *first* dimension here, so that the long dimension of labels is the contiguous one.
"""

import math

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

_OPEN = 1e4
"""The width of a bin that has no end. An infinite one would have no gradient."""


def symmetric_boundaries(margins: Tensor, *, tie: bool) -> Tensor:
    """(..., M) rising positive margins -> all boundaries (Eq. 3). Without a tie bin, zero is one of them."""
    middle = margins.new_zeros((*margins.shape[:-1], 0 if tie else 1))
    return torch.cat([-margins.flip(-1), middle, margins], -1)


def bin_probabilities(edges: Tensor) -> Tensor:
    """(K - 1, ...) rising standardised boundaries, ``(m - mean) / sd`` -> (K, ...) probabilities (Eq. 4).

    Accurate to rounding in absolute terms, which is enough once a transition matrix has mixed the grades.
    Where a far tail matters by itself, use :func:`log_bin_probabilities`.
    """
    below = 0.5 * torch.erfc(edges * -math.sqrt(0.5))
    return torch.cat([below[:1], below[1:] - below[:-1], 1 - below[-1:]])


def log_bin_probabilities(edges: Tensor) -> Tensor:
    """The logarithm of :func:`bin_probabilities`, with values and gradients that hold far into the tails."""
    inner = _log_between(edges[:-1], edges[1:])
    return torch.cat([_LogNormalCDF.apply(edges[:1]), inner, _LogNormalCDF.apply(-edges[-1:])])


def log_bin_probability(edges: Tensor, grade: Tensor) -> Tensor:
    """(..., N) the same for one (N,) grade of each row, at a fraction of the cost."""
    low, high = (
        edges.gather(0, at.clamp(0, len(edges) - 1).expand_as(edges[:1]))[0] for at in (grade - 1, grade)
    )
    return _log_between(
        torch.where(grade > 0, low, high - _OPEN), torch.where(grade < len(edges), high, low + _OPEN)
    )


def _log_between(low: Tensor, high: Tensor) -> Tensor:
    # Reflect bins on the right, so that both ends are small numbers rather than numbers near 1.
    right = low + high > 0
    near = _LogNormalCDF.apply(torch.where(right, -low, high))
    far = _LogNormalCDF.apply(torch.where(right, -high, low))
    return near + torch.log(-torch.expm1((far - near).clamp(-40, -1e-12)))


class _LogNormalCDF(torch.autograd.Function):
    """``log_ndtr``, whose own float32 gradient is off by a factor of six at -10,000."""

    @staticmethod
    def forward(z: Tensor) -> Tensor:
        return torch.special.log_ndtr(z)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def vmap(info: object, in_dims: tuple[int, ...], z: Tensor) -> tuple[Tensor, int]:
        """It is elementwise. torch has no such rule for ``log_ndtr``, and would loop with a warning."""
        return _LogNormalCDF.apply(z), in_dims[0]

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> Tensor:
        (z,) = ctx.saved_tensors  # type: ignore[attr-defined]
        return gradient * math.sqrt(2 / math.pi) / torch.special.erfcx(z * -math.sqrt(0.5))


def mixed_probability(halved: Tensor, steps: Tensor, middle: Tensor) -> Tensor:
    """Eqs. 4 and 5 as one sum, given (K - 1, ..., N) edges over the root of 2, and :func:`as_steps`."""
    return (_Erf.apply(halved) * steps).sum(0) + middle


def as_steps(columns: Tensor) -> tuple[Tensor, Tensor]:
    """(K, ...) P(answer | grade) -> half of its falls from grade to grade, and the mean of its two ends."""
    grades = torch.eye(len(columns), device=columns.device, dtype=columns.dtype)
    steps, middle = torch.tensordot(
        0.5 * torch.cat([grades[:-1] - grades[1:], grades[:1] + grades[-1:]]), columns, 1
    ).split(len(columns) - 1)
    return steps, middle.squeeze(0)


class _Erf(torch.autograd.Function):
    """``erf``, with a gradient that never underflows: the processor takes ten times as long over that."""

    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor) -> Tensor:
        return torch.erf(z)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> Tensor:
        (z,) = ctx.saved_tensors  # type: ignore[attr-defined]
        peak = z.new_full((), math.log(2 / math.sqrt(math.pi)))
        return gradient * torch.addcmul(peak, z, z, value=-1).clamp_min(-40).exp()


def pick(table: Tensor, index: Tensor) -> Tensor:
    """``table[..., index]``, with a gradient several times quicker than indexing's."""
    if table.dim() == 1:
        return table.index_select(0, index)
    return table.gather(-1, index.expand(*table.shape[:-1], -1))


def answer_probability(bins: Tensor, transition: Tensor, habit: Tensor, answer: Tensor) -> Tensor:
    """Eq. 5 at the answers given: (K, ..., N), (..., H, K, K), (N,), (N,) -> (..., N)."""
    columns = transition.movedim(-2, 0).flatten(-2)
    return (bins * pick(columns, habit * len(bins) + answer)).sum(0)


def answer_probabilities(bins: Tensor, transition: Tensor, habit: Tensor) -> Tensor:
    """Eq. 5 for every answer: (K, ..., N), (..., H, K, K), (N,) -> (..., N, K)."""
    rows = transition.movedim((-2, -1), (0, 1))
    mixed = bins[0] * pick(rows[0], habit)
    for grade in range(1, len(bins)):
        mixed = torch.addcmul(mixed, bins[grade], pick(rows[grade], habit))
    return mixed.movedim(0, -1)
