"""Annotators who draw their own lines between the grades of a comparison."""

import numpy as np
import pandas as pd
import pytest
import torch

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.scores.inference._start import rough_start
from bayesgait.scores.model._likelihood import probabilities
from bayesgait.scores.model._model import latent_sites, table_terms
from bayesgait.scores.model._signal import slope_of
from bayesgait.scores.results._verdicts import response_curves

USUAL = (0.6, 1.8, 3.2)
MARGINS = {
    "a": USUAL,
    "b": USUAL,
    "c": USUAL,
    "never ties": (0, 1.8, 3.2),
    "never slightly": (0.1, 0.15, 3.2),
}


def compared(each, seed=0):
    """Everyone sees the same 20 scores equally sharply."""
    rng, score, tables = np.random.default_rng(seed), np.linspace(-2.5, 2.5, 20), []
    for name, margins in MARGINS.items():
        first = rng.integers(20, size=each)
        second = (first + rng.integers(1, 20, each)) % 20
        seen = score[first] - score[second] + rng.normal(0, 2**0.5, each)
        label = (np.sign(seen) * np.digitize(np.abs(seen), margins)).astype(int)
        tables.append(pd.DataFrame({"first": first, "second": second, "annotator": name, "label": label}))
    return pd.concat(tables, ignore_index=True)


def test_a_grade_that_someone_avoids_is_learned_as_their_spacing_and_not_as_lapses():
    fit = bg.fit(compared(200))
    assert set(fit.annotators()["verdict"]) == {"ok"}
    assert fit.posterior.terms["transition"].mean(0).diagonal(0, 1, 2).min() > 0.8
    chances = fit.predict(compared(300, seed=1)).groupby("annotator")[["p_0", "p_1"]].mean()
    assert chances.loc["never ties", "p_0"] < 0.02 < 0.13 < chances.loc["a", "p_0"]
    assert chances.loc["never slightly", "p_1"] < 0.02 < 0.13 < chances.loc["a", "p_1"]
    assert fit.to_arviz().posterior["spacing"].dims[2:] == ("annotator", "interval")


def test_they_do_not_start_as_erratic():
    start = rough_start(bg.models.ScoreModel().prepare(bg.read_labels(compared(400))))
    assert slope_of(start["transition"]).min() > 0.8
    assert start["transition"].diagonal(0, 1, 2).min() > 0.8


@pytest.mark.parametrize("per_attribute", [False, True])
def test_a_shorter_scale_takes_the_inner_gaps_and_curves_agree_with_the_likelihood(per_attribute):
    table = compared(6).assign(attribute=lambda rows: np.where(rows.index % 2, "long", "short"))
    table["label"] = table["label"].where(table["attribute"] == "long", table["label"].clip(-2, 2))
    labels = bg.read_labels(table, scale={"long": "-3..3", "short": "-2..2"})
    model = bg.models.ScoreModel(per_attribute=per_attribute, taste=False, ambiguity=False)
    data = model.prepare(labels)
    with isolated(0):
        sites = {name: site["value"][None] for name, site in latent_sites(model, data).items()}
    rows, terms = data.tables[0], table_terms(model, sites, data)[0]
    found = probabilities(terms, rows)[0]
    signal = rows.scores(terms["score"].flatten(1))
    for at in range(2):
        curves = response_curves(terms, signal, at, rows.observation)[0, rows.habit, range(len(rows))]
        np.testing.assert_allclose(curves[rows.attribute == at], found[rows.attribute == at], atol=1e-5)
    wider = terms | {"spacing": terms["spacing"] + torch.tensor([0, 0, 0.5])}
    moved = (probabilities(wider, rows)[0] - found).abs().amax(1).numpy() > 1e-6
    assert not moved[table["attribute"] == "short"].any()
    assert moved[table["attribute"] == "long"].any()
