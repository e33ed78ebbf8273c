"""How far above its score each annotator puts each item, and what that would be without camps.

A *cell* is an annotator, an item and an attribute. Its *view* is one Fisher-scoring step from the score, with
the annotator's habits allowed for and their tastes summed out. Unlike a taste's posterior mean, it is linear
in the labels' noise, so tables of views with independent tastes can be simulated for the real design.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from bayesgait.checks._questions import Questions
from bayesgait.core._ids import Index
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.model._likelihood import fisher_information, slopes, without
from bayesgait.scores.model._tastes import taste_sd

_MOST_CELLS = 6_000
_DRAWS = 20
FEWEST_VIEWERS = 3
_LOUDEST = 3.0


def summing(group: Index, size: int) -> csr_array:
    """(size, n): adds up the rows of each group."""
    return csr_array((np.ones(len(group), np.float32), (group, np.arange(len(group)))), (size, len(group)))


class Views:
    """The C cells of the busiest annotators, in units of their attribute's sd of scores.

    Attributes
    ----------
    annotators : (B,), nodes : (U,)
        Positions among the annotators, and in the flattened (I, R) scores.
    row, column : (C,)
        Each cell's place among those.
    block : (C,)
        The same for one annotator's cells of one item, which a halo ties together.
    weight : (C, 1)
        The inverse variance of a view, if tastes are independent.
    observed : (C, 1)
    unit : (U,)
        The sd of the scores of each node's attribute.
    """

    def __init__(self, posterior: ScorePosterior, questions: Questions) -> None:
        labels, attributes = posterior.labels, len(posterior.labels.attributes)
        size = len(labels.items) * attributes
        # The fit's own sides, which the questions may have turned.
        nodes = np.concatenate([side.numpy() for side in posterior.data.sides])
        rows, signs = questions.sides[0], questions.facing(np.ones(len(labels)))
        keys, cell = np.unique(questions.labels.annotator[rows] * size + nodes, return_inverse=True)
        kept = _affordable(*np.divmod(keys, size))
        design = csr_array((signs, (rows, cell)), (len(labels), len(keys)))
        used = np.flatnonzero(abs(design[:, kept]).sum(1))
        self._design, self._kept = design[used], kept
        who, node = np.divmod(keys[kept], size)
        self.annotators, self.row = np.unique(who, return_inverse=True)
        self.nodes, self.column = np.unique(node, return_inverse=True)
        self.block = np.unique(who * size + node // attributes, return_inverse=True)[1]
        self.by_row, self.by_column = (
            summing(self.row, len(self.annotators)),
            summing(self.column, len(self.nodes)),
        )
        if not len(kept):
            return

        self._slope, self._information, self._taste = _derivatives(posterior, used)
        draws = posterior.score_draws[posterior.thinned(_DRAWS)].numpy()
        measured = posterior.counts > 0
        sd = np.sqrt((draws**2 * measured).mean(0).sum(0) / measured.sum(0).clip(min=1)).clip(min=1e-3)
        self.unit = sd[self.nodes % attributes]
        mentions = abs(self._design[:, kept])
        self._precision = (mentions.T @ self._information).clip(min=1e-6)[:, None]
        # A cell's own taste is in all of its labels, so more labels never take its variance away.
        shared = np.square(mentions.T @ (self._information * self._taste))
        shared -= mentions.T @ np.square(self._information * self._taste)
        self._scale = self.unit[self.column, None]
        variance = (self._precision + shared.clip(min=0)[:, None]) / np.square(self._precision)
        self.weight = (np.square(self._scale) / variance).astype(np.float32)
        panel = np.unique(who * attributes + node % attributes, return_inverse=True)[1]
        score = (draws.mean(0).ravel()[node][:, None] / self._scale).astype(np.float32)
        self._panel, self._by_panel = panel, summing(panel, panel.max() + 1)
        self._score = self._centred(score, self._by_panel, panel)
        self.observed = self._from(self._slope[:, None])

    def simulate(self, count: int, rng: np.random.Generator, shared: np.ndarray | None = None) -> np.ndarray:
        """(C, count) views with independent tastes, and perhaps a ``shared`` (C, 1 or count) part."""
        design, information = self._design, self._information[:, None]
        signal = self._taste[:, None] * (design @ rng.standard_normal((design.shape[1], count), np.float32))
        if shared is not None:
            signal = signal + design[:, self._kept] @ (shared * self._scale)
        sides = abs(design).sum(1)[:, None]
        noise = (information * (1 - information * sides * self._taste[:, None] ** 2)).clip(min=0)
        return self._from(
            information * signal + np.sqrt(noise) * rng.standard_normal(signal.shape, np.float32)
        )

    def _from(self, slope: np.ndarray) -> np.ndarray:
        """Views, less what an item's score and an annotator's severity and gain could take up."""
        views = (self._design.T @ slope)[self._kept] / self._precision / self._scale
        reach = _LOUDEST / np.sqrt(self.weight)
        views = self._centred(views.clip(-reach, reach).astype(np.float32), self._by_panel, self._panel)
        weighted = self.weight * self._score
        gain = (self.by_row @ (weighted * views)) / (self.by_row @ (weighted * self._score) + 1e-6)
        return self._centred(views - gain[self.row] * self._score, self.by_column, self.column)

    def _centred(self, values: np.ndarray, by_group: csr_array, group: Index) -> np.ndarray:
        return values - ((by_group @ (self.weight * values)) / (by_group @ self.weight + 1e-12))[group]

    def item_effects(self, loadings: np.ndarray, prior_sd: float) -> np.ndarray:
        """(U, F) in scores, given (B, F) loadings: a ridge regression of the labels themselves.

        A view from comparisons also holds the opposite of the other items' tastes, and this takes that out.
        """
        root, count = np.sqrt(self._information.clip(min=1e-9)), loadings.shape[1]
        cells = np.repeat(np.arange(len(self.row)), count)
        columns = (self.column[:, None] * count + np.arange(count)).ravel()
        spread = csr_array(((loadings[self.row] * self._scale).ravel(), (cells, columns)))
        design = (self._design[:, self._kept] @ spread) * root[:, None]
        found = lsqr(design, self._slope / root, damp=1 / prior_sd)[0]
        return found.reshape(-1, count) * self.unit[:, None]


def _affordable(who: Index, node: Index) -> Index:
    """The cells to use: those of the busiest annotators, for items that enough of them saw."""
    busy = np.bincount(who[np.bincount(node)[node] >= FEWEST_VIEWERS], minlength=who.max() + 1)
    order = np.argsort(-busy, kind="stable")
    count = max(10, int(np.searchsorted(busy[order].cumsum(), _MOST_CELLS, side="right")))
    kept = np.isin(who, order[:count]) & (busy[who] > 1)
    viewers = np.bincount(node[kept], minlength=node.max() + 1)
    order = np.argsort(-viewers, kind="stable")
    count = int(np.searchsorted(viewers[order].cumsum(), _MOST_CELLS, side="right"))
    return np.flatnonzero(kept & np.isin(node, order[:count]) & (viewers[node] >= FEWEST_VIEWERS))


def _derivatives(posterior: ScorePosterior, rows: Index) -> np.ndarray:
    """(3, n) each label's slope, its Fisher information, and the sd of its annotator's tastes."""
    data = without(posterior.data, "taste").rows(torch.from_numpy(rows))
    total, draws = torch.zeros(3, len(rows), device="cpu"), posterior.thinned(_DRAWS)
    for draw in draws:
        terms = {name: value[draw : draw + 1] for name, value in posterior.terms.items() if name != "taste"}
        total[0] += slopes(terms, data)[0]
        total[1] += fisher_information(terms, data)[0]
        if "taste_scale" in terms:
            total[2] += taste_sd(terms, data.habit, data.attribute)[0]
    return (total / len(draws)).numpy()
