"""New items updated from a few labels, against quadrature where the rest of the model is known."""

import numpy as np
import pandas as pd
import pytest
import torch
from exact_fit import comparisons, exact_fit
from scipy.stats import norm

import bayesgait as bg

EDGES = np.array([-np.inf, *np.arange(6) - 2.5, np.inf])
GRID = np.linspace(-8, 8, 321)
KNOWN = np.linspace(-2, 2, 12)


def known_fit(draws=1500, doubt=0.0):
    """Twelve items, whose labels' ids sort as text, and annotators without habits."""
    noise = np.random.default_rng(0).normal(size=(draws, 12, 1))
    fit = exact_fit(comparisons(items=12), score=KNOWN[:, None] + doubt * noise)
    return fit, list(fit.labels.items)


def chance(label, mean, sd=2**0.5):
    return norm.cdf(EDGES[label + 4], mean, sd) - norm.cdf(EDGES[label + 3], mean, sd)


def moments(likelihood):
    mass = likelihood * norm.pdf(GRID, 0, 1.5)
    mean = mass @ GRID / mass.sum()
    return mean, np.sqrt(mass @ (GRID - mean) ** 2 / mass.sum())


def versus(items, answers, annotator=0):
    rows = [("new", items[at], annotator, label) for at, label in answers]
    return pd.DataFrame(rows, columns=["first", "second", "annotator", "label"])


def test_the_update_is_the_prior_times_the_likelihood():
    (fit, items), answers = known_fit(), [(0, 3), (4, 2), (6, 1), (9, 0), (11, 1), (11, -1)]
    (found,) = fit.predict(labels=versus(items, answers)).itertuples()
    mean, sd = moments(np.prod([chance(label, GRID - KNOWN[at]) for at, label in answers], 0))
    assert (found.item, found.labels, found.seen) == ("new", 6, False)
    assert found.mean == pytest.approx(mean, abs=0.05)
    assert found.sd == pytest.approx(sd, rel=0.06)


def test_the_doubt_about_a_known_item_is_carried_on():
    """Forty comparisons with one item cannot place the new one better than that item is placed."""
    sds = [
        fit.predict(labels=versus(items, [(6, 0), (6, 1), (6, -1), (6, 0)] * 10))["sd"].item()
        for fit, items in (known_fit(400), known_fit(400, doubt=0.8))
    ]
    assert sds[0] < 0.3
    assert sds[1] == pytest.approx(np.hypot(sds[0], 0.8 * (11 / 12) ** 0.5), rel=0.15)


@pytest.mark.slow
def test_one_annotators_labels_share_their_taste():
    study = bg.simulate.simulate_comparisons(items=12, annotators=["careful"] * 5, taste=1.0, new_items=0)
    fit, answers = bg.fit(study.labels, config={"draws": 600}), [(at, 0) for at in (2, 5, 7, 9, 11)] * 6
    alone = versus(fit.labels.items, answers, "a01")
    panel = alone.assign(annotator=np.repeat(fit.labels.annotators, 6))
    one, five = (fit.predict(labels=table)["sd"].item() for table in (alone, panel))
    assert one > 0.5 * fit.posterior.terms["taste_scale"].mean() > 0.3
    assert one > 1.2 * five


def test_a_new_annotator_who_reverses_the_scale_is_found_out():
    fit, items = known_fit(400)
    fit.posterior.terms["transition"] = torch.eye(7).expand(400, 10, 7, 7)
    fit.posterior.shared["concentration"] = torch.full((400,), 100.0)
    pairs = [
        (items[a], items[b], "stranger", -3 * np.sign(a - b)) for a in (0, 1, 10, 11) for b in (0, 1, 10, 11)
    ]
    anchors = pd.DataFrame([row for row in pairs if abs(items.index(row[0]) - items.index(row[1])) > 5])
    table = versus(items, [(at, -2) for at in (5, 6, 6, 7)], "stranger")
    assert fit.predict(labels=table)["mean"].item() < -1
    assert fit.predict(labels=pd.concat([table, anchors.set_axis(table.columns, axis=1)]))["mean"].item() > 1


def test_ratings_update_grades_and_subjects_through_the_command(cli, tmp_path):
    study = bg.simulate.simulate_ratings(items=24, new_items=4, inputs="features", annotators=["careful"] * 3)
    items = study.features[["item"]].assign(subject=np.arange(28) // 2)
    bg.fit(study.labels, features=study.features, items=items, out=tmp_path / "run")
    rated, sibling, other, _ = items["item"][24:]
    fresh = pd.DataFrame({"item": rated, "annotator": ["a01", "a02", "somebody"], "rating": 7})
    files = {"labels": fresh, "items": items[24:], "features": study.features[24:]}
    for name, table in files.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    flags = [part for name in files for part in (f"--{name}", tmp_path / f"{name}.csv")]
    cli(
        "predict",
        tmp_path / "run",
        *flags,
        "--out",
        tmp_path / "after.csv",
        "--subjects-out",
        tmp_path / "s.csv",
    )
    cli("predict", tmp_path / "run", *flags[2:], "--out", tmp_path / "before.csv")
    before, after = (pd.read_csv(tmp_path / f"{name}.csv", index_col="item") for name in ("before", "after"))
    assert list(after) == list(before)
    assert after["labels"].tolist() == [3, 0, 0, 0]
    rise = after[["mean", "grade"]] - before[["mean", "grade"]]
    assert (rise.loc[rated] > rise.loc[sibling]).all()
    assert (rise.loc[sibling] > 0).all()
    pd.testing.assert_series_equal(after.loc[other], before.loc[other])
    assert len(pd.read_csv(tmp_path / "s.csv")) == 2


@pytest.mark.slow
def test_rankings_update_a_run_of_several_kinds():
    ratings = bg.simulate.simulate_ratings(items=10, new_items=0, annotators=["careful"] * 4).labels
    rankings = ratings.assign(ranking=ratings["annotator"], rank=8 - ratings["rating"]).drop(columns="rating")
    fit = bg.fit([ratings, rankings])
    best = fit.scores()["item"][:3].tolist()
    fresh = pd.DataFrame(
        {"ranking": np.repeat([1, 2, 3], 4), "item": ["new", *best] * 3, "rank": [1, 2, 3, 4] * 3}
    )
    (found,) = fit.predict(labels=fresh.assign(annotator="a0" + fresh["ranking"].astype(str))).itertuples()
    assert found.lower > 0
    assert found.grade > 4


def test_labels_that_cannot_update_anything_are_refused():
    fit, items = known_fit(20)
    with pytest.raises(bg.InputError, match="--add-to"):
        fit.predict(labels=versus(items, [(0, 1)]).assign(first=items[3]))
    with pytest.raises(bg.InputError, match="not on the"):
        fit.predict(labels=versus(items, [(0, 5)]))
    with pytest.raises(bg.InputError, match="cannot go with queries"):
        fit.predict(fit.labels.to_frame(), labels=versus(items, [(0, 1)]))
