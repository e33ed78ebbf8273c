import json
import warnings
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from exact_trial import rated, trial_table
from scipy.stats import spearmanr

import bayesgait as bg
from bayesgait.analysis._folds import make_folds, subset
from bayesgait.analysis._held_out import held_out_measures
from bayesgait.analysis._predictions import losses
from bayesgait.inputs._clusters import look_alikes, tight_clusters
from bayesgait.simulate._write import write_simulation


def value(found, model, measure):
    return found.measures.set_index(["model", "measure"]).loc[(model, measure), "value"]


def test_no_subject_is_on_both_sides_of_a_fold():
    labels = bg.read_labels(bg.simulate.simulate_comparisons(items=30, pairs=200).labels)
    subject = pd.Series(np.arange(30) % 9, labels.items)
    folds = make_folds([labels], "subject", subject.to_numpy(), 3, 0)
    held = []
    for fold in range(3):
        train, test = (subset(labels, rows) for rows in folds.split(labels, fold))
        assert set(subject[list(train.items)]).isdisjoint(subject[list(test.items)])
        assert test.to_frame().equals(labels.select(folds.split(labels, fold)[1]).to_frame())
        held += subject[list(test.items)].unique().tolist()
    assert sorted(held) == list(range(9))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group": "subject"}, "--items, which is not given"),
        (
            {"items": pd.DataFrame({"item": ["a"], "subject": [1]}), "group": "subject"},
            "no 'subject' for .*'b'",
        ),
        ({"by": "item", "folds": 4}, "from 2 to 3"),
        ({"by": "annotator"}, "only one annotator"),
        ({"by": "row"}, "not 'row'"),
    ],
)
def test_folds_that_cannot_be_made(options, cause):
    with pytest.raises(bg.InputError, match=cause):
        bg.cross_validate(pd.DataFrame({"item": list("abc"), "rating": [1, 2, 3]}), **options)


def test_measures_and_standard_errors_against_formulas():
    rng = np.random.default_rng(0)
    chance = np.repeat(rng.uniform(0.1, 0.9, 50), 8)
    table = pd.DataFrame({"item": np.repeat(np.arange(50), 8), "annotator": np.tile(np.arange(8), 50)})
    labels = bg.read_labels(table.assign(rating=1 + (rng.random(400) < chance)))
    model, even = np.c_[1 - chance, chance], np.full((400, 2), 0.5)
    models = {
        "model": pd.DataFrame({"loss": losses(model, labels.answer), "expected": model @ [1, 2]}),
        "even": pd.DataFrame({"loss": losses(even, labels.answer)}),
    }
    found = held_out_measures(labels, np.zeros(400, int), np.c_[labels.item, labels.item], models, 0)
    found = found.query("model == 'model'").set_index("measure")
    by_item = -np.log(model[np.arange(400), labels.answer]).reshape(50, 8).mean(1)
    assert found["value"]["gain"] == pytest.approx(np.log(2) - by_item.mean())
    assert found["se"]["log_loss"] == pytest.approx(by_item.std(ddof=1) / np.sqrt(50), rel=0.12)
    assert found["value"]["spearman"] == pytest.approx(
        spearmanr(chance[::8], labels.answer.reshape(50, 8).mean(1))[0]
    )


@pytest.mark.slow
def test_features_that_only_name_the_subject_gain_nothing_across_subjects():
    rng = np.random.default_rng(0)
    subject = np.arange(80) // 5
    features = (rng.standard_normal((16, 30))[subject] + 0.05 * rng.standard_normal((80, 30)), np.arange(80))
    item, annotator = np.indices((80, 3)).reshape(2, -1)
    label = np.where((subject[item] % 2 == 0) ^ (rng.random(240) < 0.1), "limp", "walk")
    labels = pd.DataFrame({"item": item, "annotator": annotator, "label": label})
    items = pd.DataFrame({"item": np.arange(80), "subject": subject})
    leaky = bg.cross_validate(labels, features=features, folds=2, subject="item")
    assert value(leaky, "with features", "accuracy") > 0.85
    for told, by in (
        ({"items": items}, "subject"),
        ({"items": items, "group": "subject"}, "subject"),
        ({}, "cluster"),
    ):
        honest = bg.cross_validate(labels, features=features, folds=2, **told)
        assert honest.by == by
        assert value(honest, "with features", "accuracy") < 0.7
        assert honest.measures.query("measure == 'gain'").eval("value / se").iloc[0] < 2
        assert honest.predictions["item"].tolist() == item.tolist()
        assert (honest.predictions.groupby(subject[item])["fold"].nunique() == 1).all()
    assert "look alike" in honest.summary()


@pytest.mark.parametrize("columns", [2, 6, 40])
def test_independent_items_and_a_few_classes_are_not_tight_clusters(columns):
    rng = np.random.default_rng(0)
    for count in (20, 90, 300):
        assert tight_clusters(rng.lognormal(size=(count, columns))) is None
        assert (
            tight_clusters(rng.normal(size=(count, columns)) + 9 * rng.integers(3, size=(count, 1))) is None
        )


def test_clusters_are_found_among_more_items_than_are_compared_at_once(monkeypatch):
    monkeypatch.setattr("bayesgait.inputs._clusters._AT_ONCE", 100)
    rng, subject = np.random.default_rng(0), np.arange(300) % 100
    found = tight_clusters(rng.normal(size=(100, 10))[subject] + 0.1 * rng.normal(size=(300, 10)))
    assert (pd.Series(found).groupby(subject).nunique() == 1).mean() > 0.8
    assert (pd.Series(subject).groupby(found).nunique() == 1).mean() > 0.8


def test_a_subjects_walks_look_alike_under_a_larger_change_from_day_to_day():
    rng, subject = np.random.default_rng(0), np.arange(160) // 4
    points = rng.normal(size=(40, 200))[subject] + rng.normal(size=(160, 200))
    points[:, :3] += 5 * rng.normal(size=(160, 3))
    assert (pd.Series(look_alikes(points)).groupby(subject).nunique() == 1).mean() > 0.9


def judged_twice(rng, items=24):
    """Ratings, whose boost in a bright room is 2, and rankings of four items by Plackett and Luce's model."""
    score, (item, annotator) = 1.5 * rng.normal(size=items), np.indices((items, 4)).reshape(2, -1)
    bright = rng.integers(2, size=len(item))
    rating = np.digitize(score[item] + 2 * bright + rng.normal(size=len(item)), [-1, 0.3, 1.7, 3])
    shown = rng.permuted(np.tile(np.arange(items), (80, 1)), axis=1)[:, :4]
    rank = 1 + (-score[shown] - rng.gumbel(size=shown.shape)).argsort(1).argsort(1)
    ranking = np.arange(80).repeat(4)
    return (
        pd.DataFrame({"item": item, "annotator": annotator, "rating": rating, "bright": bright}),
        pd.DataFrame(
            {"ranking": ranking, "annotator": ranking % 4, "item": shown.ravel(), "rank": rank.ravel()}
        ),
    )


@pytest.mark.slow
def test_ratings_with_rankings_and_a_column_of_the_labels():
    tables, quick = judged_twice(np.random.default_rng(0)), {"chains": {"max_sweeps": 0}, "draws": 100}
    found = bg.cross_validate(list(tables), folds=2, config=quick)
    measures = found.measures.set_index(["table", "model", "measure"]).sort_index()["value"]
    assert found.labels == 96 + 80
    assert measures["rankings", "frequencies", "log_loss"].item() == pytest.approx(np.log(24))
    assert measures["rankings", "labels alone", "gain"].item() > 0.3
    whole = found.predictions.query("table == 'rankings'").groupby("ranking")["log_probability"].first()
    assert -whole.mean() == pytest.approx(measures["rankings", "labels alone", "log_loss"].item(), rel=1e-5)
    assert "rankings gain" in found.summary()

    fit = bg.fit(
        [tables[1], tables[0][::2].assign(annotator=lambda rows: rows["annotator"] + 4)], config=quick
    )
    orders = np.array(list(permutations([1, 2, 3])))
    chances = [np.exp(-bg.evaluate(fit, tables[1][:3].assign(rank=order))["log_loss"]) for order in orders]
    assert sum(chances) == pytest.approx(1, abs=1e-3)
    assert bg.evaluate(fit, tables[0][1::2])["labels"] == 48
    with warnings.catch_warnings(action="ignore", category=bg.BayesgaitWarning):
        row = bg.compare([fit]).iloc[0]
    assert -row["elpd"] / row["log_loss"] == pytest.approx(80 + 48)

    fit = bg.fit(tables[0][::2], formula="bright", config=quick)
    held = tables[0][1::2]
    told, untold = (bg.evaluate(fit, rows)["log_loss"] for rows in (held, held.drop(columns="bright")))
    assert told < untold - 0.1


def test_a_ranking_is_cut_in_two_by_folds_of_items():
    labels = bg.read_labels(judged_twice(np.random.default_rng(0))[1])
    folds = make_folds([labels], "item", np.arange(24), 2, 0)
    train, test = folds.split(labels, 0)
    assert set(labels.item[train]).isdisjoint(labels.item[test])
    part, before = subset(labels, test).to_frame(), labels.select(test).to_frame()
    assert part.groupby("ranking").size().min() == 2
    assert part["rank"].tolist() == before.groupby("ranking")["rank"].rank().tolist()


@pytest.mark.slow
def test_held_out_annotators_in_parallel_or_not():
    labels = bg.simulate.simulate_comparisons(items=12, annotators=["careful"] * 4).labels
    config = {"draws": 160, "chains": {"warmup": 20, "r_hat": 2}}  # Workers do not see the tests' defaults.
    found, parallel = (bg.cross_validate(labels, folds=2, jobs=jobs, config=config) for jobs in (1, 2))
    assert (found.by, len(found.predictions)) == ("annotator", len(labels))
    assert value(found, "labels alone", "spearman") > 0.8
    assert value(found, "labels alone", "gain") > 0.2
    pd.testing.assert_frame_equal(found.measures, parallel.measures)


@pytest.mark.slow
def test_the_command_with_poses(cli, tmp_path):
    study = bg.simulate.simulate_ratings(items=30, new_items=0, annotators=["careful"] * 3, inputs="poses")
    write_simulation(study, tmp_path, overwrite=False)
    options = ("--poses", tmp_path / "poses", "--folds", 2, "--out", tmp_path / "out.csv", "--json")
    printed = json.loads(cli("cross-validate", tmp_path / "labels.csv", *options).stdout)
    found = {(row["model"], row["measure"]): row["value"] for row in printed["measures"]}
    assert found["with poses", "spearman"] > 0.7
    assert found["labels alone", "spearman"] is None
    table = pd.read_csv(tmp_path / "out.csv").merge(study.truth, on="item")
    assert table["mean"].corr(table["score"]) > 0.7
    given = [row[f"p_{row['rating']}"] for _, row in table.iterrows()]
    assert -np.log(given).mean() == pytest.approx(found["with poses", "log_loss"])


@pytest.mark.slow
def test_a_formula_predicts_new_subjects_from_the_table_of_items():
    table, quick = trial_table(16, clips=1), {"chains": {"max_sweeps": 0}, "draws": 100}
    table["score"] += 3 * (table["arm"] == "treated") - 1.5
    labels, model = rated(table), {"items": table, "subject": "who", "formula": "arm*visit", "config": quick}
    found = bg.cross_validate(labels, **model, folds=2)
    assert (found.by, found.units) == ("who", 16)
    assert value(found, "labels alone", "gain") > 0.1
    rows = labels.to_frame()
    new = rows["item"].isin(table["item"][-8:])
    fit = bg.fit(rows[~new], **model | {"items": table[:-8]})
    with pytest.warns(bg.BayesgaitWarning, match="not in training"):
        told, untold = (bg.evaluate(fit, rows[new], items=items)["log_loss"] for items in (table[-8:], None))
    assert told < untold - 0.1


@pytest.mark.slow
def test_ep_is_set_beside_the_labels_alone_though_it_needs_inputs():
    study = bg.simulate.simulate_classes(items=40, new_items=0, inputs="features")
    found = bg.cross_validate(study.labels, features=study.features, engine="ep", folds=2, subject="item")
    assert value(found, "with features", "log_loss") < value(found, "labels alone", "log_loss")
