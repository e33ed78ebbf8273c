"""Long and Hua's comparison classifiers, which see one label per item: its annotators' majority."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bayesgait.classes._votes import Votes
from bayesgait.core._errors import import_extra
from bayesgait.core._ids import Index

SPREADING = 0.8
"""The share of a node's label that comes from its neighbours."""
_COSTS = (1.0, 10.0, 100.0)


def majority_votes(votes: Votes, priority: NDArray[np.float64]) -> Votes:
    """One trusted annotator, who gives each labelled item its commonest label.

    ``priority`` (I, C), from 0 to 1, breaks ties. Held fixed, it keeps an item's label from changing while
    other items are labelled.
    """
    items = votes.informed()
    counts = votes.pool(torch.nn.functional.one_hot(votes.cells[1], votes.classes).double())
    winner = (counts + 0.5 * counts.new_tensor(priority))[items].argmax(1)
    return Votes(items, torch.zeros_like(items), winner, votes.items, 1, votes.classes)


def propagate(weights: csr_array, items: Index, labels: Index, classes: int) -> NDArray[np.float64]:
    """(I, C) label propagation (Zhou et al.'s form) from the labels of ``items``, over an (I, I) graph.

    A node that no label reaches is even between the classes.
    """
    spreading = import_extra("sklearn.semi_supervised", "studies").LabelSpreading
    given = np.full(weights.shape[0], -1)
    given[items] = labels
    model = spreading(kernel=lambda *_: weights.copy(), alpha=SPREADING, max_iter=200)
    model.fit(np.zeros((len(given), 1)), given)
    found = np.full((len(given), classes), 1e-12)
    found[:, model.classes_] += model.label_distributions_
    return found / found.sum(1, keepdims=True)


def svm_classes(matrix: NDArray[np.float64], labels: Index, cross: NDArray[np.float64]) -> Index:
    """(J,) a one-against-one SVM's classes, from the (L, L) kernel matrix and new items' (J, L) rows of it.

    The cost is chosen by three-fold cross-validation on the training labels.
    """
    selection = import_extra("sklearn.model_selection", "studies")
    machine = import_extra("sklearn.svm", "studies").SVC(kernel="precomputed")
    folds = selection.KFold(3, shuffle=True, random_state=0)
    return selection.GridSearchCV(machine, {"C": _COSTS}, cv=folds).fit(matrix, labels).predict(cross)
