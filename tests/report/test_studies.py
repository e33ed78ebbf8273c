"""Reports of studies: effects in words, several tables, rankings, and contexts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from exact_fit import answered, exact_fit

import bayesgait as bg
from bayesgait.checks._tables import RankingsFit
from bayesgait.core._labels import make_labels
from bayesgait.report import _html
from bayesgait.scores.model._likelihood import Answers
from bayesgait.scores.results._contexts import context_cautions
from bayesgait.scores.study._study import Study, aligned

QUICK = {"chains": {"max_sweeps": 0}, "draws": 100}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(_html, "picture", lambda panel, **size: "data:,")


def rankings(score, rng, count=120, size=4, annotators=6, best_worst=False):
    item = np.concatenate([rng.permutation(len(score))[:size] for _ in range(count)])
    felt = (score[item] + rng.gumbel(0, 6**0.5 / np.pi, len(item))).reshape(count, size)
    rank, ranking = (-felt).argsort(1).argsort(1).ravel(), np.arange(count).repeat(size)
    rank = np.sign(rank) + (rank == size - 1) if best_worst else rank
    table = pd.DataFrame({"ranking": ranking, "annotator": ranking % annotators, "item": item, "rank": rank})
    labels = make_labels("rankings", table)
    return exact_fit(labels, score=score[list(labels.items), None], sample=False)


def test_a_trial_leads_with_its_effect_and_counts_its_dropouts(cli, tmp_path):
    rng = np.random.default_rng(0)
    who, after = np.indices((16, 2)).reshape(2, -1)[:, :-1]
    items = pd.DataFrame({"item": range(31), "subject": who})
    items = items.assign(visit=np.where(after, "after", "before"), arm=np.where(who % 2, "drug", "sham"))
    table = items[["item"]].assign(score=rng.normal(0, 0.5, 16)[who] + 3 - 2 * after * (who % 2))
    table = table.merge(pd.DataFrame({"annotator": list("abc")}), how="cross")
    table["rating"] = (table.pop("score") + rng.normal(0, 0.5, len(table))).round().clip(0, 4)
    fit = bg.fit(table, items=items, formula="arm*visit", config=QUICK, out=tmp_path / "run")
    row = fit.effects().iloc[-1]
    assert row["grade"] == pytest.approx(-1.8, abs=0.5)
    lines = cli("check", tmp_path / "run").stdout.split("Result\n")[1].split("\n")
    assert lines[0] == (
        "  - Evidence of an effect: from visit 'before' to 'after', the mean grade falls by "
        f"{-row['grade']:.2f} grades for arm 'drug' relative to 'sham' ({row['grade']:.2f}, 90% interval "
        f"{row['grade_lower']:.2f} to {row['grade_upper']:.2f})."
    )
    assert "16 subjects (8 in 'sham' and 8 in 'drug')" in lines[1]
    assert "By the last visit, 'after', it has 1 dropout (1 in 'drug')" in lines[1]
    top, _, methods = (tmp_path / "run" / "report.html").read_text("utf-8").partition("Whom to distrust")
    assert "by arm and visit" in top
    for words in (
        "fixed effects for arm, visit and arm:visit",
        "intercepts by subject",
        "missing at random",
    ):
        assert words in methods
    assert "second fit" not in methods
    assert "Monte Carlo" not in methods


@pytest.mark.parametrize("best_worst", [False, True])
def test_rankings_are_replicated_whole_and_only_a_copier_raises_an_alarm(best_worst):
    rng = np.random.default_rng(0)
    fit = rankings(0.5 * rng.standard_normal(8), rng, best_worst=best_worst)
    view = RankingsFit(fit.posterior)
    signs = np.array(view.labels.scale)[view.replicate(0)[0]].reshape(-1, 6)
    assert ((signs == 0).sum(1) == best_worst).all()
    assert (np.abs(signs[:, 0] + signs[:, 3] - signs[:, 1]) < 3).all()  # No circle among the first three.
    assert not bg.check(fit).table()["alarm"].any()
    labels = fit.labels
    source, copier = labels.annotator == 0, labels.annotator == 1
    item, answer = labels.item.copy(), labels.answer.copy()
    item[copier], answer[copier] = item[source], answer[source]
    checks = bg.check(answered(fit, answer, item=item))
    assert "'0' and '1' gave the same answer to 100%" in checks.summary()
    assert "each ranking as a whole" in _html.render(checks.contents)


def test_leave_one_out_takes_a_ranking_whole_and_suggest_follows_with_pairs():
    rng = np.random.default_rng(0)
    fit = rankings(score := rng.standard_normal(8), rng, count=5, size=3, annotators=1)
    data, worth = fit.to_arviz(posterior_predictive=True, log_likelihood=True), np.exp(score * np.pi / 6**0.5)
    ordered = worth[fit.labels.to_frame().sort_values(["ranking", "rank"])["item"]].reshape(5, 3)
    expected = np.log(ordered / ordered[:, ::-1].cumsum(1)[:, ::-1]).sum(1)
    np.testing.assert_allclose(data["log_likelihood"]["label"][0, 0], expected, rtol=1e-3)
    assert list(bg.suggest(fit, count=3))[:2] == ["first", "second"]
    assert (np.sort(data["posterior_predictive"]["label"].values.reshape(-1, 3)) == [1, 2, 3]).all()


@pytest.mark.slow
def test_each_table_is_checked_with_its_own_annotators_and_the_kinds_are_compared():
    rng = np.random.default_rng(0)
    item, who = np.indices((40, 3)).reshape(2, -1)
    rated = make_labels(
        "ratings", pd.DataFrame({"item": item, "annotator": who + 6, "rating": 0}), scale=range(5)
    )
    tables = aligned((rated, rankings(np.zeros(40), rng).labels))
    one, other = 1.5 * rng.standard_normal((2, 40, 1))
    fits = [
        exact_fit(t, score=s, sample=False).posterior for t, s in zip(tables, (one, one + other), strict=True)
    ]
    torch.manual_seed(0)
    study = Study(tuple(replace(f.labels, answer=Answers(f.terms, f.data).sample()[0].numpy()) for f in fits))
    fit = bg.ScoreFit(replace(fits[0], study=study, others=(replace(fits[1], study=study, at=1),)))
    checks = bg.check(fit)
    table, correlation = checks.table(), np.corrcoef(one.T, (one + other).T)[0, 1]
    assert f"The ratings and the rankings correlate at {correlation:.2f} (" in checks.summary()
    people = table.dropna(subset="annotator").groupby("table")["annotator"].agg(set)
    assert people.to_dict() == {"ratings": {6, 7, 8}, "rankings": set(range(6))}
    assert not table["alarm"].any()
    assert set(bg.suggest(fit, count=12, kind="comparisons")["annotator"]) <= set(range(6))
    assert "Annotators: rankings" in _html.render(checks.contents)
    data = fit.to_arviz(posterior_predictive=True, log_likelihood=True)
    assert data["log_likelihood"]["label"].shape[-1] == 120 + 120
    assert data["posterior_predictive"]["label_table2"].shape[-1] == 480


@pytest.mark.parametrize("paired", [False, True])
def test_a_context_is_told_from_noise_and_from_columns_that_restate_the_answer_or_the_item(paired):
    rng = np.random.default_rng(0)
    first, scene, who = (rng.integers(size, size=1500) for size in (20, 5, 10))
    second, score = (first + rng.integers(1, 20, 1500)) % 20, rng.standard_normal(20)
    seen = score[:, None] + 0.7 * rng.standard_normal((20, 5))
    felt = (
        seen[first, scene]
        + rng.standard_normal(1500)
        - paired * (seen[second, scene] + rng.normal(size=1500))
    )
    grade = felt.round().clip(-2, 2).astype(int)
    rows = {"first": first, "second": second, "label": grade} if paired else {"item": first, "rating": grade}
    labels = make_labels("comparisons" if paired else "ratings", pd.DataFrame(rows | {"annotator": who}))
    columns = {
        "scene": scene,
        "noise": rng.integers(5, size=1500),
        "words": grade,
        "extreme": abs(grade) == 2,
        "nearly": (felt + rng.normal(size=1500)).round(),
        "winner": np.select([grade > 0, grade < 0], [first, second], -1) if paired else grade > 0,
        "family": first // 4,
        "question": first * 20 + second * paired,
        "site": who // 5,
        "row": range(1500),
    }
    labels = replace(labels, columns=pd.DataFrame(columns).astype(str))
    fit = exact_fit(labels, score=seen.mean(1)[list(labels.items), None], sample=False)
    (caution,) = context_cautions(fit.posterior)
    assert "--formula '(1|item:scene)'" in caution
