import numpy as np
import pytest

from bayesgait.simulate._walkers import ATTRIBUTES, draw_walkers, render_walker


def reach(frames, upper, lower):
    """Each frame's leftmost and rightmost body column, between two shares of the body's height."""
    rows = np.flatnonzero(frames.any((0, 2)))
    band = frames[:, rows[int(upper * len(rows))] : rows[int(lower * (len(rows) - 1))]].any(1)
    return np.array([band.argmax(1), band.shape[1] - band[:, ::-1].argmax(1)])


def steps(frames):
    spread = np.diff(reach(frames, 0.8, 1), axis=0)[0]
    return np.abs(np.fft.rfft(spread - spread.mean(), 1024)).argmax()


MEASURES = {
    "arm_swing": lambda frames: np.diff(reach(frames, 0.3, 0.5), axis=0).max(),
    "step_length": lambda frames: np.diff(reach(frames, 0.8, 1), axis=0).max(),
    "cadence": steps,
    "posture": lambda frames: -reach(frames, 0.04, 0.1).mean(),
}


@pytest.mark.parametrize("attribute", ATTRIBUTES)
def test_each_score_shows_in_the_pictures(attribute):
    walker = dict(draw_walkers(1, seed=0).iloc[0]) | dict.fromkeys(ATTRIBUTES, 0)
    low, middle, high = (
        MEASURES[attribute](render_walker(walker | {attribute: s}, frames=60)) for s in (-1.5, 0, 1.5)
    )
    assert low < middle < high


@pytest.mark.parametrize("view", ["side", "front"])
def test_the_most_extreme_walker_stays_in_the_picture(view):
    walker = (
        dict(draw_walkers(1, seed=0).iloc[0]) | dict.fromkeys(ATTRIBUTES, 4) | {"height": 1.1, "girth": 1.25}
    )
    frames = render_walker(walker, view)
    assert frames.any((1, 2)).all()
    assert not frames[:, [0, -1]].any()
    assert not frames[:, :, [0, -1]].any()


def test_scores_are_standardised_and_seeded():
    walkers = draw_walkers(30, seed=3)
    np.testing.assert_allclose(walkers[list(ATTRIBUTES)].std(ddof=0), 1)
    assert walkers.equals(draw_walkers(30, seed=3))
    assert not walkers.equals(draw_walkers(30, seed=4))
