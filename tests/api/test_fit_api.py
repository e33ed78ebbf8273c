"""Seeds, isolation, devices, the user's own parts, and starting from an earlier fit."""

import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from exact_fit import comparisons, exact_fit
from torch import nn

import bayesgait as bg
from bayesgait.simulate import simulate_comparisons, simulate_ratings

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")
SHORT = {"svi": {"max_steps": 20}, "draws": 20, "encoder": {"batch_size": 4, "frames": 2, "epochs": 2}}
STUDY = simulate_comparisons(items=10, new_items=3, annotators=["careful"] * 3, inputs="features")


def test_fits_are_repeatable_and_leave_no_trace():
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()  # noqa: NPY002
    first = bg.fit(STUDY.labels, config=SHORT, seed=1)
    draws = first.posterior.terms["score"].clone()
    upside_down = bg.fit(STUDY.labels.assign(label=-STUDY.labels["label"]), config=SHORT, seed=1)
    assert torch.equal(draws, first.posterior.terms["score"])
    assert torch.equal(draws, bg.fit(STUDY.labels, config=SHORT, seed=1).posterior.terms["score"])
    assert not torch.equal(draws, bg.fit(STUDY.labels, config=SHORT, seed=2).posterior.terms["score"])
    assert np.corrcoef(draws.mean(0)[:, 0], upside_down.posterior.terms["score"].mean(0)[:, 0])[0, 1] < -0.9
    first.predict(STUDY.test)
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()  # noqa: NPY002
    assert before[2] == random.getstate()
    assert not pyro.get_param_store().keys()


@pytest.mark.parametrize(
    ("simulate", "inputs"),
    [(simulate_comparisons, None), (simulate_ratings, "features"), (simulate_comparisons, "silhouettes")],
)
def test_every_tensor_follows_the_device(simulate, inputs):
    study = simulate(items=6, new_items=2, annotators=["careful"] * 2, inputs=inputs)
    given = {inputs: getattr(study, inputs)} if inputs else {}
    expected = bg.fit(study.labels, config=SHORT, device="cpu", **given)
    with torch.device("meta"):
        fit = bg.fit(study.labels, config=SHORT, device="cpu", **given)
        found = fit.predict(study.test, device="cpu", **given), fit.annotators()
    pd.testing.assert_frame_equal(found[0], expected.predict(study.test, device="cpu", **given))
    pd.testing.assert_frame_equal(found[1], expected.annotators())


@pytest.mark.gpu
@pytest.mark.parametrize("inputs", [None, "features", "silhouettes"])
def test_a_gpu_gives_the_cpus_result_and_its_run_opens_anywhere(inputs, tmp_path):
    study = simulate_comparisons(items=30, inputs=inputs)
    given = {inputs: getattr(study, inputs)} if inputs else {}
    cpu = bg.fit(study.labels, device="cpu", **given).scores().set_index("item")
    fit = bg.fit(study.labels, device="cuda", out=tmp_path / "run", **given)
    assert ((fit.scores().set_index("item")["mean"] - cpu["mean"]).abs() < cpu["sd"]).all()
    there, here = (
        fit.predict(study.test, **given),
        bg.load(tmp_path / "run").predict(study.test, device="cpu", **given),
    )
    np.testing.assert_allclose(there.filter(like="p_"), here.filter(like="p_"), atol=0.05)


class Tight(bg.models.ScoreModel):
    def prior(self, site, data, above):
        return dist.Uniform(0.01, 0.02) if site == "score_scale" else super().prior(site, data, above)


def test_a_changed_prior_is_used(tmp_path):
    fit = bg.fit(STUDY.labels, model=Tight(acuity=False), out=tmp_path / "run")
    assert fit.scores()["mean"].abs().max() < 0.1
    pd.testing.assert_frame_equal(bg.load(tmp_path / "run").scores(), fit.scores())
    with pytest.raises(bg.InputError, match="own model"):
        bg.load(tmp_path / "run").posterior.prior(2)
    assert (
        bg.load(tmp_path / "run", model=Tight(acuity=False)).posterior.prior(5)[0]["score_scale"][1].max()
        < 0.02
    )


class Learned(bg.models.ScoreModel):
    def __init__(self):
        super().__init__()
        self.centre = nn.Parameter(torch.tensor(0.0))

    def prior(self, site, data, above):
        if site == "concentration":
            return dist.LogNormal(3.0, 0.3)
        return dist.LogNormal(self.centre, 0.3) if site == "score_scale" else super().prior(site, data, above)


def test_an_own_model_follows_the_device_and_keeps_its_weights(tmp_path):
    model, blank = Learned(), Learned()
    with torch.device("meta"):
        fit = bg.fit(STUDY.labels, model=model, device="cpu", config={"draws": 50})
    assert fit.posterior.record.stages[-1].details["acceptance"] > 0.4
    fit.save(tmp_path / "run")
    assert bg.load(tmp_path / "run", model=blank).posterior.model.centre == fit.posterior.model.centre != 0
    assert blank.centre == 0


def test_pyros_autoguide_can_stand_in():
    model = bg.models.ScoreModel(transitions=False, ambiguity=False)
    guide = pyro.infer.autoguide.AutoNormal(model)
    fit = bg.fit(STUDY.labels, model=model, guide=guide, config={"svi": {"max_steps": 120}, "draws": 20})
    joined = fit.scores().merge(STUDY.truth)
    assert joined["mean"].corr(joined["score"]) > 0.9
    assert not list(guide.parameters())
    assert not pyro.get_param_store().keys()


class Rows(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(64, 8)

    def forward(self, frames, following):
        return self.layer(frames.mean((1, 3)))


def test_an_own_encoder_is_copied_trained_and_saved(tmp_path):
    study = simulate_comparisons(items=6, new_items=2, annotators=["careful"] * 2, inputs="silhouettes")
    encoder = Rows()
    before = encoder.layer.weight.detach().clone()
    fit = bg.fit(
        study.labels, silhouettes=study.silhouettes, encoder=encoder, config=SHORT, out=tmp_path / "run"
    )
    assert torch.equal(before, encoder.layer.weight)
    assert not torch.equal(before, fit.posterior.record.inputs.encoder.layer.weight)
    again = bg.load(tmp_path / "run", encoder=Rows())
    pd.testing.assert_frame_equal(
        again.predict(silhouettes=study.silhouettes), fit.predict(silhouettes=study.silhouettes)
    )


def test_an_earlier_fit_is_a_head_start():
    study = simulate_comparisons(items=20, annotators=["careful", "careful", "narrow", "biased"])
    known = study.labels.query("annotator != 'a01' and first != 'walk001' and second != 'walk001'")
    earlier, still = bg.fit(known), {"svi": {"max_steps": 1, "learning_rate": 1e-4}, "draws": 200}
    cold, warm, old = (
        fit.scores().set_index("item")["mean"]
        for fit in (*(bg.fit(study.labels, start=start, config=still) for start in (None, earlier)), earlier)
    )
    assert (warm - old).std() < 0.3 * (cold - old).std()
    # The new item starts in the earlier fit's unit.
    assert warm["walk001"] / warm.std() == pytest.approx(cold["walk001"] / cold.std(), rel=0.25)


def test_ids_keep_their_types(tmp_path):
    labels = pd.DataFrame(
        {"first": [10, 10, 9], "second": [9, 8, 8], "annotator": [1, 1, 2], "label": [1, 1, -1]}
    )
    bg.fit(labels, config=SHORT, out=tmp_path / "run")
    assert sorted(bg.load(tmp_path / "run").scores()["item"]) == [8, 9, 10]


def test_a_loss_that_is_not_finite_stops_the_fit(tmp_path):
    class Broken(bg.models.ScoreModel):
        def forward(self, data):
            pyro.factor("broken", torch.tensor(float("nan")))
            return super().forward(data)

    with pytest.raises(bg.FitError, match="finite"):
        bg.fit(STUDY.labels, model=Broken(), out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_importing_and_help_do_not_load_torch():
    code = (
        "import sys, bayesgait; from bayesgait.cli._app import app\n"
        "for args in (['--help'], ['fit', '--help']): app(args, standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert (
        "--silhouettes"
        in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    )


def test_a_small_fit_takes_one_thread_and_gives_the_callers_back():
    seen, before = set(), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        bg.fit(STUDY.labels, config=SHORT, progress=lambda *_: seen.add(torch.get_num_threads()))
        assert (seen, torch.get_num_threads()) == ({1}, 3)
    finally:
        torch.set_num_threads(before)


def test_predictions_use_every_chain():
    fit = exact_fit(comparisons(items=2, pairs=1), score=[[[3.0], [0]]] * 500 + [[[0], [3.0]]] * 500)
    fit.posterior.record.stages[-1].details["chains"] = 2
    found = fit.predict(pd.DataFrame({"first": [0], "second": [1]}))
    assert found["p_3"][0] == pytest.approx(found["p_-3"][0], abs=0.01)
