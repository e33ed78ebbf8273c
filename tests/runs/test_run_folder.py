"""Runs are written whole or not at all, and damage is named."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import xarray

import bayesgait as bg
from bayesgait.core import _checkpoint
from bayesgait.runs import _run
from bayesgait.simulate import simulate_comparisons

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")
SHORT = {
    "svi": {"max_steps": 50},
    "draws": 20,
    "encoder": {"pretrained": False, "batch_size": 4, "frames": 2, "epochs": 2},
}
STUDY = simulate_comparisons(items=8, new_items=2, annotators=["careful"] * 2, inputs="silhouettes")


@pytest.fixture(scope="module")
def fit():
    return bg.fit(STUDY.labels, config=SHORT)


@pytest.fixture
def run(fit, tmp_path):
    fit.save(tmp_path / "run")
    return tmp_path / "run"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_folder_holds_what_is_promised(fit, run):
    assert set(contents(run)) == {
        "run.json",
        "weights.safetensors",
        "posterior.nc",
        "scores.csv",
        "annotators.csv",
    }
    columns = ["item", "attribute", "mean", "sd", "lower", "upper", "ambiguity", "labels", "component"]
    assert pd.read_csv(run / "scores.csv").columns.tolist()[:9] == columns
    tree = xarray.load_datatree(run / "posterior.nc", engine="h5netcdf")
    best = fit.scores().iloc[0]
    assert tree["posterior"]["score"].sel(item=best["item"]).mean().item() == pytest.approx(
        best["mean"], abs=1e-5
    )
    assert tree["observed_data"]["label"].values.tolist() == STUDY.labels["label"].tolist()
    assert json.loads((run / "run.json").read_text())["converged"] is False


def test_only_a_run_is_ever_replaced_and_the_users_files_stay(fit, run, tmp_path):
    with pytest.raises(bg.InputError, match="--overwrite"):
        fit.save(run)
    (run / "notes.txt").write_text("mine")
    (run / "report.html").write_text("of the old fit")
    fit.save(run, overwrite=True)
    assert (run / "notes.txt").read_text() == "mine"
    assert not (run / "report.html").exists()
    with pytest.raises(bg.InputError, match="not a bayesgait run"):
        fit.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_full_disk_leaves_the_earlier_run(fit, run, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(run)
    monkeypatch.setattr(_run, "write_table", full)
    with pytest.raises(bg.FitError, match="No space left"):
        fit.save(run, overwrite=True)
    assert contents(run) == before
    assert [path.name for path in run.parent.iterdir()] == ["run"]


def test_whoever_may_read_a_runs_tables_may_read_its_draws(run):
    assert len({path.stat().st_mode for path in run.iterdir()}) == 1


def test_a_disk_that_fills_under_the_draws_is_named_and_leaves_nothing(fit, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(bg.FitError, match="too large"):
            fit.save(tmp_path / "run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_snapshots_that_are_slow_to_write_are_written_seldom(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(_checkpoint, "time", SimpleNamespace(monotonic=lambda: now[0]))
    checkpoint, write = _checkpoint.Checkpoint(tmp_path), _checkpoint.write_tensors

    def slowly(*arguments):
        write(*arguments)
        now[0] += 10

    monkeypatch.setattr(_checkpoint, "write_tensors", slowly)
    same, saved = torch.arange(3), 0
    while now[0] < 1000:
        now[0] += 1
        if checkpoint.due():
            checkpoint.save("stage", {"one": same, "other": same}, {})
            saved += 1
    assert saved == 5
    assert {own.sum().item() for own in checkpoint.load("stage")[0].values()} == {3}


def test_a_second_fit_to_the_same_new_folder_is_refused_at_once(fit, tmp_path):
    out, refused = tmp_path / "run", []

    def rivals(*_):
        for rival in (lambda: bg.fit(STUDY.labels, config=SHORT, seed=2, out=out), lambda: fit.save(out)):
            if len(refused) < 2:
                with pytest.raises(bg.InputError, match="Another fit is writing"):
                    rival()
                refused.append(rival)

    bg.fit(STUDY.labels, config=SHORT, seed=1, out=out, progress=rivals)
    assert (len(refused), json.loads((out / "run.json").read_text())["seed"]) == (2, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_check_that_overlaps_a_refit_leaves_no_report_in_the_new_run(run, monkeypatch):
    def refit(*_):
        bg.fit(STUDY.labels, config=SHORT, seed=1, out=run, overwrite=True)
        return "the old fit's report"

    monkeypatch.setattr("bayesgait.report._html.render", refit)
    with pytest.raises(bg.FitError, match="fitted again"):
        bg.check(run)
    assert not {"report.html", "checks.csv"} & set(contents(run))
    assert json.loads((run / "run.json").read_text())["seed"] == 1


@pytest.mark.parametrize("name", ["run.json", "weights.safetensors", "posterior.nc"])
def test_a_truncated_file_is_named(run, name):
    (run / name).write_bytes((run / name).read_bytes()[:-50])
    with pytest.raises(bg.InputError, match=f"damaged: {name}"):
        bg.load(run)


@pytest.mark.parametrize(
    ("change", "message"), [({"seed": 5}, "edited"), ({"format_version": 99}, "Upgrade")]
)
def test_an_edited_or_newer_run_is_refused(run, change, message):
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | change))
    with pytest.raises(bg.InputError, match=message):
        bg.load(run)


@pytest.mark.parametrize(
    "stage", ["Fitting the labels alone", "Training the encoder", "Fitting scores from inputs"]
)
def test_an_interrupted_fit_resumes_to_the_same_result(tmp_path, monkeypatch, stage, whole):
    monkeypatch.setattr(_checkpoint, "_INTERVAL", 0.0)
    given = {"silhouettes": STUDY.silhouettes, "config": SHORT, "out": tmp_path / "run"}

    def interrupt(name, done, total):
        if (name, done) == (stage, 25):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bg.fit(STUDY.labels, progress=interrupt, **given)
    assert not (tmp_path / "run").exists()
    with pytest.raises(bg.InputError, match="other data or settings"):
        bg.fit(STUDY.labels, resume=True, seed=1, **given)
    steps = []
    fit = bg.fit(
        STUDY.labels, resume=True, progress=lambda name, done, _: steps.append((name, done)), **given
    )
    assert min(done for name, done in steps if name == stage) == 21
    assert torch.equal(fit.posterior.terms["score"], whole.posterior.terms["score"])
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("engine", ["svi", "nuts"])
@pytest.mark.slow
def test_chains_run_on_until_they_have_mixed_and_resume_from_there(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(_checkpoint, "_INTERVAL", 0.0)
    config = {"draws": 24, "chains": {"warmup": 10, "max_sweeps": 20, "r_hat": 1.001}}
    given = {"engine": engine, "config": config | {"nuts": {"warmup": 10, "max_tree_depth": 2}}}
    steps = []

    def interrupt(name, done, total):
        if name.startswith("Sampling") and done == 25:
            raise KeyboardInterrupt

    def fit(**options):
        with pytest.warns(bg.BayesgaitWarning, match="After 30 sweeps.*Raise chains.max_sweeps"):
            return bg.fit(STUDY.labels, **given, **options)

    with pytest.raises(KeyboardInterrupt):
        bg.fit(STUDY.labels, progress=interrupt, out=tmp_path / "run", **given)
    resumed, whole = fit(resume=True, progress=lambda *step: steps.append(step), out=tmp_path / "run"), fit()
    assert min(done for name, done, _ in steps if name.startswith("Sampling")) == 25
    assert not resumed.converged
    assert "has not converged" in bg.load(tmp_path / "run").summary()
    for name, value in resumed.posterior.terms.items():
        assert torch.equal(value, whole.posterior.terms[name]), name


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_chains_that_fall_far_short_warm_up_again_and_resume_after_that(tmp_path, monkeypatch):
    monkeypatch.setattr(_checkpoint, "_INTERVAL", 0.0)
    config = {"draws": 24, "chains": {"warmup": 10, "max_sweeps": 30, "r_hat": 1.001}}

    def interrupt(name, done, total):
        if name == "Sampling" and done == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bg.fit(STUDY.labels, config=config, progress=interrupt, out=tmp_path / "run")
    resumed = bg.fit(STUDY.labels, config=config, resume=True, out=tmp_path / "run").posterior
    last = resumed.record.stages[-1]
    assert (last.details["warmup"], last.steps) == (10 + 6 + 10, 40)
    assert torch.equal(resumed.terms["score"], bg.fit(STUDY.labels, config=config).posterior.terms["score"])


@pytest.fixture(scope="module")
def whole():
    return bg.fit(STUDY.labels, silhouettes=STUDY.silhouettes, config=SHORT)


def test_a_walk_and_its_mirror_image_score_the_same(whole):
    walk = STUDY.silhouettes["walk010"]
    walks = {
        "walk": walk,
        "mirror": [frames[..., ::-1] for frames in walk],
        "other": STUDY.silhouettes["walk009"],
    }
    found = whole.predict(silhouettes=walks).set_index("item")["mean"]
    assert found["walk"] == pytest.approx(found["mirror"], abs=0.01)
    assert found["walk"] != pytest.approx(found["other"], abs=0.01)


@pytest.mark.slow
def test_a_run_predicts_the_same_in_a_new_process(whole, tmp_path):
    whole.save(tmp_path / "made")
    shutil.move(tmp_path / "made", tmp_path / "moved")
    (tmp_path / "new").mkdir()
    np.save(tmp_path / "new" / "007.npy", STUDY.silhouettes["walk010"][0])
    command = ["predict", "moved", "--silhouettes", "new", "--out", "new.csv", "--device", "cpu"]
    subprocess.run(
        [sys.executable, "-m", "bayesgait", *command], check=True, cwd=tmp_path, capture_output=True
    )
    found, expected = (
        pd.read_csv(tmp_path / "new.csv", dtype={"item": str}),
        whole.predict(silhouettes=Path(tmp_path / "new")),
    )
    assert found["item"].tolist() == ["007"]
    np.testing.assert_allclose(found[["mean", "sd"]], expected[["mean", "sd"]], atol=1e-4)
