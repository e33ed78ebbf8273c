"""A video's frames, one at a time: upright, of a workable size, and at one frame rate."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesgait.core._errors import InputError, import_extra
from bayesgait.video._display import Display

av = import_extra("av", "video")

LONGEST_SIDE = 640
_LONGEST_HOLD = 1.0
"""Seconds for which one picture may stand in for missing ones."""
# Before version 19, PyAV raises on a title that is not UTF-8 unless told not to. From 19 there is no option.
_LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class Facts(NamedTuple):
    seconds: float
    """0 if the file does not say."""
    rate: float
    shape: tuple[int, int]
    """The upright picture's full height and width."""


class Shot(NamedTuple):
    """One of the video's own frames."""

    seconds: float
    """From the first frame."""
    ticks: range
    """Those to which it is the nearest, if any."""
    picture: Callable[[], np.ndarray]
    """Converts it, which costs as much as decoding did."""


class Decoder:
    """A stream's frames as PyAV gives them, skipping damaged data.

    Attributes
    ----------
    damaged : bool
        Whether it has met data that could not be decoded.
    reached : float
        The seconds of the file that it has read. Sound counts, since a file's stated length covers it.
    """

    def __init__(self) -> None:
        self.damaged, self.reached = False, 0.0

    def frames(self, container: Any, stream: Any) -> Iterator[Any]:
        start = (container.start_time or 0) / av.time_base
        try:
            for packet in container.demux(stream, *container.streams.audio):
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = float((stamp + (packet.duration or 0)) * packet.time_base)
                    self.reached = max(self.reached, end - start)
                if packet.stream.type != "video":
                    continue
                self.damaged |= packet.is_corrupt
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.damaged = True
        except av.FFmpegError:
            self.damaged = True


class Frames:
    """The picture nearest to each tick of a clock: (tick, uint8 RGB (H, W, 3)). Each loop decodes afresh."""

    def __init__(self, path: Path, rate: float, longest_side: int = LONGEST_SIDE) -> None:
        self.path, self.rate, self._longest_side = path, rate, longest_side
        self.decoder = Decoder()

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        return ((tick, shot.picture()) for shot in self.shots() for tick in shot.ticks)

    def at(self, ticks: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        shots = self.shots(until=max(ticks))
        return ((tick, shot.picture()) for shot in shots for tick in shot.ticks if tick in ticks)

    def shots(self, until: float = np.inf) -> Iterator[Shot]:
        """Every frame, as far as the tick `until`."""
        display = None
        with open_video(self.path) as (container, stream):
            for frame, seconds, *span in self._spans(container, stream):
                display = display or Display(frame, stream, self._longest_side)
                ticks = range(*(int(np.ceil(end * self.rate - 1e-6)) for end in span))
                if ticks.start > until:
                    return
                yield Shot(seconds, ticks, cache(partial(display, frame)))

    def _spans(self, container: Any, stream: Any) -> Iterator[tuple[Any, float, float, float]]:
        """Each frame, its time, and the times to which it is the nearest, since phones vary their rate."""
        step = 1 / _rate(stream)
        held, origin, start, shown = None, 0.0, 0.0, 0.0
        for frame in self.decoder.frames(container, stream):
            if held is None:
                origin = frame.time or 0.0
            else:
                time = shown + step if frame.time is None else frame.time - origin
                time = time if time > shown else shown + step
                reach = min(time - shown, _LONGEST_HOLD) / 2
                yield held, shown, start, shown + reach
                start, shown = time - reach, time
            held = frame
        if held is not None:
            yield held, shown, start, shown + step / 2


def probe(path: Path) -> Facts:
    """Check that a file is a video whose first frame decodes."""
    with open_video(path) as (container, stream):
        first = next(Decoder().frames(container, stream), None)
        if first is None:
            raise InputError(f"{path}: no frame of this video can be decoded.")
        seconds = (container.duration or 0) / av.time_base
        if "matroska" in container.format.name:  # which states when it ends, not how long it lasts
            seconds = max(0, seconds - (container.start_time or 0) / av.time_base)
        return Facts(seconds, _rate(stream), Display(first, stream, LONGEST_SIDE).full_shape)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[Any, Any]]:
    """PyAV's container and its first video stream."""
    if not path.is_file():
        cause = "this is a folder; name the videos in it" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}.")
    try:
        # A playlist posing as a video must not reach the network.
        container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, **_LENIENT)
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot be read as a video ({error.strerror}).") from None
    with container:
        if not container.streams.video:
            raise InputError(f"{path}: there is no video in this file.")
        yield container, container.streams.video[0]


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)
