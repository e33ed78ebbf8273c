"""One loop for every method of asking for class labels: a model, a chooser, and what is chosen actively."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from _active_data import make_space, make_task
from _active_voting import majority_votes, propagate, svm_classes

from bayesgait.active._beliefs import BOTH, Active, Panel, entropy
from bayesgait.active._classes import choose_classes
from bayesgait.active._paper import ANNOTATORS_PER_ITEM, choose_by_criteria
from bayesgait.active._qlearning import Agent
from bayesgait.classes._annotator_fits import start_annotators
from bayesgait.classes._argmax import argmax_probabilities, with_outliers
from bayesgait.classes.ep._gem import fit_gem
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import Settings, read_settings

FIRST_ITEMS = 4
"""All methods start from the same few items, labelled by everyone."""
ITEMS, LABELS = 4, 24
"""A round of the paper's methods is so many items, and a round of ours so many labels."""
_RECIPE = Path(__file__).resolve().parents[1] / "models" / "marmgpc.toml"
_BRIEF = {"tolerance": 0.02, "schedule": "parallel"}
_INDEPENDENT = {"classes": {"annotators": "confusion"}}
MODELS = {
    "default": read_settings().classes,
    "printed": read_settings(_RECIPE).classes,
    "normalised": read_settings(_RECIPE, {"classes": {"annotators": "flip"}}).classes,
    "robust": read_settings(_INDEPENDENT).classes,
    "standard": read_settings(_INDEPENDENT, {"classes": {"outliers": False}}).classes,
}


@dataclass(frozen=True)
class Method:
    """``chooser`` is information or criteria. With ``vote``, all label an item and the majority counts."""

    model: str
    chooser: str
    active: Active = BOTH
    vote: bool = False


_HALVES = {
    "ASAA": BOTH,
    "ASRA": Active(True, False),
    "RSAA": Active(False, True),
    "RSRA": Active(False, False),
}
OURS = dict(zip(("default", "items only", "annotators only", "random"), _HALVES.values(), strict=True))
METHODS = {
    **{name: Method("default", "information", active) for name, active in OURS.items()},
    **{f"printed-{name}": Method("printed", "criteria", active) for name, active in _HALVES.items()},
    **{f"MARMGPC-{name}": Method("normalised", "criteria", active) for name, active in _HALVES.items()},
    "RMGPC-MVAS": Method("robust", "criteria", Active(True, False), vote=True),
    "RMGPC-MVRS": Method("robust", "criteria", Active(False, False), vote=True),
    "RALF-MVAS": Method("propagation", "criteria", Active(True, False), vote=True),
    "RALF-MVRS": Method("propagation", "criteria", Active(False, False), vote=True),
}


def predict(posterior, cross, variance):
    """(J, C) Eq. 12, from (J, I) covariances with all I items of EP's fit, and (J,) prior variances."""
    scores = posterior.gaussian.predict(cross[:, posterior.items].double(), variance.double())
    return with_outliers(argmax_probabilities(*scores), posterior.rate)


def pool_probabilities(posterior, covariance):
    """(I, C) for every item of EP's fit: q(y) where there are labels, and Eq. 12 elsewhere."""
    known, rest = posterior.moments.probabilities, torch.ones(len(covariance), dtype=torch.bool)
    rest[posterior.items] = False
    found = known.new_empty(len(covariance), known.shape[1])
    found[posterior.items] = known
    found[rest] = predict(posterior, covariance[rest], covariance.diagonal()[rest])
    return found


class Process:
    """The robust multi-class GP, fitted by GEM. As in ``Learner``, only EP's sites are carried on."""

    def __init__(self, space, settings):
        self.space, self.posterior, self.pool = space, None, None
        self.settings = Settings(draws=40, classes=settings)

    def update(self, votes):
        with isolated(0):
            annotators = start_annotators(votes, self.settings, Runtime())
            self.posterior = fit_gem(
                self.space.matrix, annotators, start=self.posterior and self.posterior.sites
            )
            self.crowd = annotators.consensus(self.posterior.expected).crowd()
        self.pool = pool_probabilities(self.posterior, self.space.matrix).numpy()

    def test(self):
        return predict(self.posterior, self.space.cross, self.space.variance).numpy()


class Propagation:
    """RALF's classifier. Its graph holds the test items too, without their labels."""

    def __init__(self, space):
        self.weights = space.whole_graph.weights

    def update(self, votes):
        self.everyone = propagate(self.weights, votes.item.numpy(), votes.answer.numpy(), votes.classes)
        self.pool = self.everyone[: votes.items]

    def test(self):
        return self.everyone[len(self.pool) :]


def _accuracies(task, model):
    right = np.concatenate([model.pool, model.test()]).argmax(1) == task.truth
    return {"pool": right[: len(task.answers)].mean(), "test": right[len(task.answers) :].mean()}


def learning_curve(source, kernel, method, seed, budget):
    """Accuracies as labels are bought, and whom each was bought from.

    The paper compares methods at equal numbers of items, so its methods go on until they have both
    ``budget`` labels and a third as many items.
    """
    task, method = make_task(source, seed), METHODS[method]
    space = make_space(task, kernel)
    random = np.random.default_rng([seed, 7])
    priority = random.random((len(task.answers), task.classes))
    allowed = task.answers >= 0
    first = random.permutation(len(allowed))[:FIRST_ITEMS]
    asked = [(item, person) for item in first for person in np.flatnonzero(allowed[item])]
    by_item = method.chooser == "criteria"
    # A method that chooses nothing needs its model only to be evaluated.
    often = by_item and any(method.active)
    if method.model == "propagation":
        model = Propagation(space)
    else:
        model = Process(space, MODELS[method.model].model_copy(update=_BRIEF))
    agent, rows = Agent(), []
    shared = {"room": np.full(allowed.shape[1], allowed.size), "random": random, "active": method.active}
    while True:
        allowed[tuple(np.transpose(asked))] = False
        taken = np.array(list(dict(asked)))
        enough = not by_item or len(taken) >= min(budget / ANNOTATORS_PER_ITEM, len(allowed))
        done = not allowed.any() or (len(asked) >= budget and enough)
        look = done or not by_item or len(taken) % (2 * ITEMS) == FIRST_ITEMS
        if look or often:
            votes = task.votes(asked)
            model.update(majority_votes(votes, priority) if method.vote else votes)
        if look:
            rows.append({"labels": len(asked), "items": len(taken)} | _accuracies(task, model))
        if done:
            return {"curve": rows, "annotators": [int(person) for _, person in asked]}
        labels = np.bincount(np.array(asked)[:, 1], minlength=allowed.shape[1])
        panel = None if method.vote else Panel.of(model.crowd, np.arange(len(labels)), labels)
        if not by_item:
            count = (budget - len(asked)) % LABELS or LABELS
            found = choose_classes(model.pool, panel, allowed, count, points=space.points, **shared)
            asked += [question[:2] for question in found]
            continue
        total = entropy(model.pool).sum()
        agent, criteria = agent.learn(total).act(total, random)
        per_item = allowed.shape[1] if method.vote else ANNOTATORS_PER_ITEM
        options = {"criteria": criteria, "graph": space.pool_graph, "taken": taken, "per_item": per_item}
        found = choose_by_criteria(
            model.pool,
            panel,
            allowed,
            ITEMS * per_item,
            printed=method.model == "printed",
            **shared,
            **options,
        )
        kept = list(dict(found))[:ITEMS]
        asked += [question for question in found if question[0] in kept]


def one_against_the_rest(space, votes):
    """The test items' classes, from a binary GP without outliers for each class."""
    chances = []
    for one in range(votes.classes):
        model = Process(space, MODELS["standard"].model_copy(update=_BRIEF))
        model.update(replace(votes, answer=(votes.answer == one).long(), classes=2))
        chances.append(model.test()[:, 1])
    return np.argmax(chances, axis=0)


def all_labels(source, kernel, seed):
    """Table 2: test accuracy when the whole pool is labelled by everyone."""
    task = make_task(source, seed)
    space = make_space(task, kernel)
    votes, size = task.votes(task.questions()), len(task.answers)
    voted = majority_votes(votes, np.random.default_rng(seed).random((size, task.classes)))
    known = np.flatnonzero(task.truth[:size] >= 0)
    true = type(votes)(*map(torch.tensor, (known, 0 * known, task.truth[known])), size, 1, task.classes)
    found = {"SVM-MV": svm_classes(space.matrix.numpy(), voted.answer.numpy(), space.cross.numpy())}
    found["SMGPC-MV"] = one_against_the_rest(space, voted)
    for name, settings, given in (
        ("RMGPC-MV", "robust", voted),
        ("RMGPC-GRD", "robust", true),
        ("printed", "printed", votes),
        ("MARMGPC", "normalised", votes),
        ("default", "default", votes),
    ):
        model = Process(space, MODELS[settings].model_copy(update=_BRIEF))
        model.update(given)
        found[name] = model.test().argmax(1)
    return {name: (classes == task.truth[size:]).mean() for name, classes in found.items()}


def warm_update(source, kernel, seed):
    """CPU seconds to take in one more item, warm and cold, with every item but the last labelled by three."""
    task = make_task(source, seed, split=False)
    space = make_space(task, kernel)
    random, settings = np.random.default_rng(seed), read_settings({"classes": {"annotators": "flip"}}).classes
    people = random.random(task.answers.shape).argsort(1)[:, :ANNOTATORS_PER_ITEM]
    asked = [(item, person) for item, own in enumerate(people) for person in own]

    def fit(asked, start):
        annotators = start_annotators(task.votes(asked), Settings(classes=settings), Runtime())
        return fit_gem(space.matrix, annotators, start=start)

    before = fit(asked[:-ANNOTATORS_PER_ITEM], None)
    row, found = {}, {}
    for name, start in (("cold", None), ("warm", before.sites)):
        began = time.process_time()
        posterior = fit(asked, start)
        row |= {f"{name} seconds": time.process_time() - began, f"{name} sweeps": len(posterior.changes)}
        found[name] = (
            pool_probabilities(posterior, space.matrix),
            predict(posterior, space.cross, space.variance),
        )
    gaps = [float((warm - cold).abs().max()) for warm, cold in zip(*found.values(), strict=True)]
    ratio = row["cold seconds"] / row["warm seconds"]
    return row | {"speed-up": ratio, "largest gap, labelled": gaps[0], "largest gap, new": gaps[1]}
