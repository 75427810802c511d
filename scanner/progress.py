"""How long work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, how much of it is done, and its total if that is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Shows nothing."""
