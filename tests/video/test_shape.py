"""The checks on silhouettes, on true ones and on ones spoiled in known ways."""

import numpy as np
import pytest
from scipy import ndimage

from bayesgait.simulate._walkers import draw_walkers, render_walker
from bayesgait.video._pass import Figure, Pass, Sighting
from bayesgait.video._shape import assess, dips, heading

WALKERS = draw_walkers(12, seed=1).to_dict("records")


def sightings(masks):
    boxes = (ndimage.find_objects(mask.astype(np.uint8))[0] for mask in masks)
    return [Sighting(tick, Figure(masks[tick][box], 0, 0, False)) for tick, box in enumerate(boxes)]


def quality(masks, direction="right"):
    return assess(Pass(sightings(masks), direction, 1, masks.shape[1:]), 25, person=True)


@pytest.mark.parametrize(("view", "direction"), [("side", "right"), ("front", "towards")])
def test_true_silhouettes_of_any_build_and_posture_pass(view, direction):
    assert min(quality(render_walker(one, view, 40) > 0, direction).figure for one in WALKERS) > 0.9


def with_shadow(masks):
    masks[:, 99:104, 50:105] = True
    return masks


def with_bystander(masks):
    masks[::3, 25:70, 30:50] = True
    return masks


def torn(masks):
    masks[:, 58:64] = False
    return masks


def sometimes_legless(masks):
    masks[2::3, 80:] = False
    return masks


@pytest.mark.parametrize(
    ("fault", "view", "spoil"),
    [
        ("hollow", "front", lambda masks: masks & ~ndimage.binary_erosion(masks, np.ones((1, 5, 5)))),
        ("broken", "side", torn),
        ("headless", "side", lambda masks: masks[:, 33:]),
        ("headless", "front", lambda masks: masks[:, 33:]),
        ("partial", "front", lambda masks: masks[:, :62]),
        ("partial", "side", sometimes_legless),
        ("shadow", "side", with_shadow),
        ("shadow", "side", with_bystander),
        ("reflection", "side", lambda masks: np.hstack([masks[:, :104], masks[:, 103:60:-1]])),
    ],
)
def test_a_spoiled_pass_is_doubted_for_the_right_reason(fault, view, spoil):
    walker = WALKERS[0] | {"height": 1, "posture": 1, "girth": 1.1}
    found = quality(spoil(render_walker(walker, view, 40) > 0), "right" if view == "side" else "towards")
    assert found.doubtful
    assert found.faults[fault] > 0.25


@pytest.mark.parametrize("direction", ["towards", "right"])
def test_a_dip_is_told_from_steady_growth(direction):
    values = np.arange(20.0)
    np.testing.assert_allclose(dips(values, 7, direction), 0, atol=1e-9)
    values[9:11] -= 30
    assert np.flatnonzero(dips(values, 7, direction) > 20).tolist() == [9, 10]


def test_the_feet_tell_the_way_from_the_side_and_not_from_the_front():
    for walker in WALKERS:
        side, front = (render_walker(walker, view, 40) > 0 for view in ("side", "front"))
        assert [heading(sightings(one), 25) for one in (side, side[..., ::-1], front)] == [
            "right",
            "left",
            None,
        ]
