import json

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer.autoguide import AutoNormal

import bayesgait as bg
from bayesgait.core._checkpoint import Checkpoint
from bayesgait.models import ClassModel
from bayesgait.simulate import simulate_classes

MADE = simulate_classes(items=120, new_items=60, classes=3, separation=5, seed=1)
SMALL = simulate_classes(items=30, new_items=5, classes=3, separation=6, seed=2)
QUICK = {"draws": 50, "classes": {"inducing": 24, "length": 1.0, "standardise": False}}
FLIP = {"draws": 10, "classes": {"annotators": "flip"}}


def chances(table):
    return table.filter(regex="^p_").to_numpy()


def accuracy(table, made, split):
    truth = made.truth.query("split == @split").set_index("item")["label"]
    return (table.set_index("item")["label"][truth.index] == truth).mean()


@pytest.fixture(scope="module")
def fits():
    """Fitted with a default device that holds no data, so any tensor made without a device fails."""
    batched = QUICK | {"classes": QUICK["classes"] | {"batch_size": 60}}
    with torch.device("meta"):
        found = {
            "ep": bg.fit(MADE.labels, features=MADE.features, device="cpu"),
            "svi": bg.fit(MADE.labels, features=MADE.features, engine="svi", config=batched, device="cpu"),
            "alone": bg.fit(MADE.labels, device="cpu"),
            "independent": bg.fit(
                MADE.labels, config={"draws": 50, "classes": {"annotators": "confusion"}}, device="cpu"
            ),
        }
        for fit in found.values():
            fit.summary()
    return found


@pytest.mark.parametrize("name", ["ep", "svi"])
def test_features_improve_the_consensus_and_classify_new_items(fits, name):
    table = fits[name].classes()
    assert (fits[name].engine, fits[name].converged) == (name, True)
    assert list(table.columns) == [
        "item",
        "label",
        "outlier",
        "labels",
        "chance",
        "runner_up",
        "runner_up_chance",
        "p_class01",
        "p_class02",
        "p_class03",
    ]
    assert table["labels"].tolist() == [3] * 120 + [0] * 60
    np.testing.assert_allclose(chances(table).sum(1), 1)
    assert accuracy(table, MADE, "train") > max(0.95, accuracy(fits["alone"].classes(), MADE, "train"))
    assert accuracy(table, MADE, "test") >= 0.85


def test_the_relabelling_tables_lead_to_a_planted_mistake(tmp_path):
    made = simulate_classes(items=60, new_items=0, classes=3, annotators=[1.0] * 4, answers=4)
    labels = made.labels.copy()
    right = labels.loc[21, "label"]
    labels.loc[21, "label"] = wrong = next(name for name in labels["label"] if name != right)
    fit = bg.fit(labels, out=tmp_path / "run", config={"draws": 40})
    table = pd.read_csv(tmp_path / "run" / "surprises.csv")
    assert table["surprise"].idxmax() == table["wrong"].idxmax() == 21
    assert table.loc[21, ["item", "annotator", "label", "likeliest"]].tolist() == [*labels.loc[21], right]
    assert table["surprise"][21] > 3 > 0.5 > table["surprise"].drop(21).max()
    row = pd.read_csv(tmp_path / "run" / "classes.csv").set_index("item").loc[labels["item"][21]]
    assert row[["label", "runner_up"]].tolist() == [right, wrong]
    assert row[["chance", "runner_up_chance"]].tolist() == row[[f"p_{right}", f"p_{wrong}"]].tolist()
    saved = pd.read_csv(tmp_path / "run" / "confusion.csv")
    np.testing.assert_allclose(chances(saved), chances(fit.confusion()), atol=1e-4)


def test_svi_agrees_with_ep(fits):
    assert np.abs(chances(fits["ep"].classes()) - chances(fits["svi"].classes())).mean() < 0.03


@pytest.mark.parametrize("name", ["ep", "svi", "alone"])
def test_a_saved_run_predicts_and_draws_as_the_fit_did(fits, name, tmp_path):
    fit = fits[name]
    fit.save(tmp_path / "run")
    loaded = bg.load(tmp_path / "run")
    pd.testing.assert_frame_equal(loaded.annotators(), fit.annotators())
    pd.testing.assert_frame_equal(loaded.predict(MADE.test), fit.predict(MADE.test))
    if name != "alone":
        renamed = MADE.features.assign(item="new " + MADE.features["item"])[120:]
        table = loaded.predict(features=pd.concat([MADE.features[:120], renamed]))
        np.testing.assert_allclose(chances(table), chances(fit.classes()), atol=2e-3)
        assert table["seen"].tolist() == [True] * 120 + [False] * 60
        assert loaded.predict(features=renamed.assign(x01=99.0))["unfamiliar"].all()
    if name == "ep":
        stage = json.loads((tmp_path / "run" / "run.json").read_text())["convergence"][-1]
        assert len(stage["details"]["changes"]) == stage["steps"]
        assert stage["details"]["skipped_updates"] == 0


def test_answers_are_predicted_through_each_annotators_matrix(fits):
    fit = fits["ep"]
    asked = pd.DataFrame({"item": "item150", "annotator": ["a01", "a07", "stranger"]})
    classes = fit.posterior.apparent[[149]].numpy()
    matrices = chances(fit.confusion()).reshape(7, 3, 3)
    expected = np.concatenate([classes @ matrices[0], classes @ matrices[6], classes @ matrices.mean(0)])
    np.testing.assert_allclose(chances(fit.predict(asked)), expected)
    np.testing.assert_allclose(chances(fit.predict(asked[["item"]][:1])), chances(fit.classes())[[149]])


def test_ep_draws_have_the_posteriors_moments(fits):
    fit = fits["ep"]
    draws, table = fit.posterior.draws, fit.classes()[:120]
    mean, variance = fit.posterior.classifier.gaussian.marginals()
    np.testing.assert_allclose(np.eye(3)[draws["class"]].mean(0), chances(table), atol=0.1)
    np.testing.assert_allclose(draws["outlier"].float().mean(0), table["outlier"], atol=0.1)
    np.testing.assert_allclose(draws["score"].mean(0), mean, atol=0.12)
    np.testing.assert_allclose(draws["score"].var(0), variance, rtol=0.4)
    np.testing.assert_allclose(draws["confusion"].mean(0), fit.posterior.crowd.matrices.dense(), atol=0.03)


def test_intervals_have_the_level_asked_for(fits):
    narrow, usual = fits["alone"].annotators(level=0.5), fits["alone"].annotators()
    assert (narrow["reliability_lower"] > usual["reliability_lower"])[usual["verdict"] == "ok"].all()


def test_label_probabilities_follow_each_draw(fits):
    fit = fits["independent"]
    labels, matrices = fit.labels, fit.posterior.draws["confusion"][2].numpy()
    expected = matrices[labels.annotator, fit.posterior.draws["class"][2].numpy()[labels.item]]
    np.testing.assert_allclose(fit.posterior.label_probabilities(labels, slice(2, 3))[0], expected)
    others = [matrices[labels.annotator[row], :, labels.answer[row]] for row in (1, 2)]
    belief = fit.posterior.draws["frequencies"][2].numpy() * others[0] * others[1]
    expected = belief / belief.sum() @ matrices[labels.annotator[0]]
    np.testing.assert_allclose(fit.posterior.held_out_probabilities(slice(2, 3))[0, 0], expected, rtol=1e-4)


@pytest.mark.slow
def test_verdicts_name_the_planted_habits():
    habits = ["careful", "careful", "careful", "noisy", "random", "biased", "careful"]
    labels = simulate_classes(items=300, annotators=habits, answers=7).labels.copy()
    swapped = labels["annotator"] == "a07"
    labels.loc[swapped, "label"] = labels["label"].map(
        {f"class0{n}": f"class0{n % 4 + 1}" for n in range(1, 5)}
    )
    extra = {
        "item": ["item001", *labels["item"].unique()],
        "annotator": ["once"] + ["same"] * 300,
        "label": "class02",
    }
    table = bg.fit(pd.concat([labels, pd.DataFrame(extra)])).annotators().set_index("annotator")
    assert table["verdict"].tolist() == ["ok"] * 4 + ["random", "biased", "reversed", "unsure", "biased"]
    np.testing.assert_allclose(
        table["reliability"][["a01", "a04", "a05", "same"]], [0.9, 0.6, 0, 0], atol=0.08
    )
    assert table["reliability"]["a07"] < 0.05
    assert table["favourite"][["a06", "same"]].tolist() == ["class01", "class02"]
    assert (table["reliability_lower"] < table["reliability_upper"])[:4].all()


@pytest.mark.parametrize("features", [None, SMALL.features])
def test_gold_overrules_the_crowd_and_may_add_items_and_classes(features):
    gold = pd.DataFrame({"item": ["item01", "item35"], "label": ["rare", "class02"]})
    with pytest.warns(bg.BayesgaitWarning, match="rare"):
        table = bg.fit(SMALL.labels, features=features, gold=gold, config=QUICK).classes().set_index("item")
    assert table.loc["item01", "p_rare"] == table.loc["item35", "p_class02"] == 1
    assert table.loc["item35", "labels"] == 0


@pytest.mark.slow
def test_gold_shows_that_a_lone_annotator_swaps_two_classes():
    truth = simulate_classes(items=60, new_items=0, classes=2).truth
    labels = truth[["item"]].assign(
        annotator="p", label=truth["label"].map({"class01": "class02", "class02": "class01"})
    )
    table = bg.fit(labels, gold=truth[["item", "label"]][:30]).classes()
    assert table["label"].tolist() == truth["label"].tolist()


@pytest.mark.slow
def test_a_similarity_matrix_gives_what_its_features_give():
    values = SMALL.features.set_index("item")
    spread = 2 * values[:30].var().sum()
    squared = np.square(values.to_numpy()[:, None] - values.to_numpy()).sum(-1)
    similarity = pd.DataFrame(
        np.exp(-0.5 * squared / spread), values.index, values.index.tolist()
    ).reset_index()
    config = {"classes": QUICK["classes"] | {"noise": 0.05}}
    tables = [
        bg.fit(SMALL.labels, **given, config=config).classes()
        for given in ({"kernel": similarity}, {"features": SMALL.features})
    ]
    np.testing.assert_allclose(*map(chances, tables), atol=2e-3)


def test_the_labels_choose_whether_to_standardise():
    noise = np.random.default_rng(0).normal(size=(180, 60))
    huge = MADE.features.assign(huge=1e4 * noise[:, 0])
    faint = pd.concat([MADE.features, pd.DataFrame(1e-3 * noise).add_prefix("n")], axis=1)
    for features, chosen in ((huge, "standardised"), (faint, "as given")):
        assert chosen in bg.fit(MADE.labels, features=features, config=FLIP).summary()


@pytest.mark.parametrize("options", [{"kernel": "dot"}, {"kernel": "matern"}])
def test_other_kernels_and_annotator_models_classify_too(options):
    table = bg.fit(
        MADE.labels, features=MADE.features, config={"classes": options | {"annotators": "flip"}}
    ).classes()
    assert accuracy(table, MADE, "test") > 0.85


def test_the_papers_recipe_fits_and_warns_at_its_bound(request):
    recipe = request.config.rootpath / "models" / "marmgpc.toml"
    made = simulate_classes(items=30, new_items=0, annotators=[0.95, 0.95, 0.9, 0.1], answers=4)
    with pytest.warns(bg.BayesgaitWarning, match="'a04'.*bound"):
        fit = bg.fit(made.labels, features=made.features, config=recipe)
    assert "CAUTION: The accuracies of 'a04'" in fit.summary()
    alpha, beta = fit.posterior.record.stages[-1].details["outlier_prior"]
    assert accuracy(fit.classes(), made, "train") > 0.9
    assert beta > 9
    assert fit.posterior.classifier.rate == pytest.approx(alpha / (alpha + beta))


def test_a_collapse_to_the_papers_bound_is_kept_with_the_run(request, tmp_path):
    made = simulate_classes(items=20, new_items=0, classes=6, annotators=[0.2] * 6, answers=6)
    recipe = request.config.rootpath / "models" / "marmgpc.toml"
    with pytest.warns(bg.BayesgaitWarning, match="classes are guesses"):
        bg.fit(made.labels, features=made.features, config=recipe, out=tmp_path / "run")
    assert "classes are guesses" in bg.load(tmp_path / "run").posterior.cautions[0]


@pytest.mark.slow
def test_a_start_from_misleading_labels_ends_where_a_cold_fit_does(fits):
    names = sorted(set(MADE.labels["label"]))
    turned = MADE.labels.replace({"label": dict(zip(names, np.roll(names, 1), strict=True))})
    earlier = bg.fit(turned[:300], features=MADE.features, config=QUICK)
    warm = bg.fit(MADE.labels, features=MADE.features, start=earlier)
    np.testing.assert_allclose(chances(warm.classes()), chances(fits["ep"].classes()), atol=0.02)


@pytest.mark.slow
def test_continuing_from_an_earlier_fit_takes_fewer_sweeps_to_the_same_result(fits):
    config = {"classes": {"length": 1.0, "noise": 0.02, "standardise": False}}
    fewer = MADE.labels.query("item not in ('item001', 'item050')")
    earlier = bg.fit(fewer, features=MADE.features, config=config)
    cold, warm = (
        bg.fit(MADE.labels, features=MADE.features, config=config, start=start) for start in (None, earlier)
    )
    assert warm.posterior.record.stages[-1].steps < cold.posterior.record.stages[-1].steps
    np.testing.assert_allclose(chances(warm.classes()), chances(cold.classes()), atol=0.02)
    np.testing.assert_allclose(
        warm.posterior.draws["score"].mean(0), cold.posterior.draws["score"].mean(0), atol=0.25
    )


@pytest.mark.slow
def test_an_interrupted_svi_fit_resumes_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "due", lambda self: True)
    options = {"features": SMALL.features, "engine": "svi", "config": QUICK | {"svi": {"max_steps": 60}}}
    seen = []

    def stop(stage, done, total):
        if (stage, done) == ("SVI", 45):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bg.fit(SMALL.labels, **options, out=tmp_path / "run", progress=stop)
    with pytest.warns(bg.BayesgaitWarning, match="not converged"):
        resumed = bg.fit(
            SMALL.labels,
            **options,
            out=tmp_path / "run",
            resume=True,
            progress=lambda *now: seen.append(now[:2]),
        )
    with pytest.warns(bg.BayesgaitWarning, match="not converged"):
        pd.testing.assert_frame_equal(resumed.classes(), bg.fit(SMALL.labels, **options).classes())
    assert min(done for stage, done in seen if stage == "SVI") == 41


def test_svi_resumes_rightly_on_a_machine_whose_eigenvectors_have_other_signs(tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "due", lambda self: True)
    config = QUICK | {"svi": {"max_steps": 60}, "classes": QUICK["classes"] | {"annotators": "flip"}}
    options = {"features": SMALL.features, "engine": "svi", "config": config}

    def stop(stage, done, total):
        if (stage, done) == ("SVI", 45):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bg.fit(SMALL.labels, **options, out=tmp_path / "run", progress=stop)
    with pytest.warns(bg.BayesgaitWarning, match="not converged"):
        expected = bg.fit(SMALL.labels, **options).classes()
    eigh = torch.linalg.eigh

    def other_signs(matrix):
        values, vectors = eigh(matrix)
        return values, vectors * (-1) ** torch.arange(len(values))

    monkeypatch.setattr(torch.linalg, "eigh", other_signs)
    with pytest.warns(bg.BayesgaitWarning, match="not converged"):
        found = bg.fit(SMALL.labels, **options, out=tmp_path / "run", resume=True).classes()
    np.testing.assert_allclose(chances(found), chances(expected), atol=1e-6)


class Suspicious(ClassModel):
    def sample_outlier_rate(self, data):
        return pyro.sample("outlier_rate", dist.Beta(*data.zero().new_tensor([400.0, 600.0])))


@pytest.mark.slow
def test_a_custom_models_prior_is_used(tmp_path):
    with torch.device("meta"):
        model = Suspicious(annotators="flip")
        fit = bg.fit(
            SMALL.labels,
            features=SMALL.features,
            model=model,
            config=QUICK,
            out=tmp_path / "run",
            device="cpu",
        )
    assert fit.engine == "svi"
    assert fit.classes()["outlier"].iloc[-1] == pytest.approx(0.4, abs=0.03)
    assert fit.classes()["outlier"][:30].mean() == pytest.approx(0.33, abs=0.12)
    prior = bg.load(tmp_path / "run", model=Suspicious()).posterior.prior(20)[0]
    assert prior["outlier_rate"][1].mean() == pytest.approx(0.4, abs=0.03)
    with pytest.raises(bg.InputError, match="custom model"):
        bg.load(tmp_path / "run").posterior.prior(2)


@pytest.mark.parametrize("own_guide", [False, True])
@pytest.mark.slow
def test_svi_on_labels_alone_agrees_with_the_closed_form(own_guide):
    model = ClassModel(annotators="flip")
    parts = {"model": model, "guide": AutoNormal(model)} if own_guide else {"engine": "svi"}
    config = {"draws": 50, "classes": {"annotators": "flip"}}
    found, expected = (bg.fit(MADE.labels, **given, config=config) for given in (parts, {}))
    np.testing.assert_allclose(found.annotators()["accuracy"], expected.annotators()["accuracy"], atol=0.06)
    assert np.abs(chances(found.classes()) - chances(expected.classes())).mean() < 0.02
    assert not pyro.get_param_store().keys()


class MeanFrame(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(16 * 11, 6)

    def forward(self, frames, following):
        return self.layer(torch.nn.functional.avg_pool2d(frames, 4).mean(1).flatten(1))


@pytest.mark.slow
def test_silhouettes_train_the_encoder_and_unseen_walks_are_classified():
    made = simulate_classes(items=16, new_items=6, classes=2, inputs="silhouettes", separation=20, outliers=0)
    walks = {item: views[0][:12] for item, views in made.silhouettes.items()}
    torch.manual_seed(0)
    encoder, config = MeanFrame(), {"encoder": {"describe": ["embedding"], "frames": 4, "epochs": 80}}
    with torch.device("meta"):
        fit = bg.fit(made.labels, silhouettes=walks, encoder=encoder, config=config, device="cpu")
    training = fit.posterior.record.stages[0]
    assert training.trace[-1] > training.trace[0]
    assert not torch.equal(fit.posterior.record.inputs.encoder.layer.weight, encoder.layer.weight)
    assert accuracy(fit.predict(silhouettes=walks), made, "test") == 1


@pytest.mark.gpu
@pytest.mark.parametrize(("engine", "tolerance"), [("ep", 1e-3), ("svi", 0.03)])
def test_a_gpu_gives_the_cpus_result_and_its_run_opens_anywhere(engine, tolerance, tmp_path):
    options = {"features": MADE.features, "engine": engine}
    bg.fit(MADE.labels, **options, device="cuda", out=tmp_path / "run")
    found = bg.load(tmp_path / "run").predict(features=MADE.features, device="cpu")
    expected = bg.fit(MADE.labels, **options, device="cpu").classes()
    assert np.abs(chances(found) - chances(expected)).mean() < tolerance


@pytest.mark.gpu
def test_a_gpu_runs_the_papers_recipe_and_trains_the_encoder(request):
    made = simulate_classes(items=24, new_items=8, classes=2, inputs="silhouettes", separation=20, outliers=0)
    recipe = request.config.rootpath / "models" / "marmgpc.toml"
    fit = bg.fit(made.labels, silhouettes=made.silhouettes, config=recipe, device="cuda")
    assert accuracy(fit.predict(silhouettes=made.silhouettes, device="cuda"), made, "test") > 0.8


@pytest.mark.realdata
@pytest.mark.slow
def test_the_crowd_of_web_beats_its_majority_vote(data):
    labels, truth = (
        pd.read_csv(data / "classes" / "web" / name, dtype=str) for name in ("labels.csv", "truth.csv")
    )
    found = bg.fit(labels).classes().set_index("item")["label"][truth["item"]]
    assert (found.astype(str).to_numpy() == truth["label"].to_numpy()).mean() >= 0.824


@pytest.mark.realdata
@pytest.mark.slow
def test_no_class_of_labelme_is_swallowed_by_its_neighbour(data):
    labels = pd.read_csv(data / "classes" / "labelme" / "labels.csv", dtype=str)
    sizes = bg.fit(labels).classes()["label"].value_counts(normalize=True)
    assert (sizes / labels["label"].value_counts(normalize=True)).min() > 0.7


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_earlier_releases_run_is_not_given_the_present_priors(version, request, tmp_path):
    """Its frequencies had a Dirichlet(1), for one."""
    earlier = bg.load(request.config.rootpath / "tests" / "releases" / "runs" / version / "classes" / "run")
    earlier.save(tmp_path / "run")
    assert not earlier.posterior.log_priors()
    assert not bg.load(tmp_path / "run").posterior.log_priors()
