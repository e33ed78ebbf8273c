"""Each study's script runs at its quick size, and writes a table. Some have fuller tests beside this one."""

import os
import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "inference"
SIMULATED = {
    "calibration": "--parts scores",
    "checks": "",
    "extraction": "",
    "reading_speed": "",
    "reliability": "",
    "speed": "--only sweep start",
    "trial": "",
}
REAL = {
    "classes": "--only crowds",
    "designs": "--parts nimh cows added",
    "poses": "laboratory",
    "scores": "--parts comparisons",
    "shehata_engine": "",
    "walks": "--parts update",
}
OTHERS = {"active", "shehata", "demo_picture", "pretrain", "gpu_check", "gpu_wheels"}


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setenv("BAYESGAIT_CACHE", os.environ["BAYESGAIT_CACHE"])  # One script sets it.

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")

    return run


def test_no_script_is_left_out():
    scripts = {path.stem for path in FOLDER.glob("*.py") if '__name__ == "__main__"' in path.read_text()}
    assert scripts == {*SIMULATED, *REAL, *OTHERS}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*SIMULATED, *(pytest.param(name, marks=pytest.mark.realdata) for name in REAL)]
)
def test_a_study_writes_its_table(name, script, data, tmp_path):
    places = ("--data", data, "--cache", tmp_path / "cache", "--out", tmp_path / "out")
    script(name, *(SIMULATED | REAL)[name].split(), "--quick", *places)
    pages = [path.read_text() for path in (tmp_path / "out").glob("*.md")]
    assert pages
    assert all(page.count("\n|") >= 2 for page in pages)


def test_pretraining_writes_weights_that_a_fit_can_take(script, tmp_path):
    from bayesgait.core._settings._encoder import EncoderSettings
    from bayesgait.encoders._build import build_encoder

    script("pretrain", "--walkers", 6, "--steps", 3, "--out", tmp_path / "narrow.safetensors")
    assert (tmp_path / "narrow.safetensors").stat().st_size < 500_000
    assert build_encoder(EncoderSettings(), tmp_path / "narrow.safetensors").motion


@pytest.mark.slow
def test_the_gpu_check_passes_on_the_cpu_and_can_fail(script, tmp_path, monkeypatch):
    words = ("--device", "cpu", "--quick", "--out", tmp_path / "check.md", "--only", "classes-ep")
    with pytest.raises(SystemExit, match=r"^0$"):
        script("gpu_check", *words, "time-million-labels")
    assert (tmp_path / "check.md").read_text().count("| yes |") == 2
    monkeypatch.setattr("_gpu_cases.MOST_CHANGE", 0.0)
    with pytest.raises(SystemExit, match="failed"):
        script("gpu_check", *words)


def test_the_tutorials_trial_is_the_simulated_one(script, tmp_path):
    script("trial", "--example", tmp_path)
    for path in (FOLDER.parent / "docs" / "example").iterdir():
        assert path.read_text() == (tmp_path / path.name).read_text()
