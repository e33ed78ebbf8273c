import numpy as np
import pytest
from exact_fit import comparisons, exact_fit

import bayesgait as bg
from bayesgait.api import _refit
from bayesgait.checks import _split_panel

QUICK = {"chains": {"max_sweeps": 0}, "draws": 100}


def test_halves_are_compared_in_one_unit_origin_and_direction():
    rng, labels = np.random.default_rng(0), comparisons()
    truth = rng.standard_normal((30, 1))
    draws = [
        truth + 0.4 * rng.standard_normal((30, 1)) + 0.2 * rng.standard_normal((50, 30, 1)) for _ in "ab"
    ]
    centred = [part[..., 0] - part.mean(1) for part in draws]
    means, sds = ([of(part, 0) / part.mean(0).std() for part in centred] for of in (np.mean, np.std))
    z = (means[0] - means[1]) / np.hypot(*sds)
    fits = (exact_fit(labels, score=score, sample=False) for score in (truth, draws[0], 5 - 3 * draws[1]))
    found = _split_panel.compare_halves(*fits)
    assert found["agree"] == np.mean(abs(z) < 1.645) < 0.9
    assert found["rms_z"] == pytest.approx(np.sqrt(np.mean(z**2)), rel=1e-3)


def test_each_half_is_refitted_with_the_runs_settings(monkeypatch, cli, tmp_path):
    study = bg.simulate.simulate_ratings(items=12, annotators=["careful"] * 5)
    trusted = study.labels["annotator"][0]
    items = study.truth[["item"]].assign(subject=study.truth.index // 2)
    config = QUICK | {"scores": {"width": False}}
    bg.fit(study.labels, items=items, config=config, trust=trusted, out=tmp_path / "run")
    halves = []

    def refit(*args):
        halves.append(_refit.refit(*args))
        return halves[-1]

    monkeypatch.setattr(_split_panel, "refit", refit)
    monkeypatch.setattr("bayesgait.report._html.picture", lambda panel, **size: "data:,")
    assert "in 1 random split of the annotators" in cli("check", tmp_path / "run", "--splits", 1).stdout
    one, other = (set(half.labels.annotators) for half in halves)
    assert (len(one), len(other), len(one | other)) == (3, 2, 5)
    for half in halves:
        settings = half.record.settings
        assert (settings.scores.width, settings.draws) == (False, 100)
        assert "subjects.csv" in half.tables()
        assert bool(settings.scores.trusted) == (trusted in half.labels.annotators)
    assert "Split panels" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


def test_what_has_no_intervals_or_no_halves_is_refused():
    for fit, splits, words in (
        (exact_fit(comparisons(), draws=1), True, "point estimate"),
        (exact_fit(comparisons(annotators=1, answers=1)), True, "two annotators"),
        (exact_fit(comparisons()), 0, "one split or more"),
    ):
        with pytest.raises(bg.InputError, match=words):
            bg.check(fit, split_panel=splits)


@pytest.mark.slow
def test_intervals_that_ignore_tastes_fail_and_the_default_passes():
    labels = bg.simulate.simulate_comparisons(
        items=20, pairs=190, annotators=["careful"] * 8, taste=0.7
    ).labels
    for taste, answer in ((False, "No: in 2"), (True, "Yes: in 2")):
        assert (
            answer in bg.check(bg.fit(labels, config={"scores": {"taste": taste}}), split_panel=2).summary()
        )
