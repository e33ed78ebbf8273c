import numpy as np
import pytest

from bayesgait.inputs.silhouettes._align import align, align_sequence
from bayesgait.simulate._walkers import draw_walkers, render_walker


def pretreat(frame):
    """GaitSet's steps, with OpenCV."""
    cv2 = pytest.importorskip("cv2")
    rows = np.flatnonzero(frame.sum(1))
    frame = frame[rows[0] : rows[-1] + 1]
    frame = cv2.resize(frame, (64 * frame.shape[1] // len(frame), 64), interpolation=cv2.INTER_CUBIC)
    centre = np.argmax(frame.sum(0).cumsum() > frame.sum() / 2)
    return np.pad(frame, ((0, 0), (32, 32)))[:, centre : centre + 64][:, 10:54]


@pytest.mark.parametrize("size", [48, 112, 333])
@pytest.mark.parametrize("columns", [np.s_[:], np.s_[18:-9]])
def test_alignment_is_gaitsets_pretreatment(size, columns):
    for frame in render_walker(draw_walkers(2, seed=1).iloc[0], "side", 8, size=size)[..., columns]:
        assert np.abs(align(frame)[:, :44].astype(int) - pretreat(frame)).max() <= 1


def test_a_mirror_image_aligns_to_the_mirror_image(walk):
    post = np.zeros((64, 40), np.uint8)
    post[:, 5:15] = 255  # its median falls between two columns
    lopsided = post.copy()
    lopsided[:8, 4], lopsided[-8:, 15] = 255, 255
    apart = post.copy()
    apart[:, 22:32] = 255
    for frame in [*walk, post, lopsided, apart]:
        np.testing.assert_array_equal(align(frame[:, ::-1]), align(frame)[:, ::-1])


def test_a_frame_needs_forty_pixels():
    frame = np.zeros((50, 50), np.uint8)
    frame[5:44, 20] = 255
    assert align(frame) is None
    frame[44, 20] = 255
    assert align(frame) is not None


@pytest.mark.parametrize(
    ("numbers", "continues"),
    [
        ([1, 2, 3, 9, 10], [1, 1, 0, 1, 0]),
        ([0, 2, 4, 6, 10], [1, 1, 1, 0, 0]),
        ([0, 33, 67, 100, 133], [1, 1, 1, 1, 0]),
        ([1, 2, 3, 1, 2], [1, 1, 0, 1, 0]),
    ],
)
def test_gaps_in_frame_numbers_are_marked(walk, numbers, continues):
    assert align_sequence(walk[:5], np.array(numbers))["continues"].tolist() == continues


def test_an_empty_frame_leaves_a_gap(walk):
    assert align_sequence([walk[0], walk[1], 0 * walk[2], walk[3], walk[4]])["continues"].tolist() == [
        1,
        0,
        1,
        0,
    ]
