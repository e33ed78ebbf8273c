"""The report's verdict, what it says of each annotator, and the order of its tables."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from exact_fit import answered, comparisons, exact_fit

import bayesgait as bg
from bayesgait.core._labels import make_labels
from bayesgait.core._settings import read_settings
from bayesgait.report import _findings, _html


@pytest.fixture
def page_of(monkeypatch):
    monkeypatch.setattr(_html, "picture", lambda panel, **size: "data:,")
    return lambda fit: _html.render(bg.check(fit).contents)


def rated(annotators=4, attributes=("gait", "knee"), items=80):
    item, who, attribute = np.indices((items, annotators, len(attributes))).reshape(3, -1)
    table = pd.DataFrame({"item": item, "annotator": who, "attribute": np.take(attributes, attribute)})
    return exact_fit(make_labels("ratings", table.assign(rating=0), scale=range(5)))


def changed(fit, who, attribute, change):
    labels = fit.labels
    rows = (labels.annotator == who) & (labels.attribute == attribute)
    return answered(fit, np.where(rows, change(labels.answer), labels.answer))


def said(checks, topic):
    return " ".join(finding.text for finding in checks.contents.findings if finding.topic == topic)


def test_the_verdict_follows_the_checks_and_an_unconverged_fit_accuses_nobody(page_of):
    fit = exact_fit(comparisons())
    headings = [line for line in bg.check(fit).summary().split("\n") if line[:1].isalpha()]
    assert headings[:3] == ["Verdict", "Result", "Whom to distrust"]
    assert said(bg.check(fit), "verdict").startswith("These results can be used")
    labels, answer = fit.labels, fit.labels.answer.copy()
    source, copier = (np.flatnonzero(labels.annotator == who) for who in (2, 7))
    answer[copier] = np.where(labels.item[copier] == labels.item[source], answer[source], 6 - answer[source])
    fit = answered(fit, answer)
    assert "with care: two annotators agree too often" in said(bg.check(fit), "verdict")
    record = fit.posterior.record
    fit.posterior.record = replace(record, stages=(replace(record.stages[0], converged=False),))
    page = page_of(fit)
    assert page.split("<li", 2)[-2].count("Do not use these results: the fit did not converge") == 1
    assert not re.search("copying|Alarm|camp A", page)


def test_the_verdict_warns_of_draws_that_no_chains_corrected():
    fit = exact_fit(comparisons())
    record = fit.posterior.record
    stage = replace(record.stages[0], details={"no_chains": "chains.max_sweeps is 0"})
    fit.posterior.record = replace(record, stages=(stage,))
    assert "intervals may be too narrow" in said(bg.check(fit), "verdict")


def test_guesses_are_unusable_and_clear_nobody():
    table = rated(attributes=("gait",), items=40).labels.to_frame()
    table["rating"] = np.random.default_rng(0).integers(5, size=len(table))
    checks = bg.check(bg.fit(table))
    assert said(checks, "verdict").startswith("Do not use these results")
    assert said(checks, "annotators").startswith("Not known")


def test_halves_that_agree_only_by_being_vague_get_no_yes():
    panels = pd.DataFrame({"scores": [30], "agree": 1.0, "correlation": 0.06, "converged": True})
    assert _findings._panels(rated(items=3), panels).text.startswith("Not shown")


def test_severity_is_told_in_the_scales_own_grades():
    fit = changed(rated(), 1, 0, lambda answer: (answer + 2).clip(max=4))
    fit = answered(fit, fit.labels.answer, declared=("1", "1.5", "2", "2.5", "3"))
    gait = fit.labels.to_frame().query("attribute == 'gait'")
    gap = (gait.query("annotator == 1")["rating"].mean() - gait["rating"].mean()) / 2
    assert f"severe if a high grade is bad: '1' (by {gap:.2f} on gait)." in said(bg.check(fit), "habits")
    assert not said(bg.check(rated()), "habits")


@pytest.mark.parametrize("annotators", [3, 5])
def test_a_rater_who_reverses_one_attribute_is_named_with_it_and_nobody_else_is(annotators):
    fit = changed(rated(annotators), 1, 0, lambda answer: 4 - answer)
    fit.posterior.annotators.loc[1, "verdict"] = "random"
    checks = bg.check(fit)
    assert re.match(
        r"'1' uses the scale the wrong way round on gait \(-0...\), but", said(checks, "annotators")
    )
    assert "at random" not in checks.summary()
    assert set(checks.table().query("alarm and check == 'following'")["annotator"]) == {1}


def test_swapped_and_confused_classes_are_named():
    rng = np.random.default_rng(0)
    item, who = np.indices((120, 6)).reshape(2, -1)
    label = item % 4 ^ (rng.random(len(item)) < 0.15)  # Mistakes are between 0 and 1, and between 2 and 3.
    table = pd.DataFrame({"item": item, "annotator": who, "label": np.where(who == 5, label ^ 2, label)})
    checks = bg.check(bg.fit(table))
    assert said(checks, "annotators").startswith("'5' swaps classes: '0' with '2' and '1' with '3'.")
    assert set(re.findall(r"'(\d)' with '(\d)'", said(checks, "result"))) == {("0", "1"), ("2", "3")}


def test_tables_keep_their_captions_order_and_say_where_they_are_cut(page_of):
    fit = exact_fit(comparisons(annotators=40, answers=10))
    table = fit.posterior.annotators
    table["reliability"] = np.random.default_rng(0).permutation(40) / 40
    table.loc[table["reliability"].idxmax(), "verdict"] = "reversed"
    page = page_of(fit)
    order = list(table.sort_values("reliability")["annotator"].astype(str))
    shown = re.findall(r'data-name="annotator">(\d+)', page.split('id="annotators"')[1].split("</table>")[0])
    assert shown == [order[-1], *order[:29]]
    assert "The first 30 of 40 rows" in page
    assert "20 more in between" in page


def test_agreement_is_by_attribute_at_the_fits_level_and_declining_is_not_blank(page_of):
    fit = rated(3, tuple("abcdef"), items=5)
    declined = {"annotator": {"0": 3}, "item": {"1": 3}, "attribute": {"a": 3}}
    fit = answered(fit, fit.labels.answer, abstentions=declined, skipped={"blank": 5})
    fit.posterior.record = replace(fit.posterior.record, settings=read_settings({"level": 0.95}))
    page = page_of(fit)
    row = bg.reliability(fit.labels, level=0.95).agreement.query("attribute == 'f'").iloc[0]
    assert f"{row['value']:z.2f} ({row['lower']:z.2f}\xa0to" in page.split("<h3>f</h3>")[-1]
    assert "kappa_" not in page
    assert "3 that the annotator declined to judge and 2 blank" in page
    assert _html._prose("`fit --gold` <b> -0.00, -0.001") == "<code>fit --gold</code> &lt;b&gt; 0.00, -0.001"
