"""Copies of videos that any browser plays, without their sound and their titles."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from bayesgait.core._errors import InputError, import_extra

_LONGEST_SIDE = 960
_TICK = Fraction(1, 1000)


def check_video(path: Path) -> None:
    av = import_extra("av", "video")
    try:
        with av.open(str(path), metadata_errors="ignore") as video:
            next(video.decode(video=0))
    except (av.FFmpegError, IndexError, StopIteration):
        raise InputError(f"{path} cannot be read as a video.") from None


def copy_video(source: Path, path: Path) -> tuple[Path, str]:
    """Write WebM, upright and at most 960 pixels long. Every video is treated alike, so none stands out."""
    av = import_extra("av", "video")
    try:
        with (
            av.open(str(source), metadata_errors="ignore") as video,
            av.open(str(path), "w", format="webm") as copy,
        ):
            given = video.streams.video[0]
            given.thread_type = "AUTO"
            rate = given.average_rate or Fraction(25)
            options = {"deadline": "realtime", "cpu-used": "8", "crf": "8", "b": "4M"}
            stream = copy.add_stream("libvpx", rate=rate, options=options)
            stream.codec_context.time_base = _TICK
            start, tick = None, -1
            for frame in video.decode(given):
                pixels = _upright(frame, float(given.sample_aspect_ratio or 1))
                if start is None:
                    start = frame.time or 0.0
                    stream.height, stream.width = pixels.shape[:2]
                # Phones vary their frame rate, and a walk's pace must not change.
                moment = tick + 1000 / rate if frame.time is None else 1000 * (frame.time - start)
                tick = max(tick + 1, round(moment))
                picture = av.VideoFrame.from_ndarray(pixels, format="rgb24")
                picture.pts, picture.time_base = tick, _TICK
                copy.mux(stream.encode(picture))
            copy.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise InputError(f"{source} cannot be read as a video: {error.strerror}.") from None
    return path, "video/webm"


def _upright(frame: Any, pixel_aspect: float) -> np.ndarray:
    sides = (frame.width * pixel_aspect, frame.height)
    width, height = (max(2, 2 * round(side * min(1, _LONGEST_SIDE / max(sides)) / 2)) for side in sides)
    pixels = frame.to_ndarray(width=width, height=height, format="rgb24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
