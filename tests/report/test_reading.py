"""What a reader of the report meets: its words, its sections, and its layout on a phone and in print."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from exact_fit import answered, comparisons, exact_fit
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import bayesgait as bg
from bayesgait.core._settings import read_settings
from bayesgait.report import _html
from bayesgait.report._style import shortened

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LONG = "hospital_north/gait_laboratory/{}/camera_left_sagittal_view_final.mp4"


@pytest.fixture
def page_of(monkeypatch):
    monkeypatch.setattr(_html, "picture", lambda panel, **size: "data:,")
    return lambda fit, **options: _html.render(bg.check(fit, **options).contents)


def small(**changes):
    fit = exact_fit(comparisons(items=8, pairs=30, annotators=4, answers=4))
    return answered(fit, fit.labels.answer, **changes)


def test_long_ids_that_differ_only_in_the_middle_keep_their_difference():
    names = [
        LONG.format(f"p{person}_session_of_the_{time}") for person in (10, 11, 27, 3) for time in ("am", "pm")
    ]
    ticks = bg.plots.scores(small(items=tuple(names)), ax=Figure().subplots()).get_yticklabels()
    texts = [tick.get_text() for tick in ticks]
    assert len(set(texts)) == 8
    assert max(map(len, texts)) < 30
    assert sum("p27" in text for text in texts) == 2
    for awkward in (
        ["a" * size for size in (50, 51, 52)],
        ["a" * at + "b" + "a" * (60 - at) for at in range(60)],
    ):
        assert len(set(shortened(awkward, 20))) == len(awkward)


def test_only_labels_that_mislead_are_distrusted_and_cautions_come_first():
    fit = small(abstentions={"annotator": {"0": 3}, "item": {"5": 2, "6": 1}, "attribute": {"score": 3}})
    fit.posterior.annotators["verdict"] = ["biased", "differs", "constant", "unsure"]
    fit.posterior.cautions = ["The labels cannot tell which way is up."]
    checks = bg.check(fit)
    told = {finding.annotators: finding.topic for finding in checks.contents.findings if finding.annotators}
    assert told == {(0,): "habits", (1,): "habits", (2,): "annotators"}
    assert checks.summary().split("\n")[2] == "  - The labels cannot tell which way is up."
    assert checks.summary().startswith("Verdict\n  - Use these results with care")
    assert "Declined to judge 3 times: '0' (3). The items were '5' (2) and '6' (1)." in checks.summary()


def test_the_title_says_what_was_judged(page_of):
    fit = small(attributes=("arm_swing",))
    assert "<h1>Comparisons of 8 items on arm swing, by 4 annotators</h1>" in page_of(fit)
    assert "<title>Pilot &lt;1&gt;</title>" in page_of(fit, title="Pilot <1>")


def test_methods_and_headings_follow_the_run(page_of):
    fit = small()
    fit.posterior.terms["offset"] = fit.posterior.terms["offset"] + fit.posterior.terms["offset"].new_tensor(
        range(4)
    )
    fit.posterior.record = replace(fit.posterior.record, settings=read_settings({"level": 0.95, "seed": 7}))
    text = bg.check(fit).methods()
    for words in (
        "4 annotators gave 120 comparisons of 8 items",
        "own side bias.",
        "95%",
        "seed 7",
        "Shehata, A.",
    ):
        assert words in text
    for words in ("acuity", "persistent", "Markov", "Long", "GaitSet"):
        assert words not in text
    assert "95% interval</th>" in page_of(fit)


@pytest.mark.slow
def test_measures_and_a_contrast_get_sections(page_of, cli, tmp_path):
    fit = bg.fit(
        (study := bg.simulate.simulate_ratings(items=20, annotators=["careful"] * 3)).labels,
        config={"chains": {"max_sweeps": 0}, "draws": 100},
    )
    page = page_of(fit, measures=study.truth[["item", "score"]].rename(columns={"score": "<reach>"}))
    assert "more &lt;reach&gt;" in page
    assert f"{fit.scores()['grade_lower'][0]:.2f} to {fit.scores()['grade_upper'][0]:.2f}" in page
    fit.save(run := tmp_path / "run")
    groups = study.truth[:20].assign(arm=lambda rows: np.where(rows["score"] > 0, "treated", "control"))
    groups[["item", "arm"]].to_csv(tmp_path / "items.csv", index=False)
    cli("check", run, "--items", tmp_path / "items.csv", "--by", "arm")
    section = (run / "report.html").read_text(encoding="utf-8").split("Whom to distrust")[0]
    assert "grades for arm &#39;treated&#39; relative to &#39;control&#39;" in section
    assert "the mean grade is higher by" in section
    assert re.search(r"20 items \(\d+ in &#39;\w+&#39; and \d+ in", section)
    assert "<img" in section
    assert "second fit, of the labels alone. The model had fixed effects for arm," in (
        run / "report.html"
    ).read_text("utf-8")
    assert "--items" in cli("check", run, "--by", "arm", code=2).stderr


def test_gold_gives_a_calibration_plot_and_classes_their_best_examples(page_of):
    study = bg.simulate.simulate_classes(items=60, new_items=0, annotators=[0.7] * 3, answers=3)
    fit = bg.fit(study.labels, gold=study.truth[["item", "label"]][:24])
    points = bg.plots.gold_calibration(fit, ax=Figure().subplots()).lines[-1].get_xydata()
    held_out = fit.posterior.gold_predictions
    np.testing.assert_allclose(points.mean(0), held_out[["chance", "right"]].mean(), rtol=1e-5)
    page = page_of(fit)
    assert "Calibration against gold" in page
    assert (
        str(fit.posterior.best_examples(1)["item"][0]) in page.split("Best examples")[1].split("</table>")[0]
    )
    with pytest.raises(bg.InputError, match="with gold"):
        bg.plots.gold_calibration(small())


@pytest.mark.skipif(BROWSER is None, reason="no chromium on PATH")
def test_on_a_phone_nothing_is_cut_or_shrunk_and_in_print_headings_keep_their_tables():
    item, who = np.indices((20, 2)).reshape(2, -1)
    words = ["normal", "slightly impaired", "severely impaired"]
    table = pd.DataFrame({"item": [LONG.format(at) for at in item], "annotator": who, "rating": "normal"})
    html = _html.render(bg.check(exact_fit(bg.read_labels(table, scale=words))).contents)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--no-proxy-server"])
        page = browser.new_page(viewport={"width": 360, "height": 640})
        page.set_content(html)
        assert (
            page.eval_on_selector_all(
                "td, img", "all => Math.max(...all.map(e => e.getBoundingClientRect().right))"
            )
            <= 360
        )
        assert (
            page.eval_on_selector_all("img", "all => Math.min(...all.map(e => e.width / e.naturalWidth))")
            > 0.75
        )
        page.emulate_media(media="print")
        together = """all => all.every(table => {
            const section = table.closest('section');
            return section.querySelector('h2, h3') && getComputedStyle(section).breakInside === 'avoid';
        })"""
        assert page.eval_on_selector_all("table", together)
