"""A body's way through the scene, and the stretches of it that are one walk in one direction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

ON_THE_SPOT = "on the spot"
SHORTEST_SECONDS = 0.5
_SLOWEST = 0.12
"""Body heights per second."""
_SHORTEST_WAY = 0.4
"""Body heights."""
_DISTANCE = 3.0
"""The camera's assumed distance in body heights, which turns growth in the picture into speed."""


class Course(NamedTuple):
    seconds: np.ndarray
    """(N,), rising."""
    places: np.ndarray
    """(N, 2): rightwards and towards the camera, in body heights."""

    @classmethod
    def from_steps(cls, seconds: np.ndarray, shifts: np.ndarray, growths: np.ndarray) -> "Course":
        """From each moment's shift to the right, in body heights, and its ratio of size, since the last."""
        return cls(seconds, np.column_stack([shifts, _DISTANCE * np.log(growths)]).cumsum(0))

    def part(self, chosen: np.ndarray | slice) -> "Course":
        return Course(self.seconds[chosen], self.places[chosen])

    def velocity(self) -> np.ndarray:
        """(2,) least-squares slopes, in body heights per second."""
        time = self.seconds - self.seconds.mean()
        return time @ self.places / max(time @ time, 1e-9)

    def direction(self) -> str:
        across, nearer = self.velocity()
        if np.hypot(across, nearer) * np.ptp(self.seconds) < _SHORTEST_WAY:
            return ON_THE_SPOT
        if abs(across) >= abs(nearer):
            return "right" if across > 0 else "left"
        return "towards" if nearer > 0 else "away"

    def walks(self) -> list[slice]:
        """The stretches that lead somewhere."""
        return [
            stretch
            for stretch in self._stretches()
            if stretch.stop - stretch.start > 2
            and np.ptp(self.seconds[stretch]) >= SHORTEST_SECONDS
            and self.part(stretch).direction() != ON_THE_SPOT
        ]

    def _stretches(self) -> Iterator[slice]:
        """Split where the body stops, turns back, or is lost for over a second."""
        start, heading = 0, np.zeros(2)
        for at, now in enumerate(self.seconds):
            velocity = self.part(slice(*self.seconds.searchsorted([now - 0.61, now + 0.61]))).velocity()
            walking = np.hypot(*velocity) >= _SLOWEST
            if not walking or velocity @ heading < 0 or now - self.seconds[at - 1] > 1.01:
                yield slice(start, at)
                start, heading = at + (not walking), np.zeros(2)
            heading += velocity * walking
        yield slice(start, len(self.seconds))
