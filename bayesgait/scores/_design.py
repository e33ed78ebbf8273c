"""The unknowns that a label's signal is linear in, and Gaussians over them.

Their precision is the prior's plus ``B.T diag(weights) B``, for the sparse design matrix B: with scores
alone, the comparison graph's Laplacian. This is the form of the best Gaussian approximation (Opper and
Archambeau 2009). It is never factorised: conjugate gradients solve with it and draw from it, in time linear
in the number of labels.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from bayesgait.scores._data import ScoreData
from bayesgait.scores._item_covariance import ItemCovariance
from bayesgait.scores._sparse import Sparse

_TOLERANCES = {torch.float32: 3e-4, torch.float64: 1e-6}
_ITERATIONS = 400


class Design:
    """B, of N labels by X unknowns: the U = I R scores, then the C tastes, then any H offsets.

    An offset is taken in the signal's unit here, divided by its annotator's acuity.
    """

    def __init__(self, data: ScoreData, *, tastes: bool = True, offsets: bool = False) -> None:
        self.shape, self._device = (data.items, data.attributes), data.first.device
        self.scores = data.items * data.attributes
        self.cells = len(data.cells) if tastes and data.cells else 0
        self.size = self.scores + self.cells + data.habits * offsets
        columns, values = [], []
        for sign, side, seen in zip((1.0, -1.0), data.sides, data.seen or data.sides, strict=False):
            columns.append(side.cpu().numpy())
            values.append(np.full(len(data), sign))
            if self.cells:
                place = seen.cpu().numpy()
                columns.append(self.scores + place.clip(max=self.cells - 1))
                values.append(sign * (place < self.cells))
        if offsets:
            columns.append(self.scores + self.cells + data.habit.cpu().numpy())
            values.append(np.ones(len(data)))
        rows = np.tile(np.arange(len(data)), len(columns))
        matrix = csr_array((np.concatenate(values), (rows, np.concatenate(columns))), (len(data), self.size))
        self._matrix = Sparse(matrix, self._device)
        self.trades = self.trade_signals = None
        if self.cells:
            trades = _trades(data, self.size)
            self.trades, self.trade_signals = (
                Sparse(part, self._device) for part in (trades, matrix @ trades)
            )

    def signals(self, columns: Tensor, *, unsigned: bool = False) -> Tensor:
        """(X, n) -> (N, n)."""
        return self._matrix.times(columns, unsigned=unsigned)

    def totals(self, columns: Tensor, *, unsigned: bool = False) -> Tensor:
        """(N, n) -> (X, n): sums over the labels that each unknown is in."""
        return self._matrix.times(columns, transposed=True, unsigned=unsigned)

    def counts(self) -> Tensor:
        """(I, R) the labels that inform each score."""
        ones = torch.ones((self._matrix.shape[0], 1), device=self._device)
        return self.totals(ones, unsigned=True)[: self.scores].view(self.shape)


def _trades(data: ScoreData, size: int) -> csr_array:
    """(X, V) directions that the labels hardly see, along which conjugate gradients would creep.

    A score can rise while all its tastes fall. Scores that are compared only with each other can rise
    together, and so can such tastes.
    """
    assert data.cells is not None
    scores = data.items * data.attributes
    own, cells = np.arange(scores), scores + np.arange(len(data.cells))
    parts = [(own, own, 1.0), (cells, data.cells.node.cpu().numpy(), -1.0)]
    if data.second is not None:
        sides, seen = (torch.stack(list(both)).cpu().numpy() for both in (data.sides, data.seen))
        links = np.hstack([sides, scores + seen[:, (seen < len(cells)).all(0)]])
        graph = csr_array((np.ones(links.shape[1]), tuple(links)), (size, size))
        parts.append((np.arange(size), scores + connected_components(graph, directed=False)[1], 1.0))
    rows, columns, values = map(
        np.concatenate, zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    )
    return csr_array((values, (rows, columns)), (size, columns.max() + 1))


class LinearGaussian:
    """Zero-mean, over a design's unknowns. Columns are (X, n); each may have a precision of its own.

    Parameters
    ----------
    weights : (N, 1 or n)
        What each label tells about its signal. Their type sets the accuracy.
    scale : (R, 1 or n)
        The scores' prior sd, which multiplies ``covariance``.
    others : (X - U, 1 or n)
        The prior sd of the rest.
    """

    def __init__(
        self,
        design: Design,
        weights: Tensor,
        scale: Tensor,
        covariance: ItemCovariance | None = None,
        others: Tensor | None = None,
    ) -> None:
        self._design, self._weights = design, weights
        self._covariance = covariance and covariance.to(weights.dtype)
        sd = scale.repeat(design.shape[0], 1)
        self._inverse_sd = (sd if others is None else torch.cat([sd, others])).to(weights.dtype).reciprocal()
        self._prior = self._inverse_sd.square()
        self.information = design.totals(weights, unsigned=True)
        prior = self._prior
        if self._covariance:
            own = self._covariance.inverse_diagonal().T.reshape(-1, 1)
            prior = torch.cat([prior[: design.scores] * own, prior[design.scores :]])
        self._prior_diagonal, self.diagonal = prior, prior + self.information

    def _through(self, method: str, columns: Tensor) -> Tensor:
        if self._covariance is None:
            return columns
        scores = self._design.scores
        by_attribute = columns[:scores].unflatten(0, self._design.shape).transpose(0, 1)
        moved = getattr(self._covariance, method)(by_attribute).transpose(0, 1).flatten(0, 1)
        return torch.cat([moved, columns[scores:]])

    def prior_times(self, columns: Tensor) -> Tensor:
        return self._prior * self._through("solve", columns)

    def labels_times(self, columns: Tensor) -> Tensor:
        return self._design.totals(self._design.signals(columns).mul_(self._weights))

    def times(self, columns: Tensor) -> Tensor:
        return self.labels_times(columns).addcmul_(self._prior, self._through("solve", columns))

    def _preconditioner(self, scores_held: bool) -> Callable[[Tensor], Tensor]:
        """A rough inverse: the diagonal's, plus a Newton step along each of the design's trades."""
        inverse, trades, signals = self.diagonal.reciprocal(), self._design.trades, self._design.trade_signals
        if scores_held:
            inverse[: self._design.scores] = 0
        if scores_held or trades is None or signals is None:
            return inverse.mul
        curvature = trades.times(self._prior_diagonal, transposed=True, unsigned=True)
        curvature = curvature + signals.times(self._weights, transposed=True, unsigned=True)

        def inverted(columns: Tensor) -> Tensor:
            along = trades.times(columns, transposed=True).div_(curvature)
            return trades.times(along).addcmul_(inverse, columns)

        return inverted

    def solve(self, target: Tensor, *, scores_held: bool = False) -> Tensor:
        """The inverse precision times the columns; or that of the other unknowns, with the scores held."""
        inverted = self._preconditioner(scores_held)
        solution, residual = torch.zeros_like(target), target.clone()
        direction = inverted(residual)
        size = (residual * direction).sum(0)
        goal, tiny = _TOLERANCES[target.dtype] ** 2 * size, torch.finfo(target.dtype).tiny
        for iteration in range(_ITERATIONS):
            image = self.times(direction)
            step = size / (direction * image).sum(0).clamp_min(tiny)
            solution.addcmul_(step, direction)
            residual.addcmul_(step, image, value=-1)
            scaled = inverted(residual)
            previous, size = size, (residual * scaled).sum(0)
            if iteration % 3 == 2 and not bool((size > goal).any()):
                break
            direction = scaled.addcmul_(size / previous.clamp_min(tiny), direction)
        return solution

    def noise(self, count: int) -> Tensor:
        """Columns whose covariance is the precision."""
        like: dict[str, Any] = {"device": self._weights.device, "dtype": self._weights.dtype}
        white, along = (
            torch.randn((size, count), **like) for size in (self._design.size, len(self._weights))
        )
        prior = self._inverse_sd * self._through("colour_inverse", white)
        return prior + self._design.totals(along.mul_(self._weights.sqrt()))

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Draws, and the precision times each."""
        force = self.noise(count)
        return self.solve(force), force

    def log_determinant(self) -> Tensor:
        """Of the precision, from its diagonal. For independent priors this can only lower the ELBO."""
        total = self.diagonal.log().sum()
        if self._covariance:
            total = (
                total
                - self._covariance.inverse_diagonal().log().sum()
                - self._covariance.log_determinant().sum()
            )
        return total
