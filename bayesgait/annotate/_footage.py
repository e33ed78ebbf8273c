"""Copies of videos that phones and desktop browsers play, without their sound and their titles."""

from fractions import Fraction
from pathlib import Path

from bayesgait.annotate._gallery import Copy, Variant
from bayesgait.core._errors import InputError, import_extra, warn
from bayesgait.video._decode import Frames

_LONGEST_SIDE = 960
_FASTEST = 240
"""Frames a second. Where a file states no rate, FFmpeg may guess its clock's, which no phone would play."""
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
    # On a busy machine, threads that wait for one another take many times longer than one.
    frames, tick = Frames(source, longest_side=_LONGEST_SIDE, multiple=2, threads=1), -1
    try:
        with av.open(str(path), "w", container, layout) as copy:
            rate = Fraction(frames.own_rate if frames.own_rate <= _FASTEST else 25).limit_denominator(1001)
            stream = copy.add_stream(encoder, rate=rate, options=options | _COLOURS)
            stream.codec_context.time_base, stream.codec_context.thread_count = _TICK, 1
            for shot in frames.shots():
                picture = av.VideoFrame.from_ndarray(shot.picture(), format="rgb24")
                if tick < 0:
                    stream.codec_context.width, stream.codec_context.height = picture.width, picture.height
                # Phones vary their frame rate, and a walk's pace must not change.
                tick = max(tick + 1, round(shot.seconds / _TICK))
                picture.pts, picture.time_base = tick, _TICK
                copy.mux(stream.encode(picture))
            copy.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise InputError(f"{source} cannot be converted: {error.strerror}.") from None
    if frames.damaged:
        warn(f"{source} is damaged. Annotators see the frames that can be decoded.")
    return path, f"video/{container}"
