"""Ordinary videos and images are shown without what could give an item away."""

from functools import partial

import av
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from bayesgait import BayesgaitWarning
from bayesgait.annotate import _media
from bayesgait.annotate._gallery import Gallery


def media_gallery(folder, scratch):
    return Gallery(partial(_media.find_media, folder), scratch)


def write_video(path, rotation=0, mirrored=False):
    """One second, 64 wide and 32 high, bright in the top left corner."""
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    with av.open(str(path), "w") as video:
        video.metadata["title"] = "p07_after"
        stream = video.add_stream("mpeg4", rate=10, width=64, height=32)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for _ in range(10):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        video.mux(stream.encode(None))


@pytest.mark.parametrize(
    ("name", "shown", "variant", "shape", "corner"),
    [
        ("w.AVI", {}, "usual", (2, 4), [0, 0]),
        ("w.AVI", {}, "webm", (2, 4), [0, 0]),
        ("w.mov", {"rotation": -90}, "usual", (4, 2), [0, 1]),
        ("w.mov", {"mirrored": True}, "usual", (2, 4), [0, 3]),
    ],
)
def test_a_video_keeps_its_pace_and_loses_its_title(tmp_path, name, shown, variant, shape, corner):
    if shown and not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("this PyAV cannot write a rotation")
    write_video(tmp_path / name, **shown)
    path, media_type = media_gallery(tmp_path, tmp_path).file("w", 0, variant)
    assert b"p07_after" in (tmp_path / name).read_bytes()
    assert b"p07_after" not in path.read_bytes()
    with av.open(str(path)) as video:
        frames = list(video.decode(video=0))
        form = media_type, video.streams.video[0].codec_context.name, frames[0].format.name
    assert form == (
        ("video/webm", "vp8", "yuv420p") if variant == "webm" else ("video/mp4", "h264", "yuv420p")
    )
    assert [frame.time for frame in frames] == pytest.approx(np.arange(10) / 10)
    bright = frames[0].to_ndarray(format="gray")[8::16, 8::16] > 128
    assert (bright.shape, np.argwhere(bright).tolist()) == (shape, [corner])


def test_white_in_hdr_footage_is_not_shown_as_grey(tmp_path):
    tags = {"color_trc": "smpte2084", "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    with av.open(str(tmp_path / "w.mp4"), "w") as video:
        stream = video.add_stream("libx264", rate=10, width=64, height=32, options=tags)
        white = np.full((32, 64, 3), round(0.58 * 255), np.uint8)  # 203 nits (ITU-R BT.2408)
        video.mux(stream.encode(av.VideoFrame.from_ndarray(white, format="rgb24")))
        video.mux(stream.encode(None))
    with av.open(str(media_gallery(tmp_path, tmp_path).file("w", 0)[0])) as video:
        assert next(video.decode(video=0)).to_ndarray(format="rgb24").min() > 220
        assert video.streams.video[0].codec_context.color_trc == 1  # BT.709


def test_a_folder_holds_an_items_views_and_captions_are_dropped(tmp_path):
    (tmp_path / "p07/after").mkdir(parents=True)
    caption = PngImagePlugin.PngInfo()
    caption.add_text("Title", "p07_after")
    Image.new("RGB", (8, 4), "red").save(tmp_path / "p07/after/a.png", pnginfo=caption)
    frames = [Image.new("L", (8, 4), shade) for shade in (0, 255)]
    frames[0].save(tmp_path / "p07/after/b.gif", save_all=True, append_images=frames[1:], comment="p07_after")
    (tmp_path / "p07/after/Thumbs.db").touch()
    gallery = media_gallery(tmp_path, tmp_path)
    assert len(gallery.views("p07/after")) == 2
    still, moving = (gallery.file("p07/after", view)[0] for view in range(2))
    assert b"p07_after" not in still.read_bytes() + moving.read_bytes()
    with Image.open(still) as one, Image.open(moving) as two:
        assert (one.getpixel((0, 0)), two.n_frames) == ((255, 0, 0, 255), 2)


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("../outside", "leads outside"),
        ("none", "no video or image"),
        ("cut", "as a video"),
        ("torn", "as an image"),
    ],
)
def test_what_cannot_be_shown_is_refused_at_the_start(tmp_path, item, cause):
    (tmp_path / "media").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "outside.png")
    for name in ("cut.mp4", "torn.png"):
        (tmp_path / "media" / name).write_bytes(b"not media")
    assert cause in str(media_gallery(tmp_path / "media", tmp_path).look_for([item])[item])


def test_without_the_video_extra_files_are_sent_as_they_are(tmp_path, monkeypatch):
    write_video(tmp_path / "w.mp4")
    monkeypatch.setattr(_media, "find_spec", lambda _: None)
    with pytest.warns(BayesgaitWarning, match="sent as they are"):
        assert media_gallery(tmp_path, tmp_path).file("w.mp4", 0) == (tmp_path / "w.mp4", "video/mp4")
