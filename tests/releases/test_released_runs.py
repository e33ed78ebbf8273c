"""Runs stored by a release keep opening, and predict what they did. Their data is simulated.

To add the runs of a new format version, run this file as a script. Never remake an existing one.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesgait as bg

RUNS = Path(__file__).parent / "runs"
FEW = {"draws": 10, "svi": {"max_steps": 40}, "nuts": {"warmup": 10, "draws": 10, "max_tree_depth": 2}}
KINDS = {
    "comparisons": ("comparisons", None, {}),
    "comparisons_nuts": ("comparisons", None, {"engine": "nuts"}),
    "comparisons_paper": (
        "comparisons",
        "features",
        {"engine": "paper", "paper": {"epochs": 5, "hidden": [4]}},
    ),
    "comparisons_silhouettes": ("comparisons", "silhouettes", {"encoder": {"max_steps": 2, "batch_size": 2}}),
    "ratings_features": ("ratings", "features", {}),
    "classes": ("classes", None, {}),
    "classes_ep": ("classes", "features", {"engine": "ep"}),
    "classes_svi": ("classes", "features", {"engine": "svi"}),
}


def inputs_of(folder):
    if (folder / "walks").is_dir():
        return {"silhouettes": folder / "walks"}
    return {"features": folder / "features.csv"} if (folder / "features.csv").exists() else {}


def test_there_is_a_run_of_each_kind():
    assert {folder.name for folder in (RUNS / "1").iterdir()} == set(KINDS)


@pytest.mark.parametrize(
    "folder", sorted(RUNS.glob("*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_a_stored_run_predicts_the_same(folder, tmp_path):
    fit, expected = bg.load(folder / "run"), pd.read_csv(folder / "expected.csv")
    found = fit.predict(folder / "expected.csv", **inputs_of(folder))
    np.testing.assert_allclose(found.filter(regex="^p_"), expected.filter(regex="^p_"), atol=2e-3)
    stored = pd.read_csv(folder / "run" / "annotators.csv")
    np.testing.assert_allclose(fit.annotators()["reliability"], stored["reliability"], atol=2e-3)
    fit.save(tmp_path / "again")
    assert len(bg.load(tmp_path / "again").labels) == len(fit.labels)


def make(folder, kind, inputs, config):
    sizes = {"items": 12, "classes": 2} if kind == "classes" else {"items": 3, "grades": 3}
    study = getattr(bg.simulate, f"simulate_{kind}")(
        **sizes, new_items=2, annotators=["careful"] * 3, inputs=inputs
    )
    folder.mkdir(parents=True)
    if inputs == "features":
        study.features.to_csv(folder / "features.csv", index=False)
    for item, (side, _) in (study.silhouettes or {}).items():
        (folder / "walks").mkdir(exist_ok=True)
        np.savez_compressed(folder / "walks" / f"{item}.npz", frames=side[:6])
    fit = bg.fit(study.labels, config=FEW | config, out=folder / "run", **inputs_of(folder))
    questions = pd.concat([study.labels[:6], study.test[:6]] if inputs else [study.labels[:6]])
    fit.predict(questions, **inputs_of(folder)).to_csv(folder / "expected.csv", index=False)


if __name__ == "__main__":
    from bayesgait.runs._run import FORMAT_VERSION

    for name, recipe in KINDS.items():
        if not (RUNS / str(FORMAT_VERSION) / name).exists():
            make(RUNS / str(FORMAT_VERSION) / name, *recipe)
