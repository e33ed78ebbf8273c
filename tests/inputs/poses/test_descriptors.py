"""What a GP sees of a walk depends on the walk, and not on how it was recorded."""

from itertools import cycle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bayesgait import InputError, read_poses
from bayesgait.inputs.poses._describe import describe, learn_constants
from bayesgait.simulate._walkers import draw_walkers, walker_poses

ROWS = draw_walkers(10, seed=0).to_dict("records")
JOINTS = walker_poses(ROWS[0])["joints"]


def keypoints(row, fps=30, speed=1.2, limp=None):
    points = walker_poses(row, 4 * fps, fps=fps)["keypoints"]
    if limp:
        leg = [JOINTS.index(f"{limp}_{part}") for part in ("knee", "ankle", "toe")]
        points[:, leg, 0] *= 0.5
    return points + np.arange(4 * fps)[:, None, None] * [speed / fps, 0, 0]


def walk(points, fps=30, joints=JOINTS):
    return read_poses({"a": {"keypoints": points, "joints": joints, "fps": fps}}).walk(0)


def distances(dimensions, one, other):
    """By block, in units of that block's spread among walkers, some of whom limp."""
    population = [
        walk(keypoints(row, limp=side)[..., :dimensions])
        for row, side in zip(ROWS, cycle([None, "left", "right"]))
    ]
    constants = learn_constants(population)
    one, other, *rest = (describe(own, constants) for own in (one, other, *population))
    usual = {name: np.sqrt(2 * np.var([own[name] for own in rest], axis=0).sum()) for name in one}
    return {name: np.linalg.norm(one[name] - other[name]) / usual[name] for name in one}


@pytest.mark.parametrize("speed", [1.2, 0])
@pytest.mark.parametrize("turn", [(0, 140, 0), (90, 0, -65), (180, 30, 0)])
def test_unit_origin_axes_heading_and_order_of_joints_do_not_matter(turn, speed):
    points = keypoints(ROWS[0], speed=speed)
    moved = 1000 * points @ Rotation.from_euler("xyz", turn, degrees=True).as_matrix().T + [5000, -300, 70]
    np.testing.assert_allclose(
        walk(moved[:, ::-1], joints=JOINTS[::-1]).points, walk(points).points, atol=1e-4
    )


@pytest.mark.parametrize("speed", [1.2, 0])
def test_in_a_picture_the_figure_stands_upright_and_faces_right(speed):
    points = keypoints(ROWS[0], speed=speed)[..., :2]
    found = walk(points * [-300, -300] + 900)
    np.testing.assert_allclose(found.points, walk(points).points, atol=1e-4)
    head, ankle, toe = (
        found.points[:, found.joints.index(name)].mean(0) for name in ("head", "left_ankle", "left_toe")
    )
    assert head[1] > ankle[1]
    assert toe[0] > ankle[0]


@pytest.mark.filterwarnings("ignore:.*were bridged")
def test_a_walk_there_and_back_faces_forward_throughout():
    there = keypoints(ROWS[0])
    found = walk(np.concatenate([there, there * [-1, 1, -1] + [4.8, 0, 0]]))
    hips = found.points[:, [found.joints.index(name) for name in ("left_hip", "right_hip")], 2]
    assert (hips[:, 1] > hips[:, 0]).mean() > 0.95


def test_joints_with_no_names_still_show_which_way_is_up():
    points = keypoints(ROWS[0])[..., [2, 0, 1]]
    assert read_poses({"a": points}, fps=30).walk(0).up == "z"
    with pytest.raises(InputError, match="--up"):
        read_poses({"a": np.tile(np.eye(3), (20, 1, 1))}, fps=30)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_frame_rate_hardly_matters(dimensions):
    slow, fast = (walk(keypoints(ROWS[0], fps)[..., :dimensions], fps) for fps in (25, 100))
    assert max(distances(dimensions, slow, fast).values()) < 0.12


def test_a_limp_on_either_side_differs_only_in_the_block_side():
    left, right, none = (walk(keypoints(ROWS[0], limp=side)) for side in ("left", "right", None))
    apart = distances(3, left, right)
    assert apart.pop("side") > 0.5
    assert max(apart.values()) < 0.15
    assert distances(3, left, none)["asymmetry"] > 0.5


def test_a_stick_figure_keeps_the_walks_pace_and_is_narrow_from_ahead():
    poses = read_poses({"a": walker_poses(ROWS[0], 240, fps=60)})
    side, front = (poses.stick_figure(0, height=64, front=front) > 60 for front in (False, True))
    assert side.shape[:2] == (100, 64)
    assert side.any(2).sum(1).min() > 36
    assert front[:, 44:].any((0, 1)).sum() < side[:, 44:].any((0, 1)).sum() / 2
