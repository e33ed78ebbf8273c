"""Tables on which a fit could be certain and wrong, or too large to keep."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pyro.infer import Predictive

import bayesgait as bg
from bayesgait.classes.annotators import _logits
from bayesgait.core._runtime import isolated
from bayesgait.models import ClassModel
from bayesgait.simulate import simulate_classes
from bayesgait.simulate._classes import ask_crowd, make_crowd


def crowd(items, shares, accuracies, constant, answers, seed, slips=0.0):
    """Careful annotators, and then ``constant`` ones who say the first class, but for their ``slips``."""
    random, classes = np.random.default_rng(seed), len(shares)
    true = random.permutation(np.searchsorted(np.cumsum(shares), (np.arange(items) + 0.5) / items))
    same = np.tile((1 - slips) * np.eye(classes)[0] + slips / classes, (constant, classes, 1))
    confusion = np.concatenate([make_crowd(accuracies, classes)[1], same])
    item, who, answer = ask_crowd(true, confusion, answers or len(confusion), random)
    names = np.array([f"careful{n}" for n in range(len(accuracies))] + [f"same{n}" for n in range(constant)])
    return pd.DataFrame({"item": item, "annotator": names[who], "label": [f"c{n}" for n in answer]}), true


def accuracy(fit, true):
    table = fit.classes()
    return (table["label"].to_numpy() == [f"c{n}" for n in true[table["item"].astype(int)]]).mean()


@pytest.mark.parametrize(
    ("items", "shares", "accuracies", "constant", "answers", "slips"),
    [
        (16, [0.5, 0.5], [1, 1], 3, None, 0),
        (30, [0.5, 0.5], [1, 1], 7, None, 0),
        (60, [0.5, 0.5], [0.9] * 3, 4, None, 0),
        (60, [0.5, 0.5], [0.9] * 3, 6, None, 0.1),
        (100, [0.8, 0.2], [0.95] * 3, 5, None, 0),
        (40, [0.2] * 5, [0.85] * 2, 5, None, 0),
        (300, [1 / 3] * 3, [0.9] * 4, 6, 3, 0),
    ],
)
def test_a_majority_who_give_one_answer_do_not_win(items, shares, accuracies, constant, answers, slips):
    labels, true = crowd(items, shares, accuracies, constant, answers, 0, slips)
    careful = labels[labels["annotator"].str.startswith("careful")]
    counts = pd.crosstab(careful["item"], careful["label"])
    votes = counts.idxmax(axis=1)[counts.eq(counts.max(axis=1), axis=0).sum(axis=1) == 1]  # A tie is luck.
    fit = bg.fit(labels, config={"draws": 200})
    found = fit.classes().set_index("item")["label"][votes.index]
    expected = [f"c{n}" for n in true[votes.index]]
    assert (found == expected).mean() >= (votes == expected).mean() - 0.06
    verdicts = fit.annotators().set_index("annotator")["verdict"]
    assert set(verdicts.filter(like="same")) == {"biased"}
    assert set(verdicts.filter(like="careful")) == {"ok"}


def test_nor_do_they_with_features():
    labels, true = crowd(40, [0.5, 0.5], [0.95] * 2, 4, None, 0)
    features = pd.DataFrame({"item": range(40), "x": true + np.random.default_rng(0).normal(size=40)})
    assert accuracy(bg.fit(labels, features=features), true) > 0.85


@pytest.mark.slow
def test_annotators_who_rightly_say_one_thing_of_a_common_class_are_believed():
    labels, true = crowd(400, [0.96, 0.04], [0.99] * 60, 0, 3, 0)
    fit = bg.fit(labels)
    assert accuracy(fit, true) > 0.99
    assert "biased" not in set(fit.annotators()["verdict"])


@pytest.mark.parametrize(
    ("items", "classes", "annotators", "seed"),
    [(60, 2, 5, 0), pytest.param(100, 3, 30, 2, marks=pytest.mark.slow)],
)
def test_a_crowd_of_guessers_is_warned_of_and_a_weak_one_is_not(items, classes, annotators, seed, recwarn):
    shares = [1 / classes] * classes
    bg.fit(crowd(items, shares, [0.5 + 0.5 / classes] * annotators, 0, 5, seed)[0])
    assert not recwarn.list
    with pytest.warns(bg.BayesgaitWarning, match="by chance"):
        bg.fit(crowd(items, shares, [1 / classes] * annotators, 0, 5, seed)[0])


def test_gold_overturns_a_majority_who_have_the_classes_the_wrong_way_round():
    labels, true = crowd(100, [0.5, 0.5], [0.9, 0.9, 0.1, 0.1, 0.1], 0, None, 0)
    fit = bg.fit(labels, gold=pd.DataFrame({"item": range(20), "label": [f"c{n}" for n in true[:20]]}))
    assert accuracy(fit, true) > 0.95
    assert fit.annotators()["verdict"].tolist() == ["ok"] * 2 + ["reversed"] * 3


@pytest.mark.parametrize(
    ("items", "classes", "annotators", "seed"),
    [(30, 2, 1, 0), pytest.param(3000, 6, 40, 3, marks=pytest.mark.slow)],
)
def test_one_label_an_item_is_worth_the_priors_accuracy(items, classes, annotators, seed):
    labels, _ = crowd(items, [1 / classes] * classes, [0.7] * annotators, 0, 1, seed)
    fit = bg.fit(labels, config={"draws": 200})
    confidence = fit.classes().filter(regex="^p_").max(axis=1)
    data = ClassModel().prepare(bg.read_labels(labels[:30], scale=fit.labels.scale))
    with isolated(0):
        prior = Predictive(ClassModel(), num_samples=1000, parallel=True)(data, generate=True)
    right = prior["class"][:, data.votes.item] == prior["label"]
    assert confidence.mean() == pytest.approx(right.double().mean().item(), abs=0.08)
    assert confidence.max() < 0.9
    assert "No item has a second label" in fit.summary()
    people = fit.annotators()
    assert set(people["verdict"]) == {"unsure"}
    assert (people["reliability_upper"] - people["reliability_lower"]).min() > 0.4


@pytest.mark.parametrize(
    ("shares", "annotators"),
    [([0.98, 0.02], 10), ([0.98, 0.02], 1), pytest.param([0.7, 0.2, 0.1], 10, marks=pytest.mark.slow)],
)
def test_with_one_label_an_item_even_the_rarest_class_keeps_its_labels(shares, annotators):
    labels, _ = crowd(500, shares, [1.0] * annotators, 0, 1, 0)
    table = bg.fit(labels, config={"draws": 200}).classes().merge(labels, on="item")
    assert (table["label_x"] == table["label_y"]).all()


def test_ten_items_with_repeat_labels_do_not_erase_the_small_classes():
    labels, true = crowd(600, [0.7, 0.2, 0.1], [0.95] * 10, 0, 3, 0)
    labels = labels[(labels["item"] < 10) | ~labels["item"].duplicated()]
    table = bg.fit(labels, config={"draws": 200}).classes().set_index("item").sort_index()
    assert (table["label"].str[1].astype(int) == true)[true > 0].mean() > 0.9


@pytest.mark.slow
def test_a_fit_whose_matrices_stay_in_factors_does_all_that_others_do(monkeypatch, tmp_path):
    made = simulate_classes(items=150, new_items=0, answers=5)
    whole = bg.fit(made.labels)
    monkeypatch.setattr(_logits, "MOST_CELLS", 0)
    bg.fit(made.labels, out=tmp_path / "run", config={"draws": 200})
    fit = bg.load(tmp_path / "run")
    assert "confusion" not in fit.posterior.variables()
    assert fit.annotators()["verdict"].tolist() == whole.annotators()["verdict"].tolist()
    for ask in (lambda one: one.classes(), lambda one: one.confusion(), lambda one: one.predict(made.labels)):
        assert (ask(fit).filter(regex="^p_") - ask(whole).filter(regex="^p_")).abs().mean(axis=None) < 0.03
    assert fit.posterior.held_out_probabilities(slice(2)).sum(-1).numpy() == pytest.approx(1, abs=1e-4)


MEASURE = """
import resource, sys, bayesgait as bg
# Just enough sweeps for all the draws, which are what takes the memory.
bg.fit(sys.argv[1], out=sys.argv[2], config={"classes": {"max_sweeps": 9}}).summary()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="reads the peak memory from `resource`")
@pytest.mark.parametrize(("annotators", "classes", "seed"), [(1000, 60, 1)])
def test_many_annotators_and_classes_fit_and_save_within_two_gigabytes(annotators, classes, seed, tmp_path):
    random = np.random.default_rng(seed)
    true, item = random.integers(classes, size=1500), np.arange(4500) // 3
    answer = np.where(random.random(4500) < 0.85, true[item], random.integers(classes, size=4500))
    labels = {
        "item": item,
        "annotator": random.integers(annotators, size=4500),
        "label": [f"c{n}" for n in answer],
    }
    pd.DataFrame(labels).to_csv(tmp_path / "labels.csv", index=False)
    command = [sys.executable, "-c", MEASURE, tmp_path / "labels.csv", tmp_path / "run"]
    assert int(subprocess.run(command, capture_output=True, check=True).stdout) < 2e9
    assert accuracy(bg.load(tmp_path / "run"), true) > 0.9
