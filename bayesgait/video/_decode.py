"""A video's frames, one at a time: upright, of a workable size, and at one frame rate."""

from collections.abc import Callable, Collection, Iterator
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


class Shot(NamedTuple):
    """One of the video's own frames."""

    seconds: float
    """From the first frame."""
    ticks: range
    """Those to which it is the nearest, if any."""
    picture: Callable[[], np.ndarray]
    """Converts it, which costs as much as decoding did."""


class Frames:
    """The picture nearest to each tick of a clock: (tick, uint8 RGB (H, W, 3)). Each loop decodes afresh.

    A file is refused unless its first frame decodes. Later data that is damaged is skipped.

    Parameters
    ----------
    longest_side, multiple
        As in `Display`.
    threads
        For decoding. With 0, FFmpeg chooses.

    Attributes
    ----------
    seconds, own_rate : float
        The length that the file states, or 0, and its own frames a second.
    full_shape : tuple
        The upright picture's height and width before it is scaled down.
    damaged : bool
        Whether it has met data that could not be decoded.
    reached : float
        The seconds of the file that it has read. Sound counts, since a file's stated length covers it.
    """

    def __init__(
        self,
        path: Path,
        rate: float = 25,
        longest_side: int = LONGEST_SIDE,
        multiple: int = 1,
        threads: int = 0,
    ) -> None:
        self.path, self.rate, self._threads = path, rate, threads
        self.damaged, self.reached = False, 0.0
        with _open(path) as container:
            if not container.streams.video:
                raise InputError(f"{path}: there is no video in this file.")
            stream = container.streams.video[0]
            # There is no context if FFmpeg lacks the codec, and decoding would then crash PyAV 14.
            if stream.codec_context is None or (first := next(self._decoded(container), None)) is None:
                raise InputError(f"{path}: no frame of this video can be decoded.")
            self.own_rate = float(stream.average_rate or stream.guessed_rate or 25)
            self.seconds = (container.duration or 0) / av.time_base
            if "matroska" in container.format.name:  # which states when it ends, not how long it lasts
                self.seconds = max(0, self.seconds - (container.start_time or 0) / av.time_base)
            self._display = Display(first, stream, longest_side, multiple)
        self.full_shape = self._display.full_shape

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        return ((tick, shot.picture()) for shot in self.shots() for tick in shot.ticks)

    def at(self, ticks: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        shots = self.shots(until=max(ticks))
        return ((tick, shot.picture()) for shot in shots for tick in shot.ticks if tick in ticks)

    def shots(self, until: float = np.inf) -> Iterator[Shot]:
        """Every frame, as far as the tick `until`."""
        with _open(self.path) as container:
            container.streams.video[0].codec_context.thread_count = self._threads
            for frame, seconds, *span in self._spans(container):
                ticks = range(*(int(np.ceil(end * self.rate - 1e-6)) for end in span))
                if ticks.start > until:
                    return
                yield Shot(seconds, ticks, cache(partial(self._display, frame)))

    def _spans(self, container: Any) -> Iterator[tuple[Any, float, float, float]]:
        """Each frame, its time, and the times to which it is the nearest, since phones vary their rate."""
        step = 1 / self.own_rate
        held, origin, start, shown = None, 0.0, 0.0, 0.0
        for frame in self._decoded(container):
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

    def _decoded(self, container: Any) -> Iterator[Any]:
        start, stream = (container.start_time or 0) / av.time_base, container.streams.video[0]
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


def _open(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        # A playlist posing as a video must not reach the network.
        return av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, **_LENIENT)
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot be read as a video ({error.strerror}).") from None
