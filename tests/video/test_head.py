"""Heads that a blur has spoiled, on true silhouettes."""

import cv2
import numpy as np
import pytest
from stand_in_networks import joints

from bayesgait.simulate._walkers import draw_walkers, render_walker
from bayesgait.video._pass import Figure, Sighting
from bayesgait.video.network._head import with_steady_heads

WALKER = draw_walkers(20, seed=5).iloc[0]
TRUTH = np.pad(render_walker(WALKER, "side", 40) > 0, ((0, 0), (10, 0), (0, 0)))
JOINTS = np.array([joints(mask)[:33] for mask in TRUTH])
HEIGHTS = TRUTH.any(2).sum(1)


def mended(masks):
    figures = [Figure.within(mask)._replace(keypoints=own) for mask, own in zip(masks, JOINTS, strict=True)]
    sightings = with_steady_heads([Sighting(*one) for one in enumerate(figures)], 25, masks.shape[1:])
    return [figure for _, figure in sightings]


@pytest.mark.parametrize(("headless", "discs"), [(range(15), range(15, 30)), ([5], [20])])
def test_the_height_stays_through_lost_heads_and_discs(headless, discs):
    masks = TRUTH.astype(np.uint8)
    for at in headless:
        masks[at, : round(JOINTS[at, 11, 1]) - 3] = 0
    for at in discs:
        cv2.ellipse(
            masks[at], (JOINTS[at, 7, :2] - [0, 4], (0.3 * HEIGHTS[at], 0.22 * HEIGHTS[at]), 0), 1, -1
        )
    assert np.ptp(masks.any(2).sum(1) / HEIGHTS) > 0.2
    figures = mended(masks > 0)
    np.testing.assert_allclose([figure.height for figure in figures], HEIGHTS, rtol=0.04)
    assert max(figure.mask[:12].sum(1).max() for figure in figures) < 0.17 * HEIGHTS.mean()
    assert sum(figure.drawn for figure in figures) == (40 if len(discs) > 1 else 2)


def test_a_backpack_beside_the_head_is_no_disc():
    masks = TRUTH.copy()
    for mask, (x, y, _) in zip(masks, JOINTS[:, 7].astype(int), strict=True):
        mask[y - 4 : y + 35, x - 22 : x] = True
    assert not any(figure.drawn for figure in mended(masks))


def test_a_bowed_head_seen_from_behind_is_kept():
    mask = np.zeros((120, 80), bool)
    mask[17:30, 34:46] = mask[30:112, 24:56] = True
    points = joints(mask)[:33]
    points[7:9, 1], points[11:13, 1] = 21, 33
    sightings = [Sighting(at, Figure.within(mask)._replace(keypoints=points)) for at in range(5)]
    assert not any(figure.drawn for _, figure in with_steady_heads(sightings, 25, mask.shape))
