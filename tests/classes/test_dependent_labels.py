"""Hard items, misleading items, and what gold classes say of them."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import bayesgait as bg
from bayesgait.simulate import simulate_classes

FEW = {"draws": 200}
INDEPENDENT = FEW | {"classes": {"annotators": "confusion"}}


def simulated(**options):
    options = {"items": 600, "classes": 3, "annotators": [0.85] * 9, "answers": 7} | options
    return simulate_classes(new_items=0, inputs=None, **options)


def confidence_and_accuracy(fit, made, start=0):
    table = fit.classes()[start:]
    return table.filter(regex="^p_").max(axis=1).mean(), (
        table["label"] == made.truth["label"][start:]
    ).mean()


def gold_of(made, count):
    return made.truth[["item", "label"]][:count]


@pytest.fixture(scope="module")
def misled():
    made = simulated(hard=0.3, misleading=0.2)
    return made, bg.fit(made.labels, config=FEW), bg.fit(made.labels, gold=gold_of(made, 150), config=FEW)


def test_labels_show_how_many_items_are_hard(misled):
    def mistaken(fit):
        return 1 - fit.posterior.crowd.dependence.perception().diagonal().mean()

    assert mistaken(misled[1]) == pytest.approx(0.3 * 0.4, abs=0.05)
    assert mistaken(bg.fit(simulated().labels, config=FEW)) < 0.05


@pytest.mark.slow
def test_hard_items_help_to_predict_held_out_labels():
    labels = simulated(items=150, annotators=[0.95] * 20, answers=20, hard=0.3).labels
    train, test = labels[labels.index % 7 > 0], labels[labels.index % 7 == 0]

    def loss(config):
        table = bg.fit(train, config=config).predict(test)
        return -np.log([row[f"p_{row['label']}"] for _, row in table.iterrows()]).mean()

    assert loss({}) < loss(INDEPENDENT) - 0.03


def test_without_gold_the_crowds_error_is_the_priors_and_the_summary_says_so(misled):
    fit = misled[1]
    assert fit.posterior.draws["misleading_rate"].median() == pytest.approx(
        stats.beta(1, 24).median(), rel=0.4
    )
    assert "Assumed" in fit.summary()
    assert "--for-gold" in fit.summary()


def test_gold_shows_how_often_the_crowd_is_wrong(misled):
    made, without, fit = misled
    confidence, accuracy = confidence_and_accuracy(fit, made, 150)
    assert confidence == pytest.approx(accuracy, abs=0.07)
    assert confidence_and_accuracy(without, made, 150)[0] > accuracy + 0.08
    assert "From 150 gold items" in fit.summary()
    assert "Assumed" not in fit.summary()


@pytest.mark.parametrize(("classes", "seed"), [(2, 0), pytest.param(4, 1, marks=pytest.mark.slow)])
def test_independent_annotators_are_calibrated_once_gold_shows_the_crowd_right(classes, seed):
    made = simulated(items=1200, classes=classes, annotators=[0.9, 0.8, 0.8, 0.7, 0.6], answers=3, seed=seed)
    table = bg.fit(made.labels, gold=gold_of(made, 200)).classes()[200:]
    chance, right = table.filter(regex="^p_").max(axis=1), table["label"] == made.truth["label"][200:]
    gaps = (chance - right).groupby(pd.qcut(chance, 4, duplicates="drop"), observed=True).mean()
    assert gaps.abs().max() < 0.07
    assert chance.max() > 0.97


def test_gold_for_the_doubtful_items_does_not_make_the_rest_look_easy(misled):
    made, fit, _ = misled
    truth = made.truth.set_index("item")["label"]
    doubtful = fit.classes().nsmallest(100, "chance")["item"]

    again = bg.fit(made.labels, gold=truth[doubtful].reset_index(), config=FEW)
    before, after = (one.classes().set_index("item")["chance"].drop(doubtful).mean() for one in (fit, again))
    assert after < before + 0.02


def test_items_for_gold_are_the_doubtful_ones_and_spot_checks_of_every_class(misled):
    table, picked = misled[1].classes(), bg.suggest(misled[1], count=40, for_gold=True)
    doubt = pd.Series(stats.entropy(table.filter(regex="^p_"), axis=1), table["item"])
    assert picked["item"][:30].tolist() == doubt.nlargest(30).index.tolist()
    np.testing.assert_allclose(picked["gain"], doubt[picked["item"]], atol=1e-4)
    checks = table.set_index("item").loc[picked["item"][30:]]
    assert checks["label"].value_counts().tolist() == [4, 3, 3]
    assert checks["chance"].median() > 0.9


@pytest.mark.slow
def test_classes_that_look_alike_are_learned_and_have_the_less_confidence():
    random = np.random.default_rng(0)
    true = np.repeat(np.arange(400) % 4, 5)
    hard = np.repeat(random.random(400) < 0.5, 5) & (true >= 2)
    said = np.where(hard & (random.random(2000) < 0.4), 5 - true, true)
    said = np.where(random.random(2000) < 0.03, random.integers(4, size=2000), said)
    labels = pd.DataFrame({"item": np.arange(2000) // 5, "annotator": np.arange(2000) % 5, "label": said})
    fit = bg.fit(labels.assign(label="c" + labels["label"].astype(str)))
    assert fit.posterior.draws["lookalikes"][:, 2, 3].mean() > 0.8
    unanimous = (labels.groupby("item")["label"].nunique() == 1).to_numpy()
    confidence = fit.classes()[unanimous].groupby("label")["chance"].mean()
    assert confidence[["c0", "c1"]].min() > 0.97
    assert confidence[["c2", "c3"]].max() < 0.95


def test_mistakes_about_a_common_class_do_not_swamp_a_rare_one():
    random = np.random.default_rng(0)
    true = np.repeat(random.random(800) < 0.04, 5)
    said = true ^ (random.random(len(true)) < 0.03)
    labels = pd.DataFrame({"item": np.arange(4000) // 5, "annotator": np.arange(4000) % 5})
    table = bg.fit(labels.assign(label=np.where(said, "rare", "common"))).classes().sort_values("item")
    assert table["p_rare"].mean() == pytest.approx(true.mean(), abs=0.01)
    assert table["p_rare"][true[::5]].mean() > 0.8


@pytest.mark.slow
def test_replicated_labels_are_as_often_unanimous_as_the_real_ones():
    made = simulated(items=400, annotators=[0.95] * 10, answers=10, hard=0.3)
    real = (made.labels.groupby("item")["label"].nunique() == 1).mean()

    def replicated(config):
        fit = bg.fit(made.labels, config=config)
        chances = fit.posterior.label_probabilities(fit.labels, slice(20))
        return chances.unflatten(1, (400, 10)).prod(2).sum(-1).mean().item()

    assert replicated({}) == pytest.approx(real, abs=0.05)
    assert replicated(INDEPENDENT) < real - 0.1


def test_a_held_out_label_is_predicted_as_if_it_had_not_been_given(misled):
    posterior = misled[2].posterior
    votes, draw = posterior.votes, {name: value[3].double() for name, value in posterior.draws.items()}
    seen = torch.stack([(1 - h) * torch.eye(3) + h * draw["lookalikes"] for h in (0, 0.4)])
    answers, gold = seen[:, None] @ draw["confusion"], votes.gold[0]
    of_gold = (1 - draw["misleading"]) * torch.eye(3)[gold] + draw["misleading"] * draw["lookalikes"][:, gold]
    joint = draw["levels"] * draw["frequencies"] * of_gold
    for row in range(1, 7):
        joint = joint * answers[:, votes.annotator[row], :, votes.answer[row]]
    expected = torch.einsum("hc,hct->t", joint / joint.sum(), answers[:, votes.annotator[0]])
    np.testing.assert_allclose(posterior.held_out_probabilities(slice(3, 4))[0, 0], expected, rtol=1e-3)


@pytest.mark.parametrize("with_features", [pytest.param(False, marks=pytest.mark.slow), True])
def test_an_items_own_gold_does_not_reach_its_point_in_the_calibration_plot(with_features):
    made = simulate_classes(items=40, new_items=0, classes=3, annotators=[0.9] * 3, separation=8)
    gold = gold_of(made, 10)
    wrong = gold.assign(
        label=gold["label"].mask(
            gold.index == 0, made.truth["label"][gold["label"][0] != made.truth["label"]].iloc[0]
        )
    )
    options = (
        {"features": made.features, "config": {"classes": {"length": 1.0, "noise": 0.05}}}
        if with_features
        else {}
    )
    tables = [
        bg.fit(made.labels, gold=given, **options).posterior.gold_predictions for given in (gold, wrong)
    ]
    assert [table["right"][0] for table in tables] == [True, False]
    assert tables[0]["chance"][0] == pytest.approx(tables[1]["chance"][0], abs=0.03)
    assert tables[0]["chance"].max() < 0.99


def test_the_best_examples_are_unanimous_and_never_known_to_mislead(misled):
    made, without, fit = misled
    assert without.posterior.gold_predictions is None
    table = fit.posterior.best_examples(4)
    assert table["class"].value_counts().tolist() == [4] * 3
    votes = made.labels.merge(table, on="item")
    assert (votes["label"] == votes["class"]).all()
    assert not set(fit.posterior.best_examples(600)["item"]) & set(
        made.truth[:150].query("misleading and not hard")["item"][:5]
    )


def test_a_prior_that_nothing_would_use_is_refused():
    with pytest.raises(bg.InputError, match="misleading_prior"):
        bg.fit(simulated().labels, config={"classes": {"annotators": "flip", "misleading_prior": [1, 3]}})
