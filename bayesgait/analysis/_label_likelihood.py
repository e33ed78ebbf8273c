"""What the labels alone say about the scores: a Gaussian approximation with the fit's prior taken out."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import cg, splu

from bayesgait.core._errors import FitError
from bayesgait.scores._likelihood import STEP, fisher_information, log_likelihood
from bayesgait.scores._result import ScoreFit

_FACTORISED = 4_000


@dataclass(frozen=True, eq=False)
class Likelihood:
    """exp(pull' x - x' precision x / 2), where x is I scores and then the annotators' offsets.

    The offsets' prior is included. They are kept because an annotator who saw only one group of items, or
    always saw it on the left, can pass their lean off as a difference between the groups.
    """

    items: int
    precision: csr_array
    pull: np.ndarray

    def of(self, contrasts: csr_array, variance: float) -> tuple[np.ndarray, np.ndarray]:
        """The (P, P) precision and (P,) pull for P orthogonal combinations (P, I) of the scores.

        Whatever they leave undetermined is integrated out, with this prior variance for each score.
        """
        size = len(self.pull)
        prior = diags_array(np.where(np.arange(size) < self.items, 1 / variance, 0.0))
        posterior = self.precision + prior
        rows = csr_array((contrasts.data, contrasts.indices, contrasts.indptr), (contrasts.shape[0], size))
        if size <= _FACTORISED:
            solved = splu(posterior.tocsc()).solve(np.column_stack([self.pull, rows.T.toarray()]))
            mean, covariance = rows @ solved[:, 0], rows @ solved[:, 1:]
        else:
            mean = rows @ _solve(posterior, self.pull)
            columns = (rows[[at]].toarray()[0] for at in range(len(mean)))
            covariance = np.column_stack([rows @ _solve(posterior, column) for column in columns])
        precision = np.linalg.inv((covariance + covariance.T) / 2)
        return precision - np.diag(1 / (variance * contrasts.power(2).sum(1))), precision @ mean


def _solve(matrix: csr_array, vector: np.ndarray) -> np.ndarray:
    solution, failed = cg(matrix, vector, rtol=1e-7, M=diags_array(1 / matrix.diagonal()))
    if failed:
        raise FitError("The scores' covariance could not be solved for.")
    return solution


def score_likelihoods(fit: ScoreFit) -> list[Likelihood]:
    """One for each attribute: a step of Fisher scoring from the posterior, with its other terms averaged."""
    labels, data = fit.labels, fit.posterior.data
    slope, information = _derivatives(fit)
    means = {
        name: fit.posterior.terms[name].mean(0).double().numpy() for name in ("score", "offset", "acuity")
    }
    spread = fit.posterior.shared.get("offset_spread")
    items, found = len(labels.items), []
    for attribute in range(len(labels.attributes)):
        rows = np.flatnonzero(labels.attribute == attribute)
        habit, ones = data.habit.numpy()[rows], np.ones(len(rows))
        entries = [(labels.item[rows], ones)]
        if labels.second is not None:
            entries.append((labels.second[rows], -ones))
        centre, prior = means["score"][:, attribute], np.zeros(items)
        if spread is not None:
            entries.append((items + habit, 1 / means["acuity"][habit]))
            centre = np.concatenate([centre, means["offset"]])
            prior = np.append(prior, np.full(data.habits, 1 / float(spread.square().mean())))
        columns, values = map(np.concatenate, zip(*entries, strict=True))
        design = csr_array(
            (values, (np.tile(np.arange(len(rows)), len(entries)), columns)), (len(rows), len(centre))
        )
        precision = design.T @ diags_array(information[rows]) @ design
        pull = precision @ centre + design.T @ slope[rows]
        found.append(Likelihood(items, (precision + diags_array(prior)).tocsr(), pull))
    return found


def _derivatives(fit: ScoreFit) -> tuple[np.ndarray, np.ndarray]:
    """(N,) posterior means of each label's log-likelihood slope and Fisher information, along its signal."""
    data = fit.posterior.data
    assert data.answer is not None
    count = min(fit.posterior.draw_count, max(20, 5_000_000 // len(data) // 2 * 2))
    slope, information = torch.zeros((2, len(data)), dtype=torch.float64, device="cpu")
    for draws in fit.posterior.draw_blocks(len(data) * data.grades, count):
        terms = {name: value[draws] for name, value in fit.posterior.terms.items()}
        high, low = (log_likelihood(terms, data, data.answer, shift) for shift in (STEP, -STEP))
        slope += (high - low).sum(0) / (2 * STEP)
        information += fisher_information(terms, data).sum(0)
    return slope.numpy() / count, information.numpy() / count
