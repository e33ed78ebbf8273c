"""The evaluation criteria of Shehata et al. (sections 4.4 and 4.7.1)."""

import math

import numpy as np
import torch
from scipy import stats

from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.model._grades import Grades
from bayesgait.shehata._objective import jensen_shannon
from bayesgait.shehata._pairs import Pairs


def divergences(pairs: Pairs, consensus: np.ndarray) -> np.ndarray:
    """(P,) base-2 Jensen-Shannon divergences of (P, K) predictions from the annotators' shares."""
    return jensen_shannon(torch.tensor(pairs.shares.T), torch.tensor(consensus.T)).numpy() / math.log(2)


def empirical_transitions(pairs: Pairs) -> np.ndarray:
    """(R, A, K, K) shares of each annotator's answers given the majority's grade; NaN in rows with none."""
    labels, grades = pairs.labels, len(pairs.labels.scale)
    majority = pairs.majority[pairs.pair]
    as_shown = np.where(pairs.flipped, grades - 1 - majority, majority)
    counts = np.zeros((len(labels.attributes), len(labels.annotators), grades, grades))
    np.add.at(counts, (labels.attribute, labels.annotator, as_shown, labels.answer), 1)
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(-1, keepdims=True)


def fitted_transitions(fit: ScoreFit, labels: Labels) -> np.ndarray:
    """(R, A, K, K) the fit's mean matrices for these labels' attributes and annotators; NaN for strangers."""
    known, grades = fit.labels, len(fit.labels.scale)
    mean = np.eye(grades)
    if (found := fit.posterior.terms.get("transition")) is not None:
        own = (
            found.mean(0).unflatten(0, (len(known.annotators), -1)).expand(-1, len(known.attributes), -1, -1)
        )
        observation = fit.posterior.data.observation
        assert isinstance(observation, Grades)
        mean = np.stack([observation.matrices(own[:, at], at).numpy() for at in range(own.shape[1])], 1)
    matrices = np.full((len(known.annotators) + 1, len(known.attributes) + 1, grades, grades), np.nan)
    matrices[:-1, :-1] = mean  # Position -1, an unknown id's, keeps its NaN.
    annotator = positions(known.annotators, labels.annotators)
    return matrices[annotator, positions(known.attributes, labels.attributes)[:, None]]


def transition_errors(estimated: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (..., K, K) -> the root mean square and the Frobenius norm of the difference, over known entries.

    The paper says "Frobenius", and its figures are of the root mean square's size.
    """
    squares = np.square(estimated - truth)
    with np.errstate(invalid="ignore"):
        entries = np.isfinite(squares).sum((-2, -1))
        root_mean_square = np.sqrt(np.nansum(squares, (-2, -1)) / entries)
    return root_mean_square, root_mean_square * np.sqrt(entries)


def expectation_errors(pairs: Pairs, expected: np.ndarray) -> np.ndarray:
    """(P,) distances of the expected grades from the annotators' mean grades."""
    return np.abs(expected - pairs.shares @ np.array(pairs.labels.scale))


def paired_t_test(errors: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """t, and the one-sided p-value for ``errors`` being smaller. NaN if the differences never vary."""
    if len(errors) < 2 or np.ptp(errors - others) < 1e-12:
        return math.nan, math.nan
    result = stats.ttest_rel(errors, others, alternative="less")
    return float(result.statistic), float(result.pvalue)


def paper_metrics(
    pairs: Pairs, consensus: np.ndarray, answers: np.ndarray, transitions: np.ndarray
) -> dict[str, float | None]:
    """Means of the criteria, given (P, K), (N, K) and (R, A, K, K) predictions. None stands for undefined."""
    typical, norm = transition_errors(transitions, empirical_transitions(pairs))
    known = np.isfinite(typical)
    return {
        "pairs": len(pairs),
        "annotator_dependent_accuracy": float((answers.argmax(1) == pairs.labels.answer).mean()),
        "annotator_independent_accuracy": float((consensus.argmax(1) == pairs.majority).mean()),
        "jensen_shannon": float(divergences(pairs, consensus).mean()),
        "transition_error_rms": float(typical[known].mean()) if known.any() else None,
        "transition_error_frobenius": float(norm[known].mean()) if known.any() else None,
    }


def significance(pairs: Pairs, consensus: np.ndarray, other: np.ndarray) -> dict[str, float | None]:
    """Section 4.7.1 for two (P, K) predictions: a small p-value favours the first."""
    grades = np.array(pairs.labels.scale)
    found = paired_t_test(*(expectation_errors(pairs, own @ grades) for own in (consensus, other)))
    return {
        name: value if math.isfinite(value) else None
        for name, value in zip(("t", "p_value"), found, strict=True)
    }
