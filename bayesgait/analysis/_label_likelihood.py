"""What the labels alone say about the scores: a Gaussian approximation with the fit's prior taken out."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, hstack
from scipy.sparse.linalg import cg, splu

from bayesgait.core._errors import FitError
from bayesgait.core._ids import Index
from bayesgait.scores._draws import ScoreDraws
from bayesgait.scores._likelihood import STEP, probabilities
from bayesgait.scores._result import ScoreFit
from bayesgait.scores._tastes import taste_sd

_FACTORISED = 4_000
_DRAWS = 40
_FLAT = 1e-5


@dataclass(frozen=True, eq=False)
class Likelihood:
    """exp(pull' x - x' precision x / 2), where x is I scores and then the annotators' tastes and offsets.

    The priors of those two are included. Tastes are kept because one annotator's many labels of an item are
    not so many opinions. Offsets are kept because an annotator who saw only one group of items, or always saw
    it on the left, can pass their lean off as a difference between the groups.
    """

    items: int
    precision: csr_array
    pull: np.ndarray

    def of(self, contrasts: csr_array, variance: float) -> tuple[np.ndarray, np.ndarray]:
        """The (P, P) precision and (P,) pull for P orthogonal combinations (P, I) of the scores.

        Whatever they leave undetermined is integrated out, with this prior variance for each score.
        """
        size = len(self.pull)
        posterior = self._with_prior(variance)
        rows = csr_array((contrasts.data, contrasts.indices, contrasts.indptr), (contrasts.shape[0], size))
        if self.items <= _FACTORISED:
            factor = splu(posterior.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
            solved = factor.solve(np.column_stack([self.pull, rows.T.toarray()]))
            mean, covariance = rows @ solved[:, 0], rows @ solved[:, 1:]
        else:
            mean = rows @ _solve(posterior, self.pull)
            columns = (rows[[at]].toarray()[0] for at in range(len(mean)))
            covariance = np.column_stack([rows @ _solve(posterior, column) for column in columns])
        precision = np.linalg.inv((covariance + covariance.T) / 2)
        return precision - np.diag(1 / (variance * contrasts.power(2).sum(1))), precision @ mean

    def of_items(self, items: Index, variance: float) -> tuple[np.ndarray, np.ndarray]:
        """:meth:`of` these items' own scores."""
        return self.of(indicators(items, self.items), variance)

    def of_each(self, variance: float) -> tuple[np.ndarray, np.ndarray]:
        """Each score's (I,) precision and pull, with the other scores held at their estimates."""
        estimate = _solve(self._with_prior(variance), self.pull)
        diagonal, links = self.precision.diagonal(), self.precision[: self.items, self.items :]
        own = (diagonal[: self.items] - links.power(2) @ (1 / diagonal[self.items :])).clip(min=0)
        return own, (self.pull - self.precision @ estimate)[: self.items] + own * estimate[: self.items]

    def given(self, items: Index, scores: np.ndarray, variance: float) -> np.ndarray:
        """The mean of all x, when these items have these scores."""
        mean, rest = np.zeros(len(self.pull)), np.setdiff1d(np.arange(len(self.pull)), items)
        mean[items] = scores
        if len(rest):
            left = (self.pull - self.precision @ mean)[rest]
            mean[rest] = _solve(self._with_prior(variance)[rest][:, rest], left)
        return mean

    def _with_prior(self, variance: float) -> csr_array:
        return (self.precision + diags_array((np.arange(len(self.pull)) < self.items) / variance)).tocsr()


def indicators(column: Index, columns: int) -> csr_array:
    """(N, columns) with a one in each row, or none where its column is negative."""
    rows = np.flatnonzero(column >= 0)
    return csr_array((np.ones(len(rows)), (rows, column[rows])), (len(column), columns))


def _solve(matrix: csr_array, vector: np.ndarray) -> np.ndarray:
    solution, failed = cg(matrix, vector, rtol=1e-7, M=diags_array(1 / matrix.diagonal()))
    if failed:
        raise FitError("The scores' covariance could not be solved for.")
    return solution


def score_likelihoods(fit: ScoreFit) -> list[Likelihood]:
    """One for each attribute, expanded about the fit's own posterior."""
    return [AttributeLabels(fit.posterior, at).likelihood() for at in range(len(fit.labels.attributes))]


class AttributeLabels:
    """One attribute's labels, whose signals are linear in a :class:`Likelihood`'s x.

    With (I,) ``panels``, numbered from 1, each panel of ratings may also be shifted freely.
    """

    def __init__(self, posterior: ScoreDraws, attribute: int, panels: Index | None = None) -> None:
        self._posterior, self._attribute = posterior, attribute
        self._data = data = posterior.data.rows((posterior.data.attribute == attribute).nonzero()[:, 0])
        self._draws = posterior.thinned(int(np.clip(5_000_000 // len(posterior.data) // 2 * 2, 20, _DRAWS)))

        def mean(name: str, part: Index | int | slice = slice(None)) -> np.ndarray:
            return posterior.terms[name][..., part][self._draws].double().mean(0).numpy()

        def signed(columns: list[Index], count: int) -> csr_array:
            sides = [indicators(column, count) for column in columns]
            return sides[0] if len(sides) == 1 else sides[0] - sides[1]

        items = [side.numpy() // data.attributes for side in data.sides]
        blocks = [(signed(items, data.items), mean("score", attribute), np.zeros(data.items))]
        if data.cells:
            own = np.flatnonzero(data.cells.attribute.numpy() == attribute)
            place = np.full(len(data.cells) + 1, -1)
            place[own] = np.arange(len(own))
            seen = [place[side.numpy().clip(max=len(data.cells))] for side in data.seen]
            sizes = {name: posterior.terms[name][self._draws] for name in ("taste_scale", "taste_size")}
            sd = taste_sd(sizes, data.cells.habit[own], data.cells.attribute[own]).double().numpy()
            blocks.append((signed(seen, len(own)), mean("taste", own), 1 / np.square(sd).mean(0)))
        if (spread := posterior.shared.get("offset_spread")) is not None:
            leans = indicators(data.habit.numpy(), data.habits) @ diags_array(1 / mean("acuity"))
            blocks.append((leans, mean("offset"), np.full(data.habits, 1 / float(spread.square().mean()))))
        if panels is not None and not posterior.paired and (others := panels.max() - 1) > 0:
            blocks.append(
                (indicators(panels[items[0]] - 2, others), np.zeros(others), np.full(others, _FLAT))
            )
        designs, centres, priors = zip(*blocks, strict=True)
        self._design = hstack(designs, format="csr")
        self._centre, self._prior = np.concatenate(centres), np.concatenate(priors)

    def likelihood(self, mean: np.ndarray | None = None, sds: np.ndarray | None = None) -> Likelihood:
        """A step of Fisher scoring, with each label's slope and information averaged over the fit's draws.

        The draws may first be moved to another ``mean`` of x, and stretched to other (I,) ``sds`` of the
        scores where those are not NaN.
        """
        posterior, data, design = self._posterior, self._data, self._design
        mean = self._centre if mean is None else mean
        scores = posterior.terms["score"][:, :, self._attribute][self._draws].double().numpy()
        scores = scores - scores.mean(1, keepdims=True)
        scores -= scores.mean(0)
        scores *= 0 if sds is None else np.nan_to_num(sds / scores.std(0).clip(min=1e-9) - 1)
        slope, information, done = np.zeros(len(data)), np.zeros(len(data)), 0
        rows = np.arange(len(data))
        for draws in posterior.draw_blocks(len(data) * data.grades, len(self._draws)):
            terms = {name: value[draws] for name, value in posterior.terms.items()}
            moved = (design[:, : data.items] @ scores[done : done + len(draws)].T).T
            shift = torch.from_numpy(moved + design @ (mean - self._centre)).float()
            high, low = (probabilities(terms, data, shift + step).relu() + 1e-12 for step in (STEP, -STEP))
            slope += (high[:, rows, data.answer] / low[:, rows, data.answer]).log().sum(0).numpy() / (
                2 * STEP
            )
            information += (high.sqrt() - low.sqrt()).square().sum((0, 2)).numpy() / STEP**2
            done += len(draws)
        precision = design.T @ diags_array(information / done) @ design
        pull = precision @ mean + design.T @ slope / done
        return Likelihood(data.items, (precision + diags_array(self._prior)).tocsr(), pull)
