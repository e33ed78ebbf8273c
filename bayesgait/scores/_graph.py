"""A Gaussian over scores whose precision is the prior's plus the comparison graph's Laplacian.

This is the form of the best Gaussian approximation (Opper and Archambeau 2009). It is never factorised:
conjugate gradients solve with it and draw from it, in time linear in the number of labels.
"""

import warnings

import torch
from torch import Tensor

from bayesgait.scores._data import ScoreData
from bayesgait.scores._item_covariance import ItemCovariance

_TOLERANCE = 1e-4
_ITERATIONS = 400


class Graph:
    """The U = I R scores as nodes, and the E distinct questions as edges. A rating is an edge to nowhere."""

    def __init__(self, data: ScoreData) -> None:
        self.shape = (data.items, data.attributes)
        self.size = size = data.items * data.attributes
        self.paired = data.second is not None
        other = data.first if data.second is None else data.second
        low, high = torch.minimum(data.first, other), torch.maximum(data.first, other)
        keys, self.edge = torch.unique(low * size + high, return_inverse=True)
        self.low, self.high = keys // size, keys % size
        self._real = (self.low != self.high) | (not self.paired)
        rows, columns = torch.cat([self.low, self.high]), torch.cat([self.high, self.low])
        self._order = torch.argsort(rows * size + columns)
        self._columns = columns[self._order].int()
        starts = torch.bincount(rows, minlength=size).cumsum(0)
        self._starts = torch.cat([starts.new_zeros(1), starts]).int()

    def total(self, per_label: Tensor) -> Tensor:
        """(N,) -> (E,) sums over each question's labels; nothing for an item beside itself."""
        return per_label.new_zeros(len(self.low)).index_add_(0, self.edge, per_label) * self._real

    def degrees(self, weights: Tensor) -> Tensor:
        degrees = weights.new_zeros(self.size).index_add_(0, self.low, weights)
        return degrees.index_add_(0, self.high, weights) if self.paired else degrees

    def adjacency(self, weights: Tensor) -> Tensor:
        values = torch.cat([weights, weights])[self._order] * self.paired
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")
            return torch.sparse_csr_tensor(
                self._starts,
                self._columns,
                values,
                (self.size,) * 2,
                device=values.device,
                check_invariants=False,
            )


class GraphGaussian:
    """Zero-mean, with precision ``inverse(scale**2 covariance) + Laplacian(weights)``. Columns are (U, n)."""

    def __init__(
        self, graph: Graph, weights: Tensor, scale: Tensor, covariance: ItemCovariance | None
    ) -> None:
        self._graph, self._weights = graph, weights.double()
        self._covariance = covariance and covariance.to(torch.float64)
        self._inverse_scale = scale.double().reciprocal().expand(graph.shape).reshape(-1, 1)
        self._degrees = graph.degrees(self._weights)[:, None]
        self._adjacency = graph.adjacency(self._weights)
        self._prior_diagonal = self._inverse_scale.square()
        if self._covariance:
            self._prior_diagonal = self._prior_diagonal * self._covariance.inverse_diagonal().T.reshape(-1, 1)
        self.diagonal = self._prior_diagonal + self._degrees

    def _through(self, method: str, columns: Tensor) -> Tensor:
        if self._covariance is None:
            return columns
        by_attribute = columns.unflatten(0, self._graph.shape).transpose(0, 1)
        return getattr(self._covariance, method)(by_attribute).transpose(0, 1).flatten(0, 1)

    def prior_times(self, columns: Tensor) -> Tensor:
        return self._inverse_scale.square() * self._through("solve", columns)

    def times(self, columns: Tensor) -> Tensor:
        return self.prior_times(columns) + self._degrees * columns - self._adjacency @ columns

    def solve(self, target: Tensor) -> Tensor:
        solution, residual = torch.zeros_like(target), target.clone()
        direction = residual / self.diagonal
        size = (residual * direction).sum(0)
        goal = _TOLERANCE**2 * size
        for iteration in range(_ITERATIONS):
            image = self.times(direction)
            step = size / (direction * image).sum(0).clamp_min(1e-300)
            solution.addcmul_(step, direction)
            residual.addcmul_(step, image, value=-1)
            scaled = residual / self.diagonal
            previous, size = size, (residual * scaled).sum(0)
            if iteration % 4 == 3 and not bool((size > goal).any()):
                break
            direction = scaled.addcmul_(size / previous.clamp_min(1e-300), direction)
        return solution

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Draws, and the precision times each: noise with the precision as its covariance, then solved."""
        graph, device = self._graph, self._weights.device
        white = torch.randn((graph.size, count), device=device).double()
        force = self._inverse_scale * self._through("colour_inverse", white)
        along = torch.randn((len(graph.low), count), device=device) * self._weights.sqrt()[:, None]
        force.index_add_(0, graph.low, along)
        if graph.paired:
            force.index_add_(0, graph.high, along, alpha=-1)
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
