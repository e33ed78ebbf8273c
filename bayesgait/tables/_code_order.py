"""Noticing that ratings are a survey tool's codes, which need not run in the order of the choices."""

import numpy as np
from scipy.sparse import csr_array

from bayesgait.core._errors import warn
from bayesgait.core._labels import Labels
from bayesgait.tables._table import Table

_LEAST_GAIN = 0.07
_WELL_USED = 8


def check_order(labels: Labels, table: Table, *, survey: bool) -> None:
    """Refuse a survey, and warn of any other table, whose numbers agree far better in another order."""
    grades = np.array(labels.scale)[labels.answer]
    codes, answer, uses = np.unique(grades, return_inverse=True, return_counts=True)
    question = labels.attribute * len(labels.items) + labels.item
    order = _better_order(question, answer)
    if order is not None and _better_order(question, _one_way(labels.annotator, question, answer)) is None:
        order = None  # The ends go together only because some annotators reverse the scale.
    skips = (np.diff(codes) > 1) & (np.minimum(uses[1:], uses[:-1]) >= _WELL_USED)
    cause = "its numbers may be codes in another order than the choices, as Qualtrics gives them"
    if order is not None:
        cause += (
            f". The annotators agree better with --scale={','.join(map(str, codes[order]))} or its reverse: "
            f"check that in the form. If the numbers are grades, pass --scale={codes[0]}..{codes[-1]}."
        )
        table.fail(cause) if survey else warn(f"{table.name}: {cause}")
    elif survey and skips.any():
        warn(f"{table.name}: nobody answered {codes[skips.argmax()] + 1}, so {cause}. Pass --scale.")


def _one_way(annotator: np.ndarray, question: np.ndarray, answer: np.ndarray) -> np.ndarray:
    """The answers, with those turned round whose annotators go against the busiest one."""
    views = csr_array((answer - answer.mean(), (annotator, question)))
    against = (views @ views[[np.bincount(annotator).argmax()]].T).toarray()[:, 0] < 0
    return np.where(against[annotator], answer.max() - answer, answer)


def _better_order(question: np.ndarray, answer: np.ndarray) -> np.ndarray | None:
    """The order of the codes in which two answers about one item correlate most, if it is clearly better."""
    votes, sizes = csr_array((np.ones(len(answer)), (question, answer))), np.bincount(question)
    # How often two codes were given to one item. Each answer counts once, however many others the item has.
    weighted = csr_array(votes / np.maximum(sizes - 1, 1)[:, None])
    together = (votes.T @ weighted).toarray() - np.diag(weighted.sum(0))
    totals = together.sum(0)
    if len(totals) < 3 or totals.min() < 0.5:
        return None
    # Correspondence analysis: the first eigenvector is constant, and the second holds the best numbers.
    order = np.argsort(np.linalg.eigh(together / np.sqrt(np.outer(totals, totals)))[1][:, -2] / totals**0.5)
    places = np.array([np.arange(len(order)), np.argsort(order)], dtype=float)
    places -= np.average(places, 1, totals)[:, None]
    given, better = ((places @ together) * places).sum(1) / (places**2 @ totals)
    # Choosing the order gains this much on noise alone, as for the top eigenvalue of a random matrix.
    chance = 2.4 * np.sqrt(len(order) / (sizes @ (sizes - 1)) + 0.5 / totals.sum())
    if better - given < _LEAST_GAIN or np.arctanh(0.95 * better) - np.arctanh(0.95 * given) < chance:
        return None
    return order if (np.diff(order) > 0).mean() >= 0.5 else order[::-1]
