"""Tables that do not quite match the run that they are put to."""

import json

import pandas as pd
import pytest

import bayesgait as bg

FEW = {"draws": 10, "svi": {"max_steps": 2}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    pairs = pd.DataFrame({"first": ["a", "b"], "second": ["b", "a"], "label": [1, -1]})
    with pytest.warns(bg.BayesgaitWarning, match="not converged"):
        bg.fit(pairs.assign(annotator="ann", attribute="grace"), config=FEW, out=folder / "pairs")
    votes = pd.DataFrame({"item": list("abab"), "annotator": list("xxyy"), "label": ["limp", "Normal"] * 2})
    bg.fit(votes, config=FEW, out=folder / "classes")
    return folder


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return write


def test_true_classes_match_whatever_their_case(cli, runs, table):
    found = cli("evaluate", runs / "classes", "--truth", table("item,label\na,Limp\nb,normal\n"), "--json")
    assert json.loads(found.stdout)["truth"]["seen"]["accuracy"] == 1


def test_a_true_class_that_the_run_lacks_is_named(cli, runs, table):
    found = cli("evaluate", runs / "classes", "--truth", table("item,label\na,limp\nb,hop\n"), "--json")
    assert "'hop'" in found.stderr
    assert json.loads(found.stdout)["truth"]["seen"]["accuracy"] == 0.5


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize(
    ("row", "named"), [("a,b,Ann", "'Ann'"), ("a,b.mp4,ann", "'b.mp4'"), ("a,b,newcomer", None)]
)
def test_ids_that_miss_the_run_are_named(cli, runs, table, tmp_path, command, row, named):
    rows = table(f"first,second,annotator,attribute,label\n{row},grace,-1\n")
    out = ["--out", tmp_path / "out.csv"] if command == "predict" else []
    stderr = cli(command, runs / "pairs", rows, *out).stderr
    assert named in stderr if named else "Warning" not in stderr


def test_questions_of_another_kind_are_refused(cli, runs, table, tmp_path):
    options = ["--kind", "ratings", "--out", tmp_path / "out.csv"]
    found = cli("predict", runs / "pairs", table("item,attribute\na,grace\n"), *options, code=2)
    assert "The run is of comparisons" in found.stderr


def test_labels_without_attributes_are_of_a_runs_only_one_or_else_refused(cli, runs, table, tmp_path):
    plain = "first,second,annotator,label\na,b,ann,-1\n"
    named = "first,second,annotator,label,attribute\na,b,ann,-1,grace\n"
    assert len({cli("evaluate", runs / "pairs", table(text)).stdout for text in (plain, named)}) == 1
    cli("fit", table(named + "b,a,ann,1,pace\n"), "--set", "chains.max_sweeps=0", "--out", tmp_path / "two")
    assert "need an attribute column" in cli("evaluate", tmp_path / "two", table(plain), code=2).stderr


@pytest.mark.filterwarnings("ignore:The fit has not converged")
@pytest.mark.parametrize("words", [["3", "2", "1"], ["poor", "fair", "good", "superb"]])
def test_a_run_remembers_its_declared_scale(words, cli, tmp_path):
    table = bg.simulate.simulate_ratings(items=10, grades=3, annotators=["careful"] * 3).labels
    table.assign(rating=[words[grade - 1] for grade in table["rating"]]).to_csv(
        tmp_path / "r.csv", index=False
    )
    labels, scale, short = (
        tmp_path / "r.csv",
        ",".join(words),
        ["--set", "svi.max_steps=20", "--set", "draws=20"],
    )
    cli("fit", labels, "--scale", scale, "--out", tmp_path / "a", *short)
    assert (
        cli("evaluate", tmp_path / "a", labels).stdout
        == cli("evaluate", tmp_path / "a", labels, "--scale", scale).stdout
    )
    cli("fit", labels, "--from", tmp_path / "a", "--out", tmp_path / "b", *short)
    first, second = (bg.load(tmp_path / name).labels for name in "ab")
    assert (second.scale, second.answer.tolist()) == (first.scale, first.answer.tolist())


def test_gold_classes_may_differ_in_case():
    labels = pd.DataFrame(
        {"item": [0, 0, 1, 1], "annotator": ["x", "y"] * 2, "label": ["limp", "Normal"] * 2}
    )
    fit = bg.fit(labels, gold=pd.DataFrame({"item": [0, 1], "label": ["Limp", "normal"]}))
    assert fit.classes().set_index("item")["label"].to_dict() == {0: "limp", 1: "Normal"}
