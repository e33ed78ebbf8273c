"""A video's frames, one at a time: upright, of a workable size, and at one frame rate."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from bayesgait.core._errors import InputError

LONGEST_SIDE = 640
_LONGEST_HOLD = 1.0
"""Seconds for which one picture may stand in for missing ones."""


class Facts(NamedTuple):
    seconds: float
    """0 if the file does not say."""
    rate: float


class Frames:
    """The picture nearest to each tick of a clock: (tick, uint8 RGB (H, W, 3)). Each loop decodes afresh.

    Attributes
    ----------
    damaged : bool
        Whether the last loop met data that could not be decoded.
    """

    def __init__(self, path: Path, rate: float) -> None:
        self.path, self.rate = path, rate
        self.damaged = False

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        tick, size = 0, None
        with _opened(self.path) as (container, stream):
            for frame, start, end in self._spans(container, stream):
                tick = max(tick, int(np.ceil(start * self.rate - 1e-6)))
                size = size or _working_size(frame, stream)
                picture = None
                while tick / self.rate < end - 1e-6:
                    picture = _upright(frame, size) if picture is None else picture
                    yield tick, picture
                    tick += 1

    def _spans(self, container: Any, stream: Any) -> Iterator[tuple[Any, float, float]]:
        """Each frame with the times to which it is the nearest. Phones vary their rate, so times decide."""
        step = 1 / _rate(stream)
        held, origin, start, shown = None, 0.0, 0.0, 0.0
        for frame in self._decoded(container, stream):
            if held is None:
                origin = frame.time or 0.0
            else:
                time = shown + step if frame.time is None else frame.time - origin
                time = time if time > shown else shown + step
                reach = min(time - shown, _LONGEST_HOLD) / 2
                yield held, start, shown + reach
                start, shown = time - reach, time
            held = frame
        if held is not None:
            yield held, start, shown + step / 2

    def _decoded(self, container: Any, stream: Any) -> Iterator[Any]:
        try:
            for packet in container.demux(stream):
                self.damaged |= packet.is_corrupt
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.damaged = True
        except av.FFmpegError:
            self.damaged = True


def probe(path: Path) -> Facts:
    """Check that a file is a video whose first frame decodes."""
    with _opened(path) as (container, stream):
        if next(Frames(path, 1)._decoded(container, stream), None) is None:
            raise InputError(f"{path}: no frame of this video can be decoded.")
        return Facts((container.duration or 0) / av.time_base, _rate(stream))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    if not path.is_file():
        cause = "this is a folder; name the videos in it" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}.")
    try:
        # A playlist posing as a video must not reach the network.
        container = av.open(
            str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="ignore"
        )
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot be read as a video ({error.strerror}).") from None
    with container:
        if not container.streams.video:
            raise InputError(f"{path}: there is no video in this file.")
        yield container, container.streams.video[0]


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)


def _working_size(frame: Any, stream: Any) -> tuple[int, int]:
    width = frame.width * float(stream.sample_aspect_ratio or 1)
    scale = min(1, LONGEST_SIDE / max(width, frame.height))
    return max(1, round(width * scale)), max(1, round(frame.height * scale))


def _upright(frame: Any, size: tuple[int, int]) -> np.ndarray:
    picture = frame.to_ndarray(width=size[0], height=size[1], format="rgb24", interpolation="AREA")
    return np.ascontiguousarray(np.rot90(picture, round(frame.rotation / 90)))
