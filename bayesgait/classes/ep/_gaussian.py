"""The Gaussian part of Q: one GP per class, times a Gaussian site for each item."""

import copy

import torch
from torch import Tensor

from bayesgait.core._errors import FitError

FLOOR = 1e-6
"""The least site precision. The likelihood is not log-concave, and negative ones break the factorisation."""
NEGLIGIBLE = 0.01
"""In a parallel sweep a site may keep its precision if its variance would move by a smaller share."""
LOW_RANK = 0.3
"""Up to this share of the sites, updating the covariance is cheaper than factorising it again."""


class Gaussian:
    """EP's working memory, changed in place.

    Attributes
    ----------
    prior : (I, I)
        K, white noise included.
    precision, shift : (I, C)
        The sites' natural parameters.
    covariance : (C, I, I)
        (K^-1 + diag(precision))^-1.
    log_determinant : (C,)
        Of B = 1 + precision^1/2 K precision^1/2.
    """

    def __init__(self, prior: Tensor, precision: Tensor, shift: Tensor) -> None:
        self.prior, self.precision, self.shift = prior, precision, shift
        self.covariance = prior.new_empty(precision.shape[1], *prior.shape)
        self.log_determinant = prior.new_zeros(precision.shape[1])
        if bool((precision > FLOOR).any()):
            self.factorise()
        else:
            self.covariance.copy_(prior)

    def factorise(self) -> None:
        """Compute the covariances afresh. K itself is never inverted, so it may be singular."""
        for index, root in enumerate(self.precision.sqrt().T):
            outer = root[:, None] * root
            matrix = torch.mul(self.prior, outer, out=self.covariance[index])
            matrix.diagonal().add_(1)
            factor, failed = torch.linalg.cholesky_ex(matrix)
            self.log_determinant[index] = 2 * factor.diagonal().log().sum()
            if failed | ~self.log_determinant[index].isfinite():
                raise FitError("EP could not factorise the kernel matrix: it is not positive semi-definite.")
            matrix.copy_(torch.cholesky_inverse(factor)).diagonal().sub_(1)
            matrix.div_(outer.neg_())

    def revise(self, items: Tensor, precision: Tensor) -> None:
        """Give J sites of each class new precisions, by a rank-J update. Both arguments are (J, C)."""
        change = (precision - self.precision.gather(0, items)).T.unsqueeze(-1)
        rows = self.covariance.gather(1, items.T.unsqueeze(-1).expand(-1, -1, len(self.prior)))
        core = change * rows.gather(2, items.T.unsqueeze(1).expand(-1, len(items), -1))
        core.diagonal(dim1=1, dim2=2).add_(1)
        for index, matrix in enumerate(core):
            # One class at a time: batched LU can hang in multi-threaded CPU builds of torch.
            factor, pivots, _ = torch.linalg.lu_factor_ex(matrix)
            solved = torch.linalg.lu_solve(factor, pivots, change[index] * rows[index])
            self.covariance[index].addmm_(rows[index].T, solved, alpha=-1)
            self.log_determinant[index] += factor.diagonal().abs().log().sum()
        self.precision.scatter_(0, items, precision)

    def revise_all(self, precision: Tensor, moved: Tensor) -> None:
        """Take the (I, C) new precisions that count. ``moved`` is each variance's change, as a share."""
        rank = int((moved > NEGLIGIBLE).sum(0).max())
        if rank > LOW_RANK * len(precision):
            self.precision = precision
            self.factorise()
        elif rank:
            items = moved.topk(rank, dim=0).indices
            self.revise(items, precision.gather(0, items))

    def marginals(self, items: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """(I, C) means and variances."""
        classes = zip(self.covariance, self.shift.T.contiguous(), strict=True)
        mean = torch.stack([torch.mv(covariance[items], shift) for covariance, shift in classes], dim=1)
        return mean, self.covariance.diagonal(dim1=1, dim2=2).T[items].contiguous()

    def predict(self, cross: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """(J, C) means and variances of new scores, from (J, I) covariances and (J,) prior variances."""
        explained = []
        for covariance, precision in zip(self.covariance, self.precision.T, strict=True):
            scaled = cross * precision
            explained.append((scaled * (cross - scaled @ covariance)).sum(1))
        left = variance[:, None] - torch.stack(explained, dim=1)
        return cross @ self.weights(), left.maximum(1e-9 * variance[:, None])

    def draw(self, count: int) -> Tensor:
        """(S, I, C) scores."""
        mean = self.marginals()[0]
        draws = torch.randn(count, *mean.shape, dtype=mean.dtype, device=mean.device)
        for index, covariance in enumerate(self.covariance):
            # Rounding can leave the covariance of near-identical items just short of positive definite.
            factor, failed = torch.linalg.cholesky_ex(covariance)
            if failed:
                values, vectors = torch.linalg.eigh(covariance)
                factor = vectors * values.clamp(min=0).sqrt()
            draws[..., index] = draws[..., index].contiguous() @ factor.T
        return draws + mean

    def cpu(self) -> "Gaussian":
        moved = copy.copy(self)
        vars(moved).update({name: value.cpu() for name, value in vars(self).items()})
        return moved

    def weights(self) -> Tensor:
        """(I, C) K^-1 times the posterior mean."""
        return self.shift - self.precision * self.marginals()[0]

    def prior_gradient(self) -> Tensor:
        """(I, I) the gradient of the log evidence in K, exact where EP has converged."""
        weights = self.weights()
        total = weights @ weights.T
        total.diagonal().sub_(self.precision.sum(1))
        for covariance, precision in zip(self.covariance, self.precision.T, strict=True):
            total.addcmul_(covariance, precision[:, None] * precision)
        return total / 2
