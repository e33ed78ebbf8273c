import shlex
import subprocess
import sys

import numpy as np
import pytest


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("first,second,annotator,label\na,b,x,2\nb,a,y,-2\nc,d,x,0\nc,d,y,0\ne,e,x,1\na,c,x,\n")
    return path


def lines(result):
    return {line[:14].strip(): line[14:] for line in result.stdout.splitlines()}


def test_it_says_what_was_understood(cli, table):
    shown = lines(cli("inspect", table))
    assert (shown["Kind"], shown["Labels"], shown["Skipped"]) == ("comparisons", "5", "1 blank")
    assert shown["Scale"].startswith("5 grades, -2 to 2")
    assert shown["Self-pairs"].startswith("1;")
    assert shown["Connectivity"].startswith("2 separate parts, the largest of 2 items")
    assert "alpha 1.000" in shown["Agreement"]


def test_it_names_the_items_that_lack_inputs(cli, table, tmp_path):
    (tmp_path / "f.csv").write_text("item,x\na,1\nb,2\nc,3\nz,4\n")
    (tmp_path / "walks").mkdir()
    for item in "abcz":
        np.save(tmp_path / "walks" / item, np.ones((2, 8, 8), np.uint8))
    expected = "missing for 2 of 5 items: 'd', 'e'; 1 more items have no labels"
    assert lines(cli("inspect", table, "--features", tmp_path / "f.csv"))["Features"].endswith(expected)
    assert lines(cli("inspect", table, "--silhouettes", tmp_path / "walks"))["Silhouettes"] == expected


def test_panels_that_share_no_annotator_are_separate(cli, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("item,annotator,rating\na,x,1\nb,x,2\nb,y,2\nc,y,3\nd,z,1\ne,z,3\n")
    assert lines(cli("inspect", path))["Connectivity"].startswith(
        "2 separate parts, the largest of 3 items; only"
    )
    path.write_text(path.read_text() + "e,x,2\n")
    assert lines(cli("inspect", path))["Connectivity"] == "connected"


def test_poses_are_inspected_with_or_without_labels(cli, table, tmp_path):
    (tmp_path / "poses").mkdir()
    keypoints = np.random.default_rng(0).normal(size=(60, 4, 2))
    for item in "abc":
        np.savez(tmp_path / "poses" / item, keypoints=keypoints, joints=list("pqrs"), fps=30)
    alone = cli("inspect", "--poses", tmp_path / "poses").stdout.splitlines()[0]
    shown = cli("inspect", table, "--poses", tmp_path / "poses").stdout
    assert "missing for 2 of 5 items: 'd', 'e'" in shown
    assert alone in shown
    assert "Give LABELS" in cli("inspect", code=2).stderr
    assert "--wide cannot" in cli("inspect", "--poses", tmp_path / "poses", "--wide", code=2).stderr


def test_rows_are_chosen_by_value(cli, table):
    assert lines(cli("inspect", table, "--where", "first=a", "--where", "first=b"))["Labels"] == "2"
    assert lines(cli("inspect", table, "--where", "first=c", "--where", "Annotator=X"))["Labels"] == "1"
    assert "COLUMN=VALUE" in cli("inspect", table, "--where", "first!=a", code=2).stderr
    assert "no row has 'q'" in cli("inspect", table, "--where", "first=q", code=2).stderr


def test_the_reading_flags_arrive(cli, tmp_path):
    (tmp_path / "t.csv").write_text("L,R,Who,Q1,Q2\n/v/a.mp4,/v/b.mp4,ann,better,skip\n")
    flags = "--column first=L --column second=R --column annotator=Who --answers grace=Q1 --answers Q2"
    flags += r" --scale worse,same,better --missing skip --id-pattern (\w+)\."
    shown = lines(cli("inspect", tmp_path / "t.csv", *flags.split()))
    assert shown["Grades"] == "'worse' = -1, 'same' = 0, 'better' = 1"
    assert shown["Items"].startswith("2 ('a', 'b')")
    assert (shown["Attributes"].split(";")[0], shown["Skipped"]) == ("1 ('grace')", "1 blank")
    assert "ROLE=NAME" in cli("inspect", tmp_path / "t.csv", "--column", "L", code=2).stderr


def test_it_does_not_load_torch(table):
    script = "import sys; from bayesgait.cli._app import app; app(sys.argv[1:], standalone_mode=False); "
    script += "sys.exit('torch' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", script, "inspect", table], capture_output=True).returncode == 0
    )


def test_the_mapping_is_printed_and_can_be_pasted(cli, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("task,who rated?,Pain (0=none)\na,x,1\nb,x,2\na,y,1\nb,y,3\n")
    flags = ["--kind", "ratings", "--column", "annotator=who rated?", "--answers", "=Pain (0=none)"]
    shown = cli("inspect", path, *flags)
    mapping = lines(shown)["Mapping"]
    assert "--column item=task" in mapping
    assert cli("inspect", path, *shlex.split(mapping)).stdout == shown.stdout
    assert mapping in cli("reliability", path, *flags).stderr
