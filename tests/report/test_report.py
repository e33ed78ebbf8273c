import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from exact_fit import answered, comparisons, exact_fit
from matplotlib.figure import Figure

import bayesgait as bg
from bayesgait.core._labels import make_labels
from bayesgait.report import _check
from bayesgait.report import _html as _report

HOSTILE = ("<script>alert(1)</script>", "=cmd()", "$\\broken{$ é步\x07")


@pytest.fixture(scope="module")
def fit():
    fit = exact_fit(comparisons(items=8, annotators=3, answers=3))
    names = {"annotators": HOSTILE, "items": tuple(f"<b>{item}&" for item in range(8))}
    return answered(fit, fit.labels.answer, **names)


@pytest.fixture(scope="module")
def checks(fit):
    return bg.check(fit)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(_report, "picture", lambda panel, **size: "data:,")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_report_is_one_offline_file_in_which_ids_stay_text(fit, tmp_path):
    walk = np.zeros((6, 64, 44), np.uint8)
    walk[:, 4:60, 15:29] = 255
    bg.check(fit, silhouettes=dict.fromkeys(fit.labels.items, walk)).save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert all(link.startswith(("data:image/", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "data:image/png" in page
    drawings = [base64.b64decode(code) for code in re.findall(r'svg\+xml;base64,([^"]*)"', page)]
    assert any(HOSTILE[0] in "".join(ElementTree.fromstring(svg).itertext()) for svg in drawings)
    assert "'=cmd()" in (tmp_path / "checks.csv").read_text(encoding="utf-8")


def test_the_command_writes_and_refreshes_the_files(fit, cli, tmp_path, no_figures):
    fit.save(run := tmp_path / "run")
    assert "Whom to distrust" in cli("check", run).stdout
    first = pd.read_csv(run / "checks.csv")
    assert first["alarm"].dtype == bool
    cli("check", run, "--seed", 1)
    assert not pd.read_csv(run / "checks.csv")["tail"].equals(first["tail"])
    cli("check", run, "--out", tmp_path / "elsewhere")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "elsewhere" / "checks.csv"), first)
    assert "--overwrite" in cli("check", run, "--out", tmp_path / "elsewhere", code=2).stderr
    assert "not a bayesgait run" in cli("check", tmp_path, code=2).stderr


def test_a_failed_write_leaves_the_earlier_files(checks, tmp_path, monkeypatch, no_figures):
    for name in _check.FILES:
        (tmp_path / name).write_text("earlier")
    calls, write = [], _check.write_table

    def full_disk(table, path):
        calls.append(path)
        if len(calls) == 2:
            raise OSError(28, "No space left on device")
        write(table, path)

    monkeypatch.setattr(_check, "write_table", full_disk)
    with pytest.raises(bg.FitError, match="No space"):
        checks.save(tmp_path, overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        _check.FILES, "earlier"
    )


@pytest.mark.slow
def test_a_crowd_of_four_thousand_gives_a_small_report_and_no_alarm(tmp_path):
    checks = bg.check(exact_fit(comparisons(items=500, pairs=16_000, annotators=4000, answers=4)))
    checks.save(tmp_path)
    table = checks.table()
    assert table["tail"].notna().sum() > 20_000
    assert not table["alarm"].any()
    assert (tmp_path / "report.html").stat().st_size < 1_500_000
    assert "That is not a pass" in checks.summary()


def test_a_point_estimate_of_ratings_that_did_not_converge(tmp_path, no_figures):
    item, who, attribute = np.indices((10, 3, 2)).reshape(3, -1)
    table = pd.DataFrame({"item": item, "annotator": who, "attribute": attribute, "rating": 1})
    fit = exact_fit(make_labels("ratings", table, scale=range(1, 6)), draws=1)
    fit.posterior.record = replace(
        fit.posterior.record, stages=(replace(fit.posterior.record.stages[0], converged=False),)
    )
    bg.check(fit).save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for words in ("point estimate", "had not converged", "ICC(2,k=3)", "Do not use"):
        assert words in page
    assert not re.search(r"\bnan\b", page)


def test_classes_are_replicated_through_their_items_class(tmp_path, no_figures):
    simulation = bg.simulate.simulate_classes(items=120, annotators=[0.75] * 5, answers=5)
    labels = simulation.labels.copy()
    one, other = sorted(labels["annotator"].unique())[:2]
    said = labels[labels["annotator"] == one].set_index("item")["label"]
    copied = labels[labels["annotator"] == other][::2]
    labels.loc[copied.index, "label"] = said[copied["item"]].to_numpy()
    checks = bg.check(bg.fit(labels))
    table = checks.table()
    alpha = table[table["check"] == "alpha"].iloc[0]
    assert alpha["lower"] < alpha["observed"] < alpha["upper"]
    assert f"'{one}' and '{other}' gave the same answer" in checks.summary()
    assert "split R-hat, over the shares of items and nine in ten" in checks.methods()
    assert "Vehtari" not in checks.methods()
    checks.save(tmp_path)
    assert "runner-up" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(bg.InputError, match="comparisons or ratings"):
        bg.plots.scores(checks.contents.fit)


def test_checking_leaves_the_callers_random_state_alone(fit, checks):
    state = torch.get_rng_state()
    pd.testing.assert_frame_equal(bg.check(fit).table(), checks.table())
    assert torch.equal(state, torch.get_rng_state())


def test_inputs_that_the_run_never_had_are_refused(fit):
    with pytest.raises(bg.InputError, match="without --features"):
        bg.check(fit, features=pd.DataFrame({"item": fit.labels.items, "x": range(8)}))


def test_scores_are_drawn_best_first(fit, ax):
    assert bg.plots.scores(fit, ax=ax) is ax
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(fit.scores()["item"])
    np.testing.assert_allclose(ax.lines[0].get_xdata(), fit.scores()["mean"])


def test_grade_use_is_drawn_as_bars(fit, checks, ax):
    bg.plots.grade_use(checks, "=cmd()", ax=ax)
    shares = np.bincount(fit.labels.answer[fit.labels.annotator == 1]) / 100
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares, atol=1e-6)
    with pytest.raises(bg.InputError, match="no annotator 'nobody'"):
        bg.plots.grade_use(checks, "nobody", ax=ax)


def test_confusion_of_a_reversed_annotator_lies_on_the_other_diagonal(fit):
    reversed_ = np.where(fit.labels.annotator == 1, 6 - fit.labels.answer, fit.labels.answer)
    checks, grades = bg.check(answered(fit, reversed_)), np.arange(7) - 3
    for replicated, sign in ((False, -1), (True, 1)):
        ax = bg.plots.confusion(checks, "=cmd()", replicated=replicated, ax=Figure().subplots())
        assert sign * grades @ ax.images[0].get_array().filled(0) @ grades > 10


def test_histograms_boundaries_and_curves():
    rows = [("p", "q", "a", 3), ("q", "p", "b", -1), ("p", "r", "a", 0)]
    labels = make_labels("comparisons", pd.DataFrame(rows, columns=["first", "second", "annotator", "label"]))
    for plot, value in ((bg.plots.label_means, 2), (bg.plots.label_sds, np.sqrt(2))):
        (bar,) = (bar for bar in plot(labels, ax=Figure().subplots()).patches if bar.get_height())
        assert bar.get_center()[0] == pytest.approx(value, abs=0.06)
    fit = exact_fit(labels)
    lines = bg.plots.boundaries(fit, ax=Figure().subplots()).lines
    assert [line.get_xdata()[0] for line in lines] == [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]
    layers = bg.plots.response_curves(fit, "a", ax=Figure().subplots()).collections
    assert len(layers) == 7
    assert layers[-1].get_paths()[0].vertices[:, 1].max() == pytest.approx(1, abs=1e-5)
