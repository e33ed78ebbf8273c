"""Signs that an inferred scale is wrong: attributes with ranges of their own, or codes in another order."""

import shlex

import numpy as np
from scipy.sparse import csr_array

from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels
from bayesgait.tables._table import Table

_ENOUGH_ANSWERS = 20
_SURPRISING_COUNT = 8
_MOST_FLAGS = 12
_LEAST_GAIN = 0.07
_WELL_USED = 8


def warn_of_ranges(labels: Labels, table: Table) -> None:
    """Say so if attributes that share an inferred scale plainly do not use the same part of it."""
    declared = labels.declared_scales or (labels.declared,) * len(labels.attributes)
    inferred = [at for at, names in enumerate(declared) if names is None]
    if len(inferred) < 2:
        return
    grades = np.array(labels.scale)[labels.answer]
    sizes = np.abs(grades) if labels.kind == "comparisons" else grades
    used = {labels.attributes[at]: sizes[labels.attribute == at] for at in inferred}
    low, high = min(map(np.min, used.values())), max(map(np.max, used.values()))
    if not any(_stops_short(own, low, high) for own in used.values()):
        return
    flags = [
        "--scale " + shlex.quote(f"{name}={_range(labels.kind, own, high)}") for name, own in used.items()
    ]
    shown = " ".join(flags[:_MOST_FLAGS]) + (" and so on" if len(flags) > _MOST_FLAGS else "")
    table.warn(
        f"the attributes use different ranges, but are read on one scale. If each has its own, "
        f"pass {shown}, adding any grade that nobody used. If they share one, pass "
        f"--scale={_range(labels.kind, np.array([low, high]), high)}."
    )


def _stops_short(sizes: Index, low: int, high: int) -> bool:
    """Whether answers cover a third of the range at most, or end inside it without tailing off."""
    counts = np.bincount(sizes - sizes.min())
    if len(sizes) >= _ENOUGH_ANSWERS and 3 * len(counts) <= high - low + 1:
        return True
    ends = [counts] * int(sizes.min() > low) + [counts[::-1]] * int(sizes.max() < high)
    return any(_next_count(*end[:3]) >= _SURPRISING_COUNT for end in ends)


def _next_count(last: int, before: int = 0, earlier: int = 0) -> float:
    """The answers that one more grade would have had, if the last three counts lay on a bell curve."""
    fall = last / max(last, before)
    # On such a curve the fall steepens, though noise in the counts may hide it.
    return last * fall * (min(0.6, fall * earlier / before) if earlier and before else 1)


def _range(kind: str, sizes: Index, highest: int) -> str:
    low, high = int(sizes.min()), int(sizes.max())
    if kind == "comparisons":
        top = max(high, 1)
        return ",".join(str(size) for size in range(-top, top + 1) if size) if low else f"-{top}..{top}"
    if low == high:
        low, high = (low - 1, high) if high == highest else (low, high + 1)
    return f"{low}..{high}"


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
        table.fail(cause) if survey else table.warn(cause)
    elif survey and skips.any():
        table.warn(f"nobody answered {codes[skips.argmax()] + 1}, so {cause}. Pass --scale.")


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
