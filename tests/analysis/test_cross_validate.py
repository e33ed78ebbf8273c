import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import bayesgait as bg
from bayesgait.analysis._folds import make_folds, subset
from bayesgait.analysis._held_out import Answers, held_out_measures
from bayesgait.simulate._write import write_simulation


def value(found, model, measure):
    return found.measures.set_index(["model", "measure"]).loc[(model, measure), "value"]


def test_no_subject_is_on_both_sides_of_a_fold():
    labels = bg.read_labels(bg.simulate.simulate_comparisons(items=30, pairs=200).labels)
    items = pd.DataFrame({"item": labels.items, "subject": np.arange(30) % 9})
    folds = make_folds(labels, by="item", items=items, group="subject", count=3, seed=0)
    subject = items.set_index("item")["subject"]
    held = []
    for fold in range(3):
        train, test = (subset(labels, rows) for rows in folds.split(fold))
        assert set(subject[list(train.items)]).isdisjoint(subject[list(test.items)])
        assert test.to_frame().equals(labels.select(folds.split(fold)[1]).to_frame())
        held += subject[list(test.items)].unique().tolist()
    assert sorted(held) == list(range(9))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group": "subject"}, "give both or neither"),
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
    models = {"model": Answers(model, model), "even": Answers(even, even)}
    found = held_out_measures(labels, np.zeros(400, int), np.c_[labels.item, labels.item], models, 0)
    found = found.query("model == 'model'").set_index("measure")
    by_item = -np.log(model[np.arange(400), labels.answer]).reshape(50, 8).mean(1)
    assert found["value"]["gain"] == pytest.approx(np.log(2) - by_item.mean())
    assert found["se"]["log_loss"] == pytest.approx(by_item.std(ddof=1) / np.sqrt(50), rel=0.12)
    assert found["value"]["spearman"] == pytest.approx(
        spearmanr(chance[::8], labels.answer.reshape(50, 8).mean(1))[0]
    )


def test_features_that_only_name_the_subject_gain_nothing_across_subjects():
    rng = np.random.default_rng(0)
    subject = np.arange(80) // 5
    features = (rng.standard_normal((16, 30))[subject] + 0.05 * rng.standard_normal((80, 30)), np.arange(80))
    item, annotator = np.indices((80, 3)).reshape(2, -1)
    label = np.where((subject[item] % 2 == 0) ^ (rng.random(240) < 0.1), "limp", "walk")
    labels = pd.DataFrame({"item": item, "annotator": annotator, "label": label})
    items = pd.DataFrame({"item": np.arange(80), "subject": subject})
    leaky = bg.cross_validate(labels, features=features, folds=2)
    honest = bg.cross_validate(labels, features=features, folds=2, items=items, group="subject")
    assert value(leaky, "with features", "accuracy") > 0.85
    assert value(honest, "with features", "accuracy") < 0.7
    assert value(honest, "with features", "gain") < 0.05
    assert honest.predictions["item"].tolist() == item.tolist()
    assert (honest.predictions.groupby(subject[item])["fold"].nunique() == 1).all()


@pytest.mark.slow
def test_held_out_annotators_in_parallel_or_not():
    labels = bg.simulate.simulate_comparisons(items=12, annotators=["careful"] * 4).labels
    found, parallel = (bg.cross_validate(labels, folds=2, jobs=jobs) for jobs in (1, 2))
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
