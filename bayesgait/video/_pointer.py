"""How a user points at the walker."""

import re
from typing import NamedTuple

from bayesgait.core._errors import InputError

_NUMBER = r"\s*(\d+\.?\d*|\.\d+)\s*"


class Pointer(NamedTuple):
    """A point from the top left of the upright picture. Without a time, whoever is there first."""

    x: float
    y: float
    seconds: float | None = None

    @classmethod
    def parse(cls, text: object) -> "Pointer":
        match = re.fullmatch(f"{_NUMBER},{_NUMBER}(?:@{_NUMBER}s?)?", str(text))
        if not match:
            raise InputError(
                f"--walker is X,Y or X,Y@SECONDS, such as 640,400@2.5, not {text!r}. X and Y are a point "
                "on the walker, in pixels from the top left or as shares of the picture."
            )
        return cls(float(match[1]), float(match[2]), None if match[3] is None else float(match[3]))

    @property
    def is_share(self) -> bool:
        """Whether the point is in shares of the picture's width and height, and not in pixels."""
        return max(self.x, self.y) <= 1

    def __str__(self) -> str:
        return f"{self.x:g},{self.y:g}" + ("" if self.seconds is None else f"@{self.seconds:g}")
