"""Pick the samples worth labeling, from millions, within a budget.

`open` or `connect` gives a `Service`, which holds pools. Most calls are methods of `Pool`.

| Term | Meaning |
|---|---|
| pool | A named set of samples with a labeling budget. |
| sample | Your id, an embedding, metadata and perhaps a label. |
| model | What one checkpoint says about samples, such as probabilities. Never its weights. |
| strategy | A rule that picks the samples to label. |
| batch | The recorded result of one selection. |

`shortlist.torch` has parts for a PyTorch training job, and `shortlist.study` compares strategies.

Example:
    The other examples each go on from this one.

    >>> import numpy as np
    >>> import shortlist
    >>> service = shortlist.open("shortlist-data")
    >>> pool = service.create_pool("pets", budget=100)
    >>> x = np.array([[1, 0], [1, 0.01], [0.8, 0.6], [0.6, 0.8], [0, 1], [-0.6, 0.8]])
    >>> pool.add(range(6), x, {"lang": ["en", "en", "de", "en", "en", "de"]})
    6
    >>> pool.label([0, 4], ["cat", "dog"])
    2
    >>> cat = np.array([0.999, 0.999, 0.7, 0.45, 0.1, 0.2])  # from your classifier
    >>> p = np.column_stack([cat, 1 - cat])
    >>> pool.push(range(6), "round-1", p, classes=["cat", "dog"])
    6
    >>> pool.select(1, "margin", name="first").ids  # the sample it is least sure of
    array([3])
"""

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

__all__ = [  # noqa: RUF022 (the API reference follows this order)
    "open",
    "connect",
    "Service",
    "Pool",
    "Writer",
    "Stream",
    "Batch",
    "Status",
    "Strategy",
    "ShortlistError",
    "InvalidInput",
    "NotFound",
    "Conflict",
    "MissingInput",
    "Timeout",
    "UploadLost",
    "Unauthenticated",
    "PermissionDenied",
    "LimitExceeded",
    "Unavailable",
    "ServerError",
    "Damaged",
]
