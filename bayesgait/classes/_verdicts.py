"""Judging annotators of classes by their confusion matrices."""

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._crowd import Crowd
from bayesgait.classes.annotators._flip import BOUNDS
from bayesgait.classes.annotators._matrices import Matrices
from bayesgait.core._errors import name_list
from bayesgait.core._ids import Ids
from bayesgait.runs._record import interval

VERDICT_DRAWS = 200
_FEWEST_LABELS = 10
_FEWEST_PAIRS = 200
"""With fewer pairs of labels on the same item, even a useful crowd could pass for guessers."""
_INFORMATIVE, _LEANING, _CONSTANT = 0.2, 0.2, 0.35
_COLLAPSED = 0.9


def annotator_table(
    votes: Votes, apparent: Tensor, crowd: Crowd, drawn: Matrices, level: float, *, with_inputs: bool
) -> pd.DataFrame:
    """One row per annotator, from S draws of their matrices.

    Reliability is the informedness, (P(right) - P(right by chance)) / (1 - sum of shares squared), if that is
    positive. Chance is the same answers given to other items. ``apparent`` (I, C) are the items' classes.
    """
    shares = (apparent.sum(0) + 0.5).float()
    shares /= shares.sum()
    perception, everyone = crowd.dependence.perception().float(), torch.arange(votes.annotators, device="cpu")
    usage = drawn.answers(everyone, (shares @ perception).expand(votes.annotators, -1))
    informedness = (drawn.right_answers(perception) - usage) @ shares / (1 - shares.square().sum())
    reliability = informedness.clamp(0, 1)
    lower, upper = np.quantile(reliability.numpy(), interval(level), axis=0)

    # A label says something of its annotator only if something else speaks of its item.
    compared = torch.ones_like(votes.item, dtype=torch.bool)
    if not with_inputs:
        pairs = (votes.item * votes.annotators + votes.annotator).unique() // votes.annotators
        shared = pairs.bincount(minlength=votes.items) > 1
        compared = (shared if votes.gold is None else shared | (votes.gold >= 0))[votes.item]
    enough = votes.annotator[compared].bincount(minlength=votes.annotators) >= _FEWEST_LABELS

    def chance(event: Tensor) -> Tensor:
        return event.float().mean(0)

    leaning = (usage - shares).amax(2)
    uninformative = chance(informedness.abs() < _INFORMATIVE)
    constant = chance(usage.amax(2) > shares.max() + _CONSTANT * (1 - shares.max())) > 0.9
    # One answer to everything shows no skill, and is a bias unless the class is so common as to explain it.
    most, favourite = votes.answer_counts().max(1)
    one_answer = most == votes.answer_counts().sum(1)
    constant |= one_answer & (shares[favourite] ** most < 0.01)
    rules = {
        "unsure": ~enough | votes.lone,
        "reversed": _swaps_names(votes, apparent) | (chance(informedness < -_INFORMATIVE) > 0.9),
        "random": (uninformative > 0.75) & ~constant,
        "biased": constant | (chance(leaning > _LEANING) > 0.9),
        "ok": (chance(reliability > _INFORMATIVE) > 0.75) & ~one_answer,
    }
    table = {
        "labels": votes.annotator.bincount(minlength=votes.annotators).numpy(),
        "reliability": reliability.mean(0).double().numpy(),
        "verdict": np.select([rule.numpy() for rule in rules.values()], list(rules), "unsure"),
        "reliability_lower": lower,
        "reliability_upper": upper,
        "accuracy": crowd.accuracy.double().numpy(),
        "bias": leaning.mean(0).double().numpy(),
        "favourite": (usage - shares).mean(0).argmax(1).numpy(),
    }
    return pd.DataFrame(table)


def agree_only_by_chance(votes: Votes) -> bool:
    """Whether an item's labels are no more alike than their annotators' habits make them, by a z-test.

    The model expects annotators to be useful, and on a small table of guesses it finds some classes anyway.
    """
    given = votes.answer_counts()
    usage = given / given.sum(1, keepdim=True).clamp(min=1)
    squares = usage.square().sum(1)
    spread = (squares - 2 * usage.pow(3).sum(1) + squares.square()).clamp(min=0).sqrt()[votes.annotator, None]
    residual = torch.nn.functional.one_hot(votes.answer, votes.classes) - usage[votes.annotator]

    def over_pairs(values: Tensor) -> float:
        totals = values.new_zeros(votes.items, values.shape[1]).index_add_(0, votes.item, values)
        return float(totals.square().sum() - values.square().sum()) / 2

    variance = over_pairs(spread)
    enough = over_pairs(torch.ones_like(spread)) >= _FEWEST_PAIRS
    return enough and variance > 1e-6 and over_pairs(residual) < 2 * variance**0.5


def bound_cautions(votes: Votes, accuracy: Tensor, names: Ids) -> list[str]:
    """For Eq. 4 as printed, whose labels count for nothing at the lowest of the (A,) accuracies it allows."""
    stuck = accuracy < (least := BOUNDS["paper"][0]) + 0.01
    if not stuck.any():
        return []
    remedy = "classes.annotators = 'flip' can use less accurate annotators."
    if (ignored := float(votes.workload[stuck].sum())) > _COLLAPSED:
        return [
            "Under Eq. 4 as printed, the accuracies fell to their bound, where labels count for nothing: "
            f"the classes are guesses. {remedy}"
        ]
    low = name_list(name for name, own in zip(names, stuck.tolist(), strict=True) if own)
    return [
        f"The accuracies of {low} are at Eq. 4's bound of {least}, so {ignored:.0%} of the labels "
        f"are ignored. {remedy}"
    ]


def _swaps_names(votes: Votes, probabilities: Tensor) -> Tensor:
    """(A,) whether their answers match the classes clearly better under some other pairing of the names."""
    classes, swaps = votes.classes, np.zeros(votes.annotators, dtype=bool)
    order, sizes = votes.annotator.argsort(stable=True), votes.annotator.bincount(minlength=votes.annotators)
    for annotator, rows in enumerate(order.split(sizes.tolist())):
        if (total := len(rows)) <= classes:
            continue
        counts = probabilities.new_zeros(classes, classes)
        table = counts.index_add_(0, votes.answer[rows], probabilities[votes.item[rows]]).T.numpy()
        # Beyond what the answers' and classes' shares would give anyway.
        excess = table - np.outer(table.sum(1), table.sum(0)) / total
        true, columns = linear_sum_assignment(excess, maximize=True)
        swaps[annotator] = excess[true, columns].sum() - excess.trace() > 3 * total**0.5 + classes
    return torch.from_numpy(swaps)
