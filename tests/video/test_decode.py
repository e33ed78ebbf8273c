"""Decoding. These need no torch, so that they can run against any version of PyAV."""

import re
import struct

import av
import numpy as np
import pytest

from bayesgait.core._errors import InputError
from bayesgait.video._decode import Frames


def write(path, frames, rate=25, title="", sound=0, **codec):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream("libx264", rate, options={"qp": "1"})
        size = {"width": frames[0].width, "height": frames[0].height, "pix_fmt": "yuv420p"}
        for name, value in (size | codec).items():
            setattr(stream.codec_context, name, value)
        if sound:
            audio = container.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.int16), layout="mono")
            silence.sample_rate = 8000
            container.mux(audio.encode(silence))
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path


def rgb(*pictures):
    return [av.VideoFrame.from_ndarray(np.ascontiguousarray(one), "rgb24") for one in pictures]


@pytest.mark.parametrize(
    ("a", "b", "c", "d"),
    [*((x, 0, 0, y) for x in (1, -1) for y in (1, -1)), *((0, x, y, 0) for x in (1, -1) for y in (1, -1))],
)
def test_turns_and_mirrors_are_honoured(tmp_path, a, b, c, d):
    stored = np.zeros((32, 48, 3), np.uint8)
    stored[:8, :16] = 255
    path = write(tmp_path / "phone.mp4", rgb(stored))
    data = bytearray(path.read_bytes())
    at = data.index(b"tkhd") + 44  # the track's matrix, in ISO/IEC 14496-12
    data[at : at + 20] = struct.pack(">5i", a << 16, b << 16, 0, c << 16, d << 16)
    path.write_bytes(data)

    y, x = np.indices(stored.shape[:2])
    across, down = a * x + c * y, b * x + d * y
    expected = np.zeros((np.ptp(down) + 1, np.ptp(across) + 1, 3), bool)
    expected[down - down.min(), across - across.min()] = stored > 127
    ((_, shown),) = Frames(path, 25)
    np.testing.assert_array_equal(shown > 127, expected)
    assert Frames(path).full_shape == expected.shape[:2]


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000) ** (-0.2 / 1.2)
    high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


@pytest.mark.parametrize(("transfer", "encode"), [(16, pq), (18, hlg)])
@pytest.mark.parametrize("colour", [(128, 128, 128), (190, 60, 50), (40, 150, 70), (255, 255, 255)])
def test_hdr_looks_as_the_same_scene_does_in_sdr(tmp_path, transfer, encode, colour):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
    signal = encode(203 * to_bt2020 @ (np.array(colour) / 255) ** 2.4)
    luma = signal @ [0.2627, 0.678, 0.0593]
    levels = [
        64 + 876 * luma,
        512 + 896 * (signal[2] - luma) / 1.8814,
        512 + 896 * (signal[0] - luma) / 1.4746,
    ]
    frame = av.VideoFrame(64, 64, "yuv420p10le")
    for plane, level in zip(frame.planes, levels, strict=True):
        plane.update(np.full(plane.buffer_size // 2, round(level), "<u2"))
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9, "color_range": 1}
    ((_, shown),) = Frames(write(tmp_path / "hdr.mp4", [frame], pix_fmt="yuv420p10le", **tags), 25)
    # White is a little darker, to leave room for highlights.
    np.testing.assert_allclose(shown[32, 32], colour, atol=25 if min(colour) == 255 else 6)


@pytest.mark.parametrize("rate", [15, 25, 30, 60])
def test_every_rate_is_brought_to_one_clock(tmp_path, rate):
    clock = (np.full((16, 16, 3), round(20 + 200 * number / rate), np.uint8) for number in range(rate))
    ticks, pictures = zip(*Frames(write(tmp_path / "clock.mp4", rgb(*clock), rate), 25), strict=True)
    assert ticks == tuple(range(25))
    seconds = (np.mean(pictures, axis=(1, 2, 3)) - 20) / 200
    assert np.abs(seconds - np.arange(25) / 25).max() <= 0.5 / rate + 0.015


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    path = write(tmp_path / "walk.avi", rgb(np.zeros((16, 16, 3), np.uint8)), title="Rene Smith")
    path.write_bytes(path.read_bytes().replace(b"Rene", b"Ren\xe9"))
    assert len(list(Frames(path, 25))) == 1


def test_a_codec_that_ffmpeg_lacks_is_refused(tmp_path):
    path = write(tmp_path / "walk.mkv", rgb(np.zeros((16, 16, 3), np.uint8)))
    path.write_bytes(re.sub(rb"V_[A-Z]{2}", b"V_ZZ", path.read_bytes(), count=1))
    with pytest.raises(InputError, match="no frame of this video can be decoded"):
        Frames(path)


@pytest.mark.parametrize(("kept", "sound", "share"), [(1, 0, 1), (1, 6, 1), (0.5, 0, 0.5)])
def test_a_file_cut_short_is_told_from_one_whose_sound_runs_on(tmp_path, kept, sound, share):
    noise = np.random.default_rng(0).integers(0, 255, (100, 16, 16, 3), np.uint8)
    path = write(tmp_path / "walk.mkv", rgb(*noise), sound=sound)
    path.write_bytes(path.read_bytes()[: round(kept * path.stat().st_size)])
    frames = Frames(path, 25)
    list(frames)
    assert frames.reached / frames.seconds == pytest.approx(share, abs=0.06)
