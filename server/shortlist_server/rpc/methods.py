"""How a handler declares who may call it, and which threads serve it."""

from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from shortlist_server.config import Role

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Lane(Enum):
    """Each has threads of its own, so that no queue of slow calls holds up the quick ones."""

    QUICK = "quick"
    WRITES = "writes"
    LISTINGS = "listings"
    JOBS = "jobs"


def serves(role: Role, lane: Lane) -> Callable[[Handler], Handler]:
    """`role` is the least that may call it. A method without this is refused to everyone."""

    def declare(handler: Handler) -> Handler:
        vars(handler)["served"] = role, lane
        return handler

    return declare
