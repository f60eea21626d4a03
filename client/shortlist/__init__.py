"""Pick the samples worth labeling, from millions, within a budget."""

from shortlist.errors import (
    Conflict,
    Damaged,
    InvalidInput,
    LimitExceeded,
    MissingInput,
    NotFound,
    PermissionDenied,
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
    "Damaged",
    "InvalidInput",
    "LimitExceeded",
    "MissingInput",
    "NotFound",
    "PermissionDenied",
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
