"""Suggestions from real fits, and whole rounds of asking, answering and refitting."""

import json
import tracemalloc
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from exact_fit import comparisons, exact_fit
from scipy.sparse.csgraph import shortest_path

import bayesgait as bg
from bayesgait.core._labels import make_labels
from bayesgait.models import Term
from bayesgait.scores.study._study import Study
from bayesgait.simulate import simulate_classes, simulate_comparisons, simulate_ratings

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")
BRIEF = {"draws": 200, "svi": {"max_steps": 20}}


def keys(table):
    items = table[["first", "second"] if "first" in table else ["item"]].to_numpy().tolist()
    about = table.get("attribute", [None] * len(table))
    return set(zip(map(frozenset, items), table["annotator"], about, strict=True))


@pytest.fixture(scope="module")
def walks():
    made = simulate_comparisons(
        items=24,
        new_items=4,
        pairs=100,
        attributes=["arm_swing", "posture"],
        annotators=["careful", "careful", "random"],
        inputs="features",
    )
    return made, bg.fit(made.labels, config={"draws": 200, "svi": {"max_steps": 100}})


@pytest.fixture(scope="module")
def crowd():
    return simulate_classes(items=60, new_items=30, classes=3, annotators=[0.95, 0.9, 0.9, 1 / 3], answers=4)


def answered(questions, made):
    answers = pd.concat([made.labels, made.test])
    return questions[["item", "annotator"]].merge(answers, validate="one_to_one")


def test_pairs_are_new_varied_and_avoid_the_random_annotator(walks):
    made, fit = walks
    state = torch.get_rng_state()
    table = bg.suggest(fit, count=60)
    assert list(table) == ["first", "second", "annotator", "attribute", "label"]
    assert len(keys(table) - keys(made.labels)) == 60
    assert (table["annotator"] == "a03").mean() < 0.1
    assert table["attribute"].nunique() == 2
    assert len({*table["first"], *table["second"]}) > 16
    assert table.equals(bg.suggest(fit, count=60))
    assert torch.equal(state, torch.get_rng_state())


def test_new_items_annotators_and_attributes_join_in(walks):
    made, fit = walks
    with pytest.warns(bg.BayesgaitWarning, match="no labels of 'speed'"):
        table = bg.suggest(
            fit, count=60, features=made.features, annotators=["A01", "new"], attributes=["posture", "speed"]
        )
    assert table["attribute"].value_counts().to_dict() == {"posture": 30, "speed": 30}
    posture = table[table["attribute"] == "posture"]
    assert set(posture["annotator"]) == {"a01", "new"}
    assert {*posture["first"][:6], *posture["second"][:6]} >= set(made.test["first"])


def test_a_run_keeps_pairs_within_groups_until_none_is_left(walks):
    made, fit = walks
    items = pd.DataFrame({"item": fit.labels.items[:9], "patient": np.arange(9) // 3})
    patient = dict(items.to_numpy())
    with pytest.warns(bg.BayesgaitWarning, match="left to ask"):
        table = bg.suggest(fit, count=99, items=items, within="patient")
    inside = made.labels[made.labels["first"].map(patient) == made.labels["second"].map(patient)]
    assert len(table) == len(keys(table) - keys(inside)) == 9 * 3 * 2 - len(keys(inside))
    assert (table["first"].map(patient) == table["second"].map(patient)).all()


def test_a_fit_with_features_needs_them_for_new_items(walks):
    made, _ = walks
    fit = bg.fit(made.labels, features=made.features[:26], config=BRIEF)
    with pytest.raises(bg.InputError, match="Give their --features"):
        bg.suggest(fit, count=5, items=made.features["item"])
    table = bg.suggest(fit, count=12, features=made.features)
    assert {*table["first"], *table["second"]} >= set(made.features["item"][24:])


def test_a_point_estimate_and_another_kind_are_refused(walks):
    fit = walks[1]
    point = bg.ScoreFit(replace(fit.posterior, terms={k: v[:1] for k, v in fit.posterior.terms.items()}))
    with pytest.raises(bg.InputError, match="point estimate"):
        bg.suggest(point, count=5)
    with pytest.raises(bg.InputError, match="cannot suggest ratings"):
        bg.suggest(fit, count=5, kind="ratings")


def test_ten_thousand_items_need_no_table_of_all_pairs(walks):
    small, size = walks[1], 10_000
    chain = pd.DataFrame({"first": range(size - 1), "second": range(1, size), "label": [-3, 3, 0] * 3333})
    labels = make_labels("comparisons", chain.assign(annotator=["a01", "a02", "a03"] * 3333))
    noise = torch.randn(201, size, 1, generator=torch.Generator().manual_seed(0))
    terms = small.posterior.terms | {"score": noise[0] + noise[1:] / 2}
    fit = bg.ScoreFit(replace(small.posterior, terms=terms, study=Study((labels,))))
    tracemalloc.start()
    try:
        table = bg.suggest(fit, count=100)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len({*table["first"], *table["second"]}) > 150
    assert peak < size**2  # One byte for each pair.


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_a_judge_who_never_errs_is_asked_the_pairs_whose_order_is_open(seed):
    random = np.random.default_rng(seed)
    pairs = random.permuted(random.permutation(list(combinations(range(10), 2)))[:24], axis=1)
    table = pd.DataFrame(pairs, columns=["first", "second"]).assign(label=np.sign(pairs[:, 0] - pairs[:, 1]))
    below = np.zeros((10, 10))
    below[*np.sort(pairs).T] = 1
    unordered = np.triu(np.isinf(shortest_path(below)))
    asked = bg.suggest(bg.fit(table, seed=seed), count=5)[["first", "second"]].to_numpy(int)
    assert unordered[*np.sort(asked).T].sum() >= 4


def test_a_signal_term_decides_which_pairs_are_close():
    """Ages spread the items out, whose scores are all alike; only items 2 and 5 are of one age."""
    labels = comparisons(items=8, pairs=40, annotators=3, answers=1)
    score = 0.3 * np.random.default_rng(0).standard_normal((400, 8, 1))
    plain = exact_fit(labels, score=score).posterior
    term = Term("age", covariate=dict(enumerate([0, 1, 2, 3, 4, 2, 6, 7])))
    terms = plain.terms | {"age": torch.full((400,), 6.0)}
    fit = bg.ScoreFit(replace(plain, terms=terms, own_terms=(term,)))
    assert set(bg.suggest(fit, count=1, annotators=["new"]).iloc[0, :2]) == {2, 5}


def test_a_new_pair_of_eyes_is_preferred_only_if_people_have_tastes():
    made = simulate_comparisons(items=24, new_items=0, pairs=72, annotators=["careful"] * 4, taste=0.8)
    shares = {}
    for taste in (True, False):
        config = {
            "draws": 200,
            "svi": {"max_steps": 60},
            "chains": {"max_sweeps": 0},
            "scores": {"taste": taste},
        }
        fit = bg.fit(made.labels, config=config)
        asked = bg.suggest(fit, count=30, annotators=["a01", "a02", "a03", "a04", "new"])
        shares[taste] = (asked["annotator"] == "new").mean()
    assert shares[True] > 0.7
    assert shares[False] < 0.55


def test_a_learner_keeps_each_attributes_scale():
    scales = {"trunk": "none,mild,severe", "step": "1..5"}
    learner = bg.Learner("ratings", scale=scales, items=range(3), annotators=["ann"])
    table = learner.ask(6)
    answers = table.assign(rating=np.where(table["attribute"] == "trunk", "mild", "2"))
    learner.tell(answers[answers["attribute"] == "trunk"])
    with pytest.raises(bg.InputError, match="not on the scale"):
        learner.tell(table.assign(rating=5))
    with pytest.raises(bg.InputError, match="no entry for the attributes 'lean'"):
        learner.tell(table.assign(attribute="lean", rating=range(6)))
    learner.tell(answers[answers["attribute"] == "step"])
    saved = bg.Learner("ratings", scale=scales, labels=learner.labels.to_frame())
    handed = bg.Learner("ratings", scale="1..5", labels=learner.labels)
    handed.tell(answers.assign(annotator="bo"))
    for labels in (learner.labels, saved.labels, handed.labels):
        assert labels.scales == ((1, 2, 3, 4, 5), (1, 2, 3))
        assert labels.declared_scales[1] == ("none", "mild", "severe")


def test_a_learner_remembers_that_winners_were_listed_first():
    learner = bg.Learner("comparisons", scale="-1,1", items=list("abc"))
    learner.tell(pd.DataFrame({"first": ["a"], "second": ["b"], "label": [1]}))
    assert learner.labels.sided
    learner.tell(pd.DataFrame({"winner": ["a", "b"], "loser": ["c", "c"]}))
    learner.tell(pd.DataFrame({"first": ["c"], "second": ["b"], "label": [-1]}))
    assert not learner.labels.sided


def test_a_learner_of_ratings_asks_where_labels_are_few():
    made = simulate_ratings(items=12, new_items=0, annotators=["careful"] * 4)
    items = made.labels["item"].unique()
    known = made.labels[made.labels["item"].isin(items[3:]) | (made.labels["annotator"] == "a01")]
    known = known[known["annotator"] != "a04"]
    learner = bg.Learner("ratings", scale="1..7", labels=known, items=[*items, "new"], config=BRIEF)
    table = learner.ask(4)
    assert list(table) == ["item", "annotator", "attribute", "rating"]
    assert table["item"][0] == "new"
    assert set(table["item"]) <= {*items[:3], "new"}
    assert not keys(table) & keys(known)


def test_a_learner_of_pairs_reads_words_and_survives_a_bad_table():
    learner = bg.Learner("comparisons", scale="less,same,more", items=range(8), config=BRIEF)
    with pytest.raises(bg.InputError, match="nothing to fit"):
        learner.fit()
    asked = []
    for count in (12, 10):
        asked.append(table := learner.ask(count))
        with pytest.raises(bg.InputError, match="not on the scale"):
            learner.tell(table.assign(label="much more"))
        learner.tell(table.assign(label=np.where(table["first"] > table["second"], "more", "less")))
    assert len(learner.labels) == len(keys(pd.concat(asked).assign(annotator=""))) == 22
    saved = learner.labels.to_frame()
    assert bg.Learner("comparisons", scale="less,same,more", labels=saved).labels.to_frame().equals(saved)
    assert learner.fit() is learner.fit()
    scores = learner.fit().scores()
    assert scores["mean"].corr(scores["item"], method="spearman") > 0.9


@pytest.mark.slow
def test_a_learner_of_classes_finds_the_classes_and_drops_the_guesser(crowd):
    people, classes = list(crowd.annotators["annotator"]), sorted(crowd.truth["label"].unique())
    learner = bg.Learner("classes", scale=classes, features=crowd.features, annotators=people)
    asked = []
    for _ in range(6):
        asked.append(learner.ask(20))
        learner.tell(answered(asked[-1], crowd))
    assert len(keys(pd.concat(asked))) == 120
    assert (pd.concat(asked[3:])["annotator"] == people[3]).mean() < 0.15
    found = learner.fit().classes().merge(crowd.truth, on="item")
    assert (found["label_x"] == found["label_y"]).mean() > 0.88
    waiting, more = learner.ask(3), learner.ask(3, annotators=[people[0].upper(), "new"])
    assert set(more["annotator"]) <= {people[0], "new"}
    assert not keys(waiting) & keys(more)
    with pytest.raises(bg.InputError, match="'stranger' are missing from the features"):
        learner.tell(answered(waiting, crowd).assign(item="stranger"))


def test_a_learner_keeps_to_the_design_while_every_answer_is_the_same():
    labels = pd.DataFrame({"item": [0, 1, 2], "annotator": "ann", "label": "x"})
    learner = bg.Learner("classes", scale="x,y", labels=labels, items=range(5))
    assert sorted(learner.ask(2)[["item", "annotator"]].to_numpy().tolist()) == [[3, "ann"], [4, "ann"]]


def test_classes_without_inputs_ask_about_disputed_and_new_items():
    rows = [(item, person, "xy"[item % 2]) for item in range(20) for person in "ab"]
    rows[1] = (0, "b", "y")
    rows += [(item, "c", "xy"[item % 2]) for item in range(5, 20)]
    fit = bg.fit(pd.DataFrame(rows, columns=["item", "annotator", "label"]))
    assert set(bg.suggest(fit, count=2, items=range(21), annotators=["c"])["item"]) == {0, 20}
    with pytest.warns(bg.BayesgaitWarning, match="nothing left"):
        assert bg.suggest(fit, count=2, annotators=["a", "b"]).empty


@pytest.mark.slow
def test_the_papers_method_learns_its_q_table_over_rounds_of_commands(cli, crowd, tmp_path):
    crowd.features.to_csv(tmp_path / "features.csv", index=False)
    inputs, state = ["--features", tmp_path / "features.csv"], tmp_path / "state.json"
    options = [*inputs, "--method", "paper", "--count", 12, "--state", state, "--overwrite"]
    options += ["--out", tmp_path / "next.csv"]
    cli("suggest", "--kind", "classes", "--annotators", ",".join(crowd.annotators["annotator"]), *options)
    labels, agents, earlier = [], [], []
    for turn in range(3):
        labels.append(answered(pd.read_csv(tmp_path / "next.csv"), crowd))
        pd.concat(labels).to_csv(tmp_path / "labels.csv", index=False)
        cli("fit", tmp_path / "labels.csv", *inputs, *earlier, "--out", tmp_path / f"run{turn}")
        earlier = ["--from", tmp_path / f"run{turn}"]
        cli("suggest", tmp_path / f"run{turn}", *options)
        agents.append(json.loads(state.read_text())["agent"])
    assert pd.concat(labels).groupby("item").size().tolist() == [3] * 12
    assert [np.count_nonzero(agent["table"]) for agent in agents] == [0, 0, 1]
    cli("suggest", tmp_path / "run2", *options)
    assert json.loads(state.read_text())["agent"]["table"] == agents[-1]["table"]


def test_a_run_continues_when_labels_items_and_annotators_are_added(cli, walks, tmp_path):
    made, fit = walks
    fit.save(tmp_path / "first")
    made.features.to_csv(tmp_path / "features.csv", index=False)
    options = ["--items", tmp_path / "features.csv", "--annotators", "a01,a00", "--per-annotator", 30]
    result = cli("suggest", tmp_path / "first", *options, "--count", 70, "--out", tmp_path / "next.csv")
    assert "Only 60 of the 70" in result.stderr
    table, truth = pd.read_csv(tmp_path / "next.csv"), made.truth.set_index(["item", "attribute"])["score"]
    first, second = (
        truth[list(zip(table[side], table["attribute"], strict=True))] for side in ("first", "second")
    )
    table["label"] = ((first.to_numpy() - second.to_numpy()) / 0.7).round().clip(-3, 3).astype(int)
    pd.concat([made.labels, table]).to_csv(tmp_path / "labels.csv", index=False)
    options = ["--from", tmp_path / "first", "--set", "chains.max_sweeps=0"]
    cli("fit", tmp_path / "labels.csv", *options, "--out", tmp_path / "second")
    following = bg.load(tmp_path / "second")
    scores = following.scores().merge(made.truth)
    assert len(scores) == 2 * 28
    assert scores["mean"].corr(scores["score"]) > 0.95
    assert following.annotators().set_index("annotator")["verdict"][["a01", "a03"]].tolist() == [
        "ok",
        "random",
    ]
