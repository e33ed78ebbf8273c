"""The active-learning study's tasks: a pool with every answer that could be asked for, and a test set."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from bayesgait import InputError, read_labels
from bayesgait.active._paper import DensityGraph
from bayesgait.classes._annotator_fits import start_annotators
from bayesgait.classes._kernel import ClassKernel
from bayesgait.classes._votes import Votes
from bayesgait.classes.ep._kernel import learn_kernel
from bayesgait.core._ids import positions
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import Settings
from bayesgait.inputs._features import read_features
from bayesgait.inputs._input_map import InputMap
from bayesgait.simulate._classes import simulate_classes
from bayesgait.tables._truth import read_truth

# The annotators' accuracies are those of Long and Hua's section 5.1. The albums' separations put a classifier
# that has every true label near the paper's (RMGPC-GRD in its Table 2).
STAND_INS = {
    "E-Album": {
        "items": 145,
        "classes": 15,
        "separation": 4.8,
        "annotators": [0.9517, 0.7517, 0.8483, 0.9448, 0.9655, 0.9241, 0.9172],
    },
    "G-Album": {
        "items": 441,
        "classes": 13,
        "separation": 4.2,
        "annotators": [0.9841, 0.7937, 0.9433, 0.7506, 0.9796, 0.8707, 0.9410],
    },
    "ImageNet": {
        "items": 1000,
        "classes": 3,
        "separation": 3.4,
        "annotators": [0.9203, 0.9262, 0.9189, 0.9241, 0.9268, 0.9208, 0.9250],
        "test_share": 0.5,
    },
}
PILOT_SEED, PILOT_LABELS = 1000, 300


@dataclass(frozen=True)
class Source:
    """A stand-in, whose last ``irresponsible`` annotators guess or are ``half`` right; or three files."""

    name: str
    irresponsible: int = 0
    half: bool = False
    files: tuple[Path, Path, Path] | None = None
    digest: str = ""

    @property
    def accuracies(self):
        shape = STAND_INS[self.name]
        kept = shape["annotators"][: 7 - self.irresponsible]
        return kept + [0.5 if self.half else 1 / shape["classes"]] * self.irresponsible

    @property
    def title(self):
        kind = "half right" if self.half else "at random"
        return f"{self.name}, {self.irresponsible} {kind}" if self.irresponsible else self.name


@dataclass(frozen=True, eq=False)
class Task:
    """The first P items are the pool, and the rest the test set.

    ``answers`` is (P, A), with -1 where that annotator gave none. ``truth`` serves only to score.
    """

    blocks: dict
    answers: np.ndarray
    truth: np.ndarray
    classes: int

    def votes(self, asked):
        item, annotator = np.array(asked, dtype=np.int64).reshape(-1, 2).T
        columns = map(torch.tensor, (item, annotator, self.answers[item, annotator]))
        return Votes(*columns, *self.answers.shape, self.classes)

    def questions(self):
        return np.argwhere(self.answers >= 0)


@dataclass(frozen=True, eq=False)
class Space:
    """A task under its kernel: the pool's ``matrix``, the test's ``cross`` and ``variance``, and graphs."""

    points: np.ndarray
    matrix: torch.Tensor
    cross: torch.Tensor
    variance: torch.Tensor
    pool_graph: DensityGraph
    whole_graph: DensityGraph


@lru_cache(maxsize=2)
def make_task(source, seed, split=True):
    """Without ``split``, a stand-in's whole size goes to the pool."""
    if source.files:
        return _task(read_labels(source.files[0], kind="classes"), source.files[1], source.files[2], seed)
    shape = {"dimensions": 20, "answers": 7} | STAND_INS[source.name]
    shape["new_items"] = int(shape.pop("test_share", 0.4) * shape["items"]) if split else 100
    shape["items"] -= shape["new_items"] if split else 0
    made = simulate_classes(**shape | {"annotators": source.accuracies}, seed=seed)
    return _task(read_labels(made.labels), made.features, made.truth, seed)


def _task(labels, features, truth, seed):
    """A ``split`` column of train and test is followed. Without one, a random 40% are the test set."""
    truth = read_truth(truth)
    if "label" not in truth:
        raise InputError("The truth table needs the columns item and label.")
    if "split" in truth:
        test = (truth["split"] == "test").to_numpy()
    else:
        test = np.random.default_rng(seed).permutation(len(truth)) < 0.4 * len(truth)
    pool = ~test & (positions(labels.items, truth["item"]) >= 0)
    if not pool.any() or not test.any():
        raise InputError("The truth table needs some items that have labels, and some whose split is test.")
    order = truth.iloc[np.concatenate([np.flatnonzero(pool), np.flatnonzero(test)])]
    place = positions(tuple(order["item"][: pool.sum()]), labels.items)[labels.item]
    answers = np.full((pool.sum(), len(labels.annotators)), -1)
    answers[place[place >= 0], labels.annotator[place >= 0]] = labels.answer[place >= 0]
    features, runtime = read_features(features).select(order["item"]), Runtime()
    training = features.select(order["item"][: pool.sum()])
    mapping = InputMap.learn(training, encoder=None, settings=Settings().encoder, runtime=runtime)[0]
    blocks = mapping.apply(features, runtime)[0]
    return Task(blocks, answers, positions(labels.scale, order["label"]), len(labels.scale))


def pilot_kernel(source, labels):
    """The kernel that all methods share, learned from random labels of a draw that no curve uses."""
    task = make_task(source, PILOT_SEED)
    asked = np.random.default_rng(PILOT_SEED).permutation(task.questions())[:labels]
    blocks = {name: block[: len(task.answers)] for name, block in task.blocks.items()}
    dot = source.name == "ImageNet" and not source.files
    settings = Settings().classes.model_copy(
        update={"annotators": "confusion", "kernel": "dot" if dot else "rbf"}
    )
    with isolated(0):
        annotators = start_annotators(task.votes(asked), Settings(classes=settings), Runtime())
    kernel = learn_kernel(blocks, annotators.votes, annotators.log_weights, settings)
    lengths = tuple((name, float(f"{length:.3g}")) for name, length in kernel.lengths.items())
    return kernel.name, lengths, float(f"{kernel.noise:.3g}")


@lru_cache(maxsize=1)
def make_space(task, kernel):
    kernel = ClassKernel(kernel[0], dict(kernel[1]), kernel[2])
    points, size = kernel.points(task.blocks), len(task.answers)
    pool, test = points[:size], points[size:]
    graphs = (DensityGraph.build(part.numpy()) for part in (pool, points))
    return Space(pool.numpy(), kernel.matrix(pool), kernel.cross(test, pool), kernel.variance(test), *graphs)
