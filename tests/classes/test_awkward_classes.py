import numpy as np
import pandas as pd
import pytest

import bayesgait as bg
from bayesgait.classes import _request as _class_request
from bayesgait.models import ScoreModel
from bayesgait.simulate import simulate_classes

MADE = simulate_classes(items=24, new_items=3, classes=3, separation=6)
LABELS, FEATURES = MADE.labels, MADE.features


def with_rows(item, annotator, label):
    return pd.concat([LABELS, pd.DataFrame({"item": item, "annotator": annotator, "label": label})])


def fifty_classes():
    made = simulate_classes(items=60, new_items=2, classes=50, annotators=[0.95] * 3)
    return made.labels, made.features


CASES = {
    "identical rows": lambda: (LABELS, FEATURES[["item"]].assign(x=1.0, y=2.0)),
    "constant column": lambda: (LABELS, FEATURES.assign(constant=7.0)),
    "more columns than rows": lambda: (
        LABELS,
        FEATURES.join(pd.DataFrame(np.random.default_rng(0).normal(size=(27, 400))).add_prefix("n")),
    ),
    "class seen once": lambda: (with_rows(["item25"], "a01", "rare"), FEATURES),
    "annotator with one label": lambda: (with_rows(["item01"], "once", "class01"), FEATURES),
    "200 annotators on one item": lambda: (
        with_rows("item25", [f"p{n}" for n in range(200)], "class02"),
        FEATURES,
    ),
    "a lone annotator who contradicts themselves": lambda: (LABELS.assign(annotator="p"), FEATURES),
    "50 classes": fifty_classes,
}


@pytest.mark.filterwarnings("ignore:The fit has not converged")
@pytest.mark.parametrize(
    ("case", "engine"),
    [
        *((case, engine) for case in CASES for engine in ("ep", "svi")),
        *(
            (case, "labels alone") for case in list(CASES)[3:-1]
        ),  # The first three differ only in their features.
    ],
)
@pytest.mark.slow
def test_awkward_data_fit_without_nan(case, engine):
    labels, features = CASES[case]()
    config = {"draws": 10, "svi": {"max_steps": 20}}
    if case in list(CASES)[:3]:
        config["classes"] = {"annotators": "flip"}
    if engine == "svi":
        config["classes"] = config.get("classes", {}) | {"length": 1.0, "noise": 0.05, "standardise": True}
    inputs = {} if engine == "labels alone" else {"features": features, "engine": engine}
    fit = bg.fit(labels, **inputs, config=config)
    table = fit.classes().set_index("item")
    assert fit.converged or engine == "svi"
    assert table.notna().all(axis=None)
    assert fit.annotators().notna().all(axis=None)
    assert table["outlier"].between(0, 1).all()
    np.testing.assert_allclose(table.filter(regex="^p_").sum(axis=1), 1)
    votes = (
        labels.groupby("item")["label"].agg(["nunique", "size", "first"]).query("nunique == 1 and size > 2")
    )
    assert (table["label"][votes.index] == votes["first"]).mean() > 0.85


@pytest.mark.parametrize(
    ("labels", "features", "message"),
    [
        (LABELS.assign(label="same"), FEATURES, "one class"),
        (LABELS, FEATURES.assign(x02=[np.inf] + [0.0] * 26), "x02"),
        (LABELS, FEATURES[1:], "item01"),
    ],
)
def test_bad_input_exits_with_2(cli, tmp_path, labels, features, message):
    labels.to_csv(tmp_path / "labels.csv", index=False)
    features.to_csv(tmp_path / "features.csv", index=False)
    result = cli(
        "fit",
        tmp_path / "labels.csv",
        "--features",
        tmp_path / "features.csv",
        "--out",
        tmp_path / "run",
        code=2,
    )
    assert message in " ".join(result.output.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_too_little_memory_refuses_ep_and_makes_svi_the_default(monkeypatch):
    monkeypatch.setattr(_class_request, "_memory", lambda device: 30_000)
    with pytest.raises(bg.InputError, match="--engine svi"):
        bg.fit(LABELS, features=FEATURES, engine="ep")
    assert "with SVI" in bg.fit(LABELS, features=FEATURES, config={"svi": {"max_steps": 5}}).summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gold": pd.DataFrame({"item": ["item01"] * 2, "label": ["class01", "class02"]})}, "item01"),
        ({"gold": pd.DataFrame({"item": ["stray"], "label": ["class01"]}), "features": FEATURES}, "stray"),
        ({"model": ScoreModel()}, "ClassModel"),
        ({"engine": "ep"}, "EP needs inputs"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(bg.InputError, match=message):
        bg.fit(LABELS, **options)
