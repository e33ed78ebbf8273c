"""Judging annotators of classes by their confusion matrices."""

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from bayesgait.classes._consensus import Consensus
from bayesgait.classes._votes import Votes
from bayesgait.runs._record import INTERVAL

_DRAWS = 200
_FEWEST_LABELS = 10
_INFORMATIVE, _LEANING, _CONSTANT = 0.2, 0.2, 0.35


def annotator_table(
    votes: Votes, consensus: Consensus, confusion: Tensor, *, with_inputs: bool
) -> pd.DataFrame:
    """One row per annotator, from (S, A, C, C) draws of their matrices.

    Reliability is the absolute informedness, (P(right) - P(right by chance)) / (1 - sum of shares squared),
    where chance is the same answers given to other items. For a flip annotator it is (eps - 1/C) / (1 - 1/C).
    """
    shares = (consensus.probabilities.sum(0) + 0.5).float()
    shares /= shares.sum()
    matching = _matching(votes, consensus.probabilities)
    renames = (matching != torch.arange(votes.classes, device="cpu")).any(1)
    confusion = confusion[:_DRAWS]
    usage = shares @ confusion
    matching = matching.expand(len(confusion), -1, -1)
    right = confusion.gather(3, matching[..., None])[..., 0] @ shares
    informedness = (right - usage.gather(2, matching) @ shares) / (1 - shares.square().sum())
    reliability = informedness.abs().clamp(max=1)
    lower, upper = np.quantile(reliability.numpy(), INTERVAL, axis=0)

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
    uninformative = chance(reliability < _INFORMATIVE)
    constant = chance(usage.amax(2) > shares.max() + _CONSTANT * (1 - shares.max())) > 0.9
    rules = {
        "unsure": ~enough | votes.trusted,
        "random": (uninformative > 0.75) & ~constant,
        "biased": constant
        | renames
        | (chance(leaning > _LEANING) > 0.9)
        | (chance(informedness < -_INFORMATIVE) > 0.9),
        "ok": uninformative < 0.25,
    }
    table = {
        "labels": votes.annotator.bincount(minlength=votes.annotators).numpy(),
        "reliability": reliability.mean(0).double().numpy(),
        "verdict": np.select([rule.numpy() for rule in rules.values()], list(rules), "unsure"),
        "reliability_lower": lower,
        "reliability_upper": upper,
        "accuracy": consensus.crowd.accuracy.double().numpy(),
        "bias": leaning.mean(0).double().numpy(),
        "favourite": (usage - shares).mean(0).argmax(1).numpy(),
    }
    return pd.DataFrame(table)


def _matching(votes: Votes, probabilities: Tensor) -> Tensor:
    """(A, C) each annotator's answer for each class: the class itself, unless they clearly swap names."""
    classes = votes.classes
    counts = probabilities.new_zeros(votes.annotators * classes, classes)
    counts.index_add_(0, votes.annotator * classes + votes.answer, probabilities[votes.item])
    matching = np.tile(np.arange(classes), (votes.annotators, 1))
    for annotator, table in enumerate(counts.view(-1, classes, classes).mT.numpy()):
        total = table.sum()
        # Beyond what the answers' and classes' shares would give anyway.
        excess = table - np.outer(table.sum(1), table.sum(0)) / max(total, 1)
        rows, columns = linear_sum_assignment(excess, maximize=True)
        if excess[rows, columns].sum() - excess.trace() > 3 * total**0.5 + classes:
            matching[annotator] = columns
    return torch.from_numpy(matching)
