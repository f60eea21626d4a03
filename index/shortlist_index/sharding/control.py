"""How a running job is stopped, restarted and watched."""

from collections.abc import Callable
from typing import Protocol


class Stopped(Exception):
    """The job's caller no longer wants its result."""


class ShardLost(Exception):
    """A shard has lost a job's state. It is back, so the job can start again."""


class Check(Protocol):
    def __call__(self, coming_bytes: int = 0) -> None:
        """Raises if the job must end: nobody wants it, or the memory is not there."""


def carry_on(coming_bytes: int = 0) -> None:
    """The `Check` of a job that nothing watches."""


Progress = Callable[[float], None]
"""Takes the share of a call's work that is done."""


def unreported(done: float) -> None:
    """The `Progress` of a job that nobody watches."""
