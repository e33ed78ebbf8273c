"""Ordinary videos and images are shown without what could give an item away."""

import av
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from bayesgait import BayesgaitWarning, InputError
from bayesgait.annotate import _gallery
from bayesgait.annotate._gallery import media_gallery


def write_video(path, rotation=0):
    """One second, 64 wide and 32 high, bright in the top left corner."""
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    with av.open(str(path), "w") as video:
        video.metadata["title"] = "p07_after"
        stream = video.add_stream("mpeg4", rate=10, width=64, height=32)
        if rotation:
            stream.set_display_rotation(rotation)
        for _ in range(10):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        video.mux(stream.encode(None))


@pytest.mark.parametrize(("name", "rotation"), [("w.AVI", 0), ("w.mov", -90)])
def test_a_video_keeps_its_pace_and_loses_its_title(tmp_path, name, rotation):
    if rotation and not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("this PyAV cannot write a rotation")
    write_video(tmp_path / name, rotation)
    path, media_type = media_gallery(tmp_path, tmp_path).file("w", 0)
    assert b"p07_after" in (tmp_path / name).read_bytes()
    assert (b"p07_after" in path.read_bytes(), media_type) == (False, "video/webm")
    with av.open(str(path)) as video:
        frames = list(video.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(10) / 10)
    bright = frames[0].to_ndarray(format="gray")[8::16, 8::16] > 128
    assert (bright.shape, np.argwhere(bright).tolist()) == (
        ((4, 2), [[0, 1]]) if rotation else ((2, 4), [[0, 0]])
    )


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
    with pytest.raises(InputError, match=cause):
        media_gallery(tmp_path / "media", tmp_path).prepare([item])


def test_without_the_video_extra_files_are_sent_as_they_are(tmp_path, monkeypatch):
    write_video(tmp_path / "w.mp4")
    monkeypatch.setattr(_gallery, "find_spec", lambda _: None)
    with pytest.warns(BayesgaitWarning, match="sent as they are"):
        assert media_gallery(tmp_path, tmp_path).file("w.mp4", 0) == (tmp_path / "w.mp4", "video/mp4")
