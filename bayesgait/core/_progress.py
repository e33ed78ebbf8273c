"""How long work reports its progress without printing."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the steps done, and the steps now expected in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
