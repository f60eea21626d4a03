"""Pick the samples worth labeling, from millions, within a budget."""

from shortlist.errors import (
    Conflict,
    InvalidInput,
    MissingInput,
    NotFound,
    ServerError,
    ShortlistError,
    Timeout,
    Unauthenticated,
    Unavailable,
    UploadLost,
)
from shortlist.pool import Pool
from shortlist.results import Batch, Status, Strategy
from shortlist.service import Service, connect, open
from shortlist.stream import Stream
from shortlist.writer import Writer

__all__ = [
    "Batch",
    "Conflict",
    "InvalidInput",
    "MissingInput",
    "NotFound",
    "Pool",
    "ServerError",
    "Service",
    "ShortlistError",
    "Status",
    "Strategy",
    "Stream",
    "Timeout",
    "Unauthenticated",
    "Unavailable",
    "UploadLost",
    "Writer",
    "connect",
    "open",
]
