"""Copies of videos that phones and desktop browsers play, without their sound and their titles."""

from fractions import Fraction
from pathlib import Path
from typing import Any

from bayesgait.annotate._gallery import Copy, Variant
from bayesgait.core._errors import InputError, import_extra, warn
from bayesgait.video._decode import Decoder, open_video
from bayesgait.video._display import Display

_LONGEST_SIDE = 960
_TICK = Fraction(1, 1000)
_ENCODINGS: dict[str, tuple[str, dict[str, str], dict[str, str]]] = {
    "mp4": ("h264", {"preset": "superfast", "crf": "21", "bf": "0"}, {"movflags": "+faststart"}),
    "webm": ("libvpx", {"deadline": "realtime", "cpu-used": "8", "crf": "8", "b": "4M"}, {}),
}
"""By container: the encoder, its options, and the container's."""
# The matrix by which FFmpeg turns RGB into YUV. Untold, browsers would guess it from the picture's size.
_COLOURS = {"colorspace": "smpte170m", "color_primaries": "bt709", "color_trc": "bt709", "color_range": "tv"}


def copy_video(source: Path, path: Path, variant: Variant) -> Copy:
    """Write it as a player shows it, at most 960 pixels long. All are treated alike, so none stands out."""
    av = import_extra("av", "video")
    container = "webm" if variant == "webm" else "mp4"
    encoder, options, layout = _ENCODINGS[container]
    decoder = Decoder()
    try:
        with open_video(source) as (video, given), av.open(str(path), "w", container, layout) as copy:
            rate = given.average_rate or Fraction(25)
            stream: Any = copy.add_stream(encoder, rate=rate, options=options | _COLOURS)
            codec = stream.codec_context
            codec.time_base = _TICK
            # On a busy machine, threads that wait for one another take many times longer than one.
            given.codec_context.thread_count = codec.thread_count = 1
            display, start, tick = None, 0.0, -1
            for frame in decoder.frames(video, given):
                if display is None:
                    display, start = Display(frame, given, _LONGEST_SIDE, multiple=2), frame.time or 0.0
                    codec.height, codec.width = display(frame).shape[:2]
                # Phones vary their frame rate, and a walk's pace must not change.
                moment = tick + 1000 / rate if frame.time is None else 1000 * (frame.time - start)
                tick = max(tick + 1, round(moment))
                picture = av.VideoFrame.from_ndarray(display(frame), format="rgb24")
                picture.pts, picture.time_base = tick, _TICK
                copy.mux(stream.encode(picture))
            if display is None:
                raise InputError(f"{source}: no frame of this video can be decoded.")
            copy.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise InputError(f"{source} cannot be converted: {error.strerror}.") from None
    if decoder.damaged:
        warn(f"{source} is damaged. Annotators see the frames that can be decoded.")
    return path, f"video/{container}"
