import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import bayesgait as bg
from bayesgait.analysis._evaluate import evaluate
from bayesgait.core import _checkpoint
from bayesgait.core._errors import BayesgaitWarning, FitError, InputError
from bayesgait.core._settings import read_settings
from bayesgait.core._settings._paper import PaperSettings
from bayesgait.simulate import simulate_comparisons

pytestmark = pytest.mark.filterwarnings("ignore:At transition_rate")
RECIPES = Path(__file__).parents[2] / "models"
QUICK = {"epochs": 30, "learning_rate": 0.002, "transition_rate": 0.1, "item_rate": 0.05}


def paper(labels, settings=None, encoder_settings=None, **options):
    config = {"paper": QUICK | (settings or {}), "encoder": encoder_settings}
    return bg.fit(labels, engine="paper", config=config, device="cpu", **options)


@pytest.fixture(scope="module")
def made():
    habits = ("careful", "careful", "careful", "reversed")
    return simulate_comparisons(
        items=40, attributes=("arm_swing", "cadence"), annotators=habits, inputs="features"
    )


@pytest.fixture(scope="module")
def training_features(made):
    return made.features[made.features["item"].isin(made.labels["first"])]


@pytest.fixture(scope="module")
def fitted(made, training_features):
    return paper(made.labels, features=training_features)


@pytest.fixture(scope="module")
def walks():
    options = {
        "attributes": ("arm_swing", "posture"),
        "annotators": ("careful",) * 3,
        "inputs": "silhouettes",
    }
    found = simulate_comparisons(items=16, new_items=8, **options)
    return found, {item: views[0][:8] for item, views in found.silhouettes.items()}


class Pooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(16 * 11, 16)

    def forward(self, frames, following):
        return self.mix(nn.functional.avg_pool2d(frames.mean(1), 4).flatten(1))


@pytest.mark.parametrize(
    ("grades", "published"),
    [(3, (5e-5, 5e-10, 0, 1e-3, 100, False, (1,))), (7, (1e-4, 5e-6, 5e-3, 1e-4, 200, True, (0.5, 1.5, 3)))],
)
def test_recipes_and_defaults_are_section_42s(grades, published):
    recipe = read_settings(RECIPES / f"shehata_{grades}grade.toml").paper.for_grades(grades)
    rates = (recipe.learning_rate, recipe.weight_decay, recipe.boundary_rate, recipe.transition_rate)
    assert (*rates, recipe.epochs, recipe.jensen_shannon, recipe.margins) == published
    assert recipe == PaperSettings().for_grades(grades)
    assert recipe.batch_size == 64


def test_a_recipe_for_another_scale_is_refused(made):
    with pytest.raises(InputError, match="7 grades, which need 3"):
        bg.fit(made.labels, config=RECIPES / "shehata_3grade.toml")


def test_attributes_on_different_scales_are_refused(made):
    labels = bg.read_labels(made.labels, scale={"arm_swing": "-3..3", "cadence": "-4..4"})
    with pytest.raises(InputError, match="one scale for all attributes"):
        paper(labels)


def test_it_scores_new_items_and_finds_the_reversed_annotator(made, fitted):
    found = evaluate(fitted, made.test, truth=made.truth, features=made.features)
    assert min(found["truth"]["unseen"]["spearman"].values()) > 0.8
    assert found["log_loss"] < found["frequency_log_loss"] - 0.3
    table = fitted.annotators()
    assert table[table["verdict"] == "reversed"][["annotator", "attribute"]].values.tolist() == [
        ["a04", "arm_swing"],
        ["a04", "cadence"],
    ]


@pytest.mark.parametrize("transition", ["stochastic", "unconstrained"])
def test_the_fit_predicts_with_the_likelihood_that_was_trained(made, training_features, transition):
    # With steps too small to move anything, the recorded loss is that of the final parameters.
    labels = made.labels[made.labels["first"] < made.labels["second"]]
    labels = labels.drop_duplicates(["first", "second", "annotator", "attribute"])
    still = {
        "epochs": 1,
        "learning_rate": 1e-12,
        "boundary_rate": 0,
        "transition_rate": 0,
        "jensen_shannon": False,
    }
    fit = paper(labels, still | {"transition": transition, "diagonal": 0.99}, features=training_features)
    chances = fit.predict(labels).filter(regex="^p_").to_numpy()
    surprise = -np.log(chances[np.arange(len(labels)), fit.labels.answer])
    assert 4 * surprise.mean() == pytest.approx(
        np.mean([own.trace[0] for own in fit.posterior.record.stages]), rel=1e-4
    )
    np.testing.assert_allclose(fit.posterior.label_probabilities(fit.labels, slice(1))[0], chances, atol=1e-6)


def test_a_training_item_under_a_new_name_gets_its_own_score(fitted, training_features):
    renamed = fitted.predict(features=training_features.assign(item="new " + training_features["item"]))
    known = fitted.predict(features=training_features)
    np.testing.assert_allclose(renamed[["mean", "ambiguity"]], known[["mean", "ambiguity"]], atol=1e-4)


def test_the_run_folder_is_marked_as_a_point_estimate_and_predicts_alike(made, fitted, tmp_path, cli):
    fitted.save(tmp_path / "run")
    manifest = json.loads((tmp_path / "run" / "run.json").read_text())
    assert manifest["point_estimate"]
    assert manifest["settings"]["paper"]["margins"] == [0.5, 1.5, 3]
    assert pd.read_csv(tmp_path / "run" / "scores.csv")["sd"].isna().all()
    made.test.to_csv(tmp_path / "test.csv", index=False)
    made.features.to_csv(tmp_path / "x.csv", index=False)
    shown = cli(
        "evaluate", tmp_path / "run", tmp_path / "test.csv", "--features", tmp_path / "x.csv", "--json"
    )
    assert json.loads(shown.stdout)["paper"] == pytest.approx(
        evaluate(fitted, made.test, features=made.features)["paper"]
    )


def test_evaluate_tests_one_fit_against_another(made, fitted):
    blind = paper(made.labels, {"epochs": 1})
    found = evaluate(fitted, made.test.query("annotator != 'a04'"), features=made.features, against=blind)
    assert found["against"]["p_value"] < 1e-4
    assert found["against"]["log_loss"] > found["log_loss"]
    strangers = evaluate(fitted, made.labels.assign(annotator="stranger"))["paper"]
    assert strangers["transition_error_rms"] is None
    with pytest.raises(InputError, match="held-out labels"):
        evaluate(fitted, truth=made.truth, against=blind)


@pytest.mark.parametrize("grades", [2, 3, 4, 9])
def test_labels_alone_on_any_scale(grades):
    made = simulate_comparisons(items=15, pairs=60, annotators=("careful",) * 3, grades=grades)
    fit = paper(made.labels)
    assert (
        evaluate(fit, truth=made.truth[made.truth["split"] == "train"])["truth"]["seen"]["spearman"][
            "arm_swing"
        ]
        > 0.85
    )
    assert grades != 3 or fit.posterior.record.stages[0].details["margins"] == [1]


def test_each_attribute_trains_its_own_encoder(walks, tmp_path):
    made, frames = walks
    torch.manual_seed(0)
    start = Pooled()
    fit = paper(
        made.labels,
        {"epochs": 15},
        {"frames": 4, "mirror": False, "train": True},
        silhouettes=frames,
        encoder=start,
    )
    weights = [own.mix.weight for own in (start, *fit.posterior.scorer.encoders)]
    assert len({own.sum().item() for own in weights}) == 3
    assert evaluate(fit, truth=made.truth, silhouettes=frames)["truth"]["unseen"]["spearman"]["posture"] > 0.7
    fit.save(tmp_path / "run")
    item = fit.labels.items[0]
    again = bg.load(tmp_path / "run", encoder=Pooled()).predict(
        silhouettes={item: frames[item], "copy": frames[item]}
    )
    np.testing.assert_allclose(again["mean"][2:], again["mean"][:2], atol=1e-4)


def test_without_weights_one_encoder_is_trained_briefly_and_shared(walks, tmp_path):
    made, frames = walks
    start = Pooled()
    fit = paper(made.labels, {"epochs": 15}, {"frames": 4}, silhouettes=frames, encoder=start)
    record = fit.posterior.record
    assert [stage.stage.split(" ")[2] for stage in record.stages] == ["encoder", "1", "2"]
    assert not torch.equal(record.inputs.encoder.mix.weight, start.mix.weight)
    assert not fit.posterior.scorer.encoders
    assert evaluate(fit, truth=made.truth, silhouettes=frames)["truth"]["unseen"]["spearman"]["posture"] > 0.7
    fit.save(tmp_path / "run")
    opened = bg.load(tmp_path / "run", encoder=Pooled())
    pd.testing.assert_frame_equal(opened.predict(silhouettes=frames), fit.predict(silhouettes=frames))


def test_a_frozen_encoder_embeds_each_walk_once(walks, monkeypatch):
    made, frames = walks
    calls, forward = [], Pooled.forward
    monkeypatch.setattr(Pooled, "forward", lambda *args: calls.append(1) or forward(*args))
    fit = paper(made.labels, {"epochs": 15}, {"train": False}, silhouettes=frames, encoder=Pooled())
    assert len(calls) == 16
    assert evaluate(fit, truth=made.truth, silhouettes=frames)["truth"]["unseen"]["spearman"]["posture"] > 0.7


def test_a_resumed_fit_ends_where_an_unbroken_one_does(made, training_features, tmp_path, monkeypatch):
    monkeypatch.setattr(_checkpoint, "_INTERVAL", 0)
    options, steps = {"settings": {"epochs": 3}, "features": training_features}, []

    def interrupt(stage, done, total):
        if "model 2" in stage and done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        paper(made.labels, **options, out=tmp_path / "run", progress=interrupt)
    resumed = paper(
        made.labels,
        **options,
        out=tmp_path / "run",
        resume=True,
        progress=lambda *told: steps.append(told[1]),
    )
    assert steps == [3, 4, 5, 6]
    pd.testing.assert_frame_equal(resumed.scores(), paper(made.labels, **options).scores(), check_exact=True)


def test_it_warns_when_the_matrices_cannot_move(made):
    with pytest.warns(BayesgaitWarning, match="hardly leave their start"):
        paper(made.labels, {"epochs": 1, "transition_rate": 1e-4})


def test_a_diverging_fit_stops(made, training_features):
    with pytest.raises(FitError, match="stopped being finite"):
        paper(made.labels, {"learning_rate": 1e30}, features=training_features)


@pytest.mark.parametrize("source", ["labels", "features", "silhouettes"])
@pytest.mark.slow
def test_no_tensor_is_left_on_the_default_device(walks, source):
    made, frames = walks
    features = made.truth.pivot(index="item", columns="attribute", values="score").reset_index()
    inputs = {
        "labels": {},
        "features": {"features": features},
        "silhouettes": {"silhouettes": frames, "encoder": Pooled()},
    }
    expected = paper(made.labels, {"epochs": 1}, **inputs[source])
    with torch.device("meta"):
        found = paper(made.labels, {"epochs": 1}, **inputs[source])
    pd.testing.assert_frame_equal(found.scores(), expected.scores())


@pytest.mark.gpu
def test_on_a_gpu(walks):
    made, frames = walks
    fit = bg.fit(made.labels, silhouettes=frames, engine="paper", config={"paper": QUICK}, device="cuda")
    assert evaluate(fit, truth=made.truth, silhouettes=frames)["truth"]["unseen"]["spearman"]["posture"] > 0.5
