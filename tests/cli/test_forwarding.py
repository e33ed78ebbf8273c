"""Each option reaches the Python function as the keyword that it has there. Nothing is fitted."""

import inspect
import shlex
from pathlib import Path
from pkgutil import resolve_name

import pytest

from bayesgait import InputError

STORED = Path(__file__).parents[1] / "releases" / "runs" / "1" / "comparisons" / "run"
INPUTS = "--silhouettes s --features f --kernel k --poses p --fps 30 --joint left_heel=M7 --picture-size 4x3"
STUDY = "--items i --subject who --annotators a --formula arm --formula age"
CASES = {
    "api._fit.fit": (
        f"fit t.csv --out o {INPUTS} --views a,b {STUDY} --baseline b --prior x=y --gold g --trust ann "
        "--encoder-weights w --resume --device cpu --overwrite --from RUN --anchor RUN --add-to RUN "
        "--set seed=4 --set draws=50 --seed 0 --level 0.5 --total --engine svi --per-attribute "
        "--freeze-encoder",
        {
            "formula": "arm + age",
            "priors": {"x": "y"},
            "views": ["a", "b"],
            "config": {"seed": 0, "draws": 50, "level": 0.5, "total": True, "engine": "svi"}
            | {"scores": {"per_attribute": True}, "encoder": {"train": False}},
        },
    ),
    "analysis._cross_validate.cross_validate": (
        f"cross-validate t.csv {INPUTS} --views a {STUDY} --by item --group g --folds 2 --engine svi "
        "--config c --jobs 2 --seed 0 --device cpu",
        {"seed": 0, "jobs": 2},
    ),
    "analysis._evaluate.evaluate": (
        f"evaluate RUN {INPUTS} --views a --items i --truth t --against r --device cpu",
        {"against": Path("r")},
    ),
    "runs._fit.Fit.predict": (
        f"predict RUN --out o {INPUTS} --views a --items i --videos v --item-depth 2 --device cpu",
        {"item_depth": 2},
    ),
    "report._check.check": (
        f"check r {INPUTS} --views a --split-panel --splits 3 --measures m --title t --seed 1",
        {"split_panel": 3, "contrast": None},
    ),
    "analysis._contrast.contrast": (
        "contrast r --items i --by b --formula f --subject s --paired p --baseline x --annotators a "
        "--level 0.5",
        {"by": "b", "formula": "f", "baseline": ["x"]},
    ),
    "analysis._compare.compare": (f"compare r q --by item --folds 2 {INPUTS}", {"by": "item"}),
    "analysis._explain.explain": ("explain r --measures m --items i --subject s", {"subject": "s"}),
    "analysis._reliability.reliability": (
        "reliability t.csv --items i --subject s --level 0.5 --seed 1",
        {"votes": False},
    ),
    "analysis._plan.plan": (
        "plan r --items i --subject s --formula f --raters 1,2 --raters 4 --clips 1 --effect 0 "
        "--effect-in-grades 1 --subjects 8 --design trial --attribute a --level 0.5",
        {"raters": [1, 2, 4], "effect": 0},
    ),
    "active._suggest.suggest": (
        f"suggest r --count 2 --out o {INPUTS} --views a --item-depth 1 --kind classes --items i --within w "
        "--annotators a,b --attributes c --per-annotator 1 --method paper --for-gold --state s --seed 1 "
        "--device cpu --overwrite",
        {"annotators": ["a", "b"], "for_gold": True},
    ),
    "video._extract.extract": (
        "extract v --out o --poses-out p --method pose --walker 1,2 --species cow --weights w "
        "--pose-model m --frame-rate 30 --device cpu --overwrite",
        {"walker": ["1,2"]},
    ),
    "video._measure.measure": (
        "measure --out o --silhouettes s --poses p --height 2 --events-out e --pictures d --fps 30 "
        "--views a --item-depth 1 --overwrite",
        {"fps": 30},
    ),
}


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("item,annotator,rating\na,ann,1\nb,ann,2\n")


@pytest.mark.parametrize("function", CASES)
def test_options_become_keywords(cli, monkeypatch, function):
    signature, received = inspect.signature(resolve_name(f"bayesgait.{function}")), {}

    def stop(*args, **keywords):
        received.update(signature.bind(*args, **keywords).arguments)
        raise InputError("called")

    monkeypatch.setattr(f"bayesgait.{function}", stop)
    line, expected = CASES[function]
    words = [STORED if word == "RUN" else word for word in shlex.split(line)]
    assert "Error: called" in cli(*words, code=2).stderr
    assert {name: received[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["evaluate", STORED, "--truth", "t.csv", "--sheet", "a"], "need LABELS"),
        (["annotate", "--store", "s", "--id-pattern", "a"], "need QUERIES"),
        (["predict", STORED, "--out", "o", "--draws-out", "./o"], "--out and --draws-out name the same file"),
        (["contrast", STORED, "--by", "arm", "--by", "visit"], '--formula "arm*visit"'),
        (["inspect", "t.csv", "--features", "f", "--kernel", "k"], "only one of"),
    ],
)
def test_options_that_would_go_unused_are_refused(cli, words, cause):
    assert cause in cli(*words, code=2).stderr
