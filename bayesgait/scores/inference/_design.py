"""The stacked vector of all blocks that the signal is linear in, and Gaussians over it.

Their precision is the prior's plus ``B.T diag(weights) B``, for the sparse design matrix B: with scores
alone, the comparison graph's Laplacian. This is the form of the best Gaussian approximation (Opper and
Archambeau 2009). It is never factorised: conjugate gradients solve with it and draw from it, in time linear
in the number of labels.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, hstack, vstack
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from bayesgait.scores.inference._sparse import Sparse
from bayesgait.scores.model._blocks import Basis, Block, Picks, Sites
from bayesgait.scores.model._data import ScoreData, Table
from bayesgait.scores.model._observation import Terms

_TOLERANCES = {torch.float32: 5e-4, torch.float64: 1e-6}
_ITERATIONS = 400


class Design:
    """X unknowns: the blocks of the score (``parts``), the U = I R ``scores``, and the blocks that are seen.

    B takes them to the signals of the N rows of all tables. Z takes the parts to the scores' prior mean.
    Unknowns are in the signal's unit, and columns of them are (X, n).
    """

    def __init__(self, data: ScoreData) -> None:
        self.blocks, self._device = data.linear, data.device
        ends = np.cumsum([0, *(block.size for block in self.blocks)]).tolist()
        self.places = {block.name: slice(*ends[at : at + 2]) for at, block in enumerate(self.blocks)}
        self.size, self.scores = ends[-1], self.places[data.own.name]
        self.parts = slice(0, self.scores.start)

        def stacked(designs: Mapping[str, Any], blocks: tuple[Block, ...], rows: int) -> csr_array:
            nothing = [csr_array((rows, block.size)) for block in blocks]
            own = [designs.get(block.name) for block in blocks]
            pairs = zip(own, nothing, strict=True)
            return hstack(
                [one.matrix(zero.shape[1]) if isinstance(one, Picks) else zero for one, zero in pairs]
            )

        loads = [{block.name: own for block, own in t.loads} | {data.own.name: t.scores} for t in data.tables]
        matrix = csr_array(
            vstack([stacked(own, self.blocks, len(own[data.own.name].index.T)) for own in loads])
        )
        # The rows of a block with a multiplier are kept apart, to be scaled anew for each draw.
        self._scaled = next(
            (block for block in self.blocks if type(block).multiplier is not Block.multiplier), None
        )
        self._factor: Tensor | None = None
        if self._scaled is not None:
            apart = np.isin(np.arange(self.size), np.arange(self.size)[self.places[self._scaled.name]])
            self._scaled_matrix, matrix = Sparse(matrix * apart, self._device), csr_array(matrix * ~apart)
        self._tables = data.tables
        self._matrix, self._onto, self.rows = Sparse(matrix, self._device), None, len(data)
        designs = {block.name: own for block, own in data.parts}
        if any(isinstance(own, Picks) for own in designs.values()):
            onto = stacked(designs, self.blocks[: len(designs)], data.own.size)
            self._onto = Sparse(onto, self._device)
        self._bases = [(self.places[name], own) for name, own in designs.items() if isinstance(own, Basis)]
        self.trades = self.trade_signals = None
        if any(block.node is not None for block in self.blocks):
            trades = self._trades(loads)
            self.trades, self.trade_signals = (
                Sparse(part, self._device) for part in (trades, matrix @ trades)
            )

    @classmethod
    def of_scores(cls, data: ScoreData, table: Table) -> Self:
        """For one table, as if there were no other block."""
        return cls(replace(data, tables=(replace(table, loads=()),), parts=(), seen=()))

    def at(self, terms: Sequence[Terms], draws: slice = slice(None)) -> Self:
        """With any multipliers as they are in these draws of each table's terms."""
        design = copy.copy(self)
        if self._scaled is not None:
            factors: Any = list(map(self._scaled.multiplier, terms, self._tables))
            design._factor = torch.cat(factors, 1)[draws].T.contiguous()  # noqa: SLF001
        return design

    def signals(self, columns: Tensor, *, squared: bool = False) -> Tensor:
        """(X, n) -> (N, n)."""
        found = self._matrix.times(columns, squared=squared)
        if self._factor is None:
            return found
        return found.addcmul_(
            self._factor.square() if squared else self._factor,
            self._scaled_matrix.times(columns, squared=squared),
        )

    def totals(self, columns: Tensor, *, squared: bool = False) -> Tensor:
        """(N, n) -> (X, n): sums over the labels that each unknown is in."""
        found = self._matrix.times(columns, transposed=True, squared=squared)
        if self._factor is None:
            return found
        scaled = columns * (self._factor.square() if squared else self._factor)
        return found.add_(self._scaled_matrix.times(scaled, transposed=True, squared=squared))

    def expected(self, parts: Tensor) -> Tensor:
        """The parts' rows of some columns -> (U, n)."""
        found = [] if self._onto is None else [self._onto.times(parts)]
        found += [basis(parts[place].T).T for place, basis in self._bases]
        return sum(found[1:], found[0])

    def onto_parts(self, columns: Tensor, *, squared: bool = False) -> Tensor:
        """The transpose of :meth:`expected`."""
        found = columns.new_zeros((self.parts.stop, columns.shape[1]))
        if self._onto is not None:
            found = self._onto.times(columns, transposed=True, squared=squared)
        for place, basis in self._bases:
            found[place] = (Basis(basis.columns.square()) if squared else basis).totals(columns.T).T
        return found

    def stack(self, sites: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """(X, C) the unknowns of C draws of the sites, and their prior sds."""
        values = torch.cat([block.flat(sites[block.name]) for block in self.blocks], 1)
        sds, worth = (
            torch.cat([b.sd(sites).expand(len(values), -1) for b in self.blocks], 1),
            self._worth(sites),
        )
        return (values * worth).T.contiguous(), (sds * worth).T.contiguous()

    def unstack(self, unknowns: Tensor, sites: Mapping[str, Tensor]) -> Sites:
        values = unknowns.T / self._worth(sites)
        return {block.name: block.shaped(values[:, self.places[block.name]]) for block in self.blocks}

    def _worth(self, sites: Mapping[str, Tensor]) -> Tensor:
        found = torch.ones((len(sites[self.blocks[0].name]), self.size), device=self._device)
        for block in self.blocks:
            if (worth := block.worth(sites)) is not None:
                found[:, self.places[block.name]] = worth
        return found

    def _trades(self, loads: list[dict[str, Picks]]) -> csr_array:
        """(X, V) directions that the labels hardly see, along which conjugate gradients would creep.

        A score can rise while all that is added to it falls, such as its tastes. Values that are compared
        only with each other can rise together.
        """
        scores, found = np.arange(self.size)[self.scores], []
        for block in (block for block in self.blocks if block.node is not None):
            rows = np.concatenate([scores, np.arange(self.size)[self.places[block.name]]])
            columns = np.concatenate([scores - scores[0], block.node.cpu().numpy()])  # type: ignore[union-attr]
            found.append(coo_array((np.where(rows > scores[-1], -1.0, 1.0), (rows, columns))))
            found[-1].resize((self.size, len(scores)))
        pairs = [
            self.places[name].start + own.index[:, (own.weight[0] * own.weight[1] == -1)].cpu().numpy()
            for table in loads
            for name, own in table.items()
            if name in self.places and len(own.index) == 2
        ]
        if pairs:
            links = np.hstack(pairs)
            graph = csr_array((np.ones(links.shape[1]), tuple(links)), (self.size, self.size))
            linked = np.unique(links)
            group = np.unique(connected_components(graph, directed=False)[1][linked], return_inverse=True)[1]
            found.append(
                coo_array((np.ones(len(linked)), (linked, group)), (self.size, group.max(initial=0) + 1))
            )
        return csr_array(hstack(found))


class LinearGaussian:
    """Zero-mean, over a design's unknowns. Each column may have a precision of its own.

    Parameters
    ----------
    weights : (N, 1 or n)
        What each label tells about its signal. Their type sets the accuracy.
    sd : (X, 1 or n)
        The prior's. A score's is that of its own part.
    """

    def __init__(self, design: Design, weights: Tensor, sd: Tensor) -> None:
        self.design, self._weights = design, weights
        self._inverse_sd = sd.to(weights.dtype).reciprocal()
        self._prior = self._inverse_sd.square()
        self.information = design.totals(weights, squared=True)
        # A score follows its parts as far as its labels leave it free to. The rest is what they learn of it.
        self._follows = (self._prior / (self._prior + self.information))[design.scores]
        if design.parts.stop:
            told = self.information[design.scores] * self._follows
            self.information[design.parts] = design.onto_parts(told, squared=True)
        self.diagonal = self._prior + self.information

    def _coloured(self, scaled: Tensor) -> Tensor:
        """From a force on the items' own parts and the other blocks, to that on the unknowns. In place."""
        if (parts := self.design.parts).stop:
            scaled[parts] -= self.design.onto_parts(scaled[self.design.scores])
        return scaled

    def prior_times(self, columns: Tensor) -> Tensor:
        if (parts := self.design.parts).stop:
            columns = columns.clone()
            columns[self.design.scores] -= self.design.expected(columns[parts])
        return self._coloured(self._prior * columns)

    def labels_times(self, columns: Tensor) -> Tensor:
        return self.design.totals(self.design.signals(columns).mul_(self._weights))

    def times(self, columns: Tensor) -> Tensor:
        return self.labels_times(columns).add_(self.prior_times(columns))

    def _preconditioner(self, scores_held: bool) -> Callable[[Tensor], Tensor]:
        """A rough inverse: the diagonal's, where scores follow their parts, plus a step along each trade."""
        design, inverse = self.design, self.diagonal.reciprocal()
        if scores_held:
            inverse[: design.scores.stop] = 0
            return inverse.mul
        if design.trades is not None and design.trade_signals is not None:
            curvature = design.trades.times(self._prior, transposed=True, squared=True)
            curvature = (
                curvature + design.trade_signals.times(self._weights, transposed=True, squared=True) + 1e-12
            )

        def inverted(columns: Tensor) -> Tensor:
            found = inverse * columns
            if design.parts.stop:
                pull = design.onto_parts(self._follows * columns[design.scores])
                found[design.parts].addcmul_(inverse[design.parts], pull)
                found[design.scores].addcmul_(self._follows, design.expected(found[design.parts]))
            if design.trades is not None:
                found += design.trades.times(design.trades.times(columns, transposed=True).div_(curvature))
            return found

        return inverted

    def solve(self, target: Tensor, *, scores_held: bool = False) -> Tensor:
        """The inverse precision times the columns; or that of the seen blocks, with the scores held."""
        return self.iterate(target, None, scores_held=scores_held)[0]

    def iterate(
        self, target: Tensor, steps: int | None, *, scores_held: bool = False
    ) -> tuple[Tensor, Tensor, int]:
        """The solution, (n,) which of its columns are accurate, and the steps of conjugate gradients taken.

        Given a number of ``steps``, it never waits for the device to say whether it may stop.
        """
        inverted = self._preconditioner(scores_held)
        solution, residual = torch.zeros_like(target), target.clone()
        direction = inverted(residual)
        size = (residual * direction).sum(0)
        goal, tiny = _TOLERANCES[target.dtype] ** 2 * size, torch.finfo(target.dtype).tiny
        for done in range(1, 1 + (steps or _ITERATIONS)):
            image = self.times(direction)
            step = size / (direction * image).sum(0).clamp_min(tiny)
            solution.addcmul_(step, direction)
            residual.addcmul_(step, image, value=-1)
            scaled = inverted(residual)
            previous, size = size, (residual * scaled).sum(0)
            if steps is None and done % 3 == 0 and not bool((size > goal).any()):
                break
            direction = scaled.addcmul_(size / previous.clamp_min(tiny), direction)
        return solution, size <= goal, done

    def noise(self, count: int) -> Tensor:
        """Columns whose covariance is the precision."""
        like: dict[str, Any] = {"device": self._weights.device, "dtype": self._weights.dtype}
        white, along = (torch.randn((size, count), **like) for size in (self.design.size, len(self._weights)))
        return self._coloured(self._inverse_sd * white) + self.design.totals(along.mul_(self._weights.sqrt()))

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Draws, and the precision times each."""
        force = self.noise(count)
        return self.solve(force), force
