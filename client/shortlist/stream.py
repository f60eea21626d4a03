"""Deciding at once, as samples arrive, which are worth a label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortlist.inputs import as_array, user_call
from shortlist.transport import Connection, sample_rows
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.arrays import write_array


class Stream:
    """From `Pool.stream`. Several callers may share one, and it outlives a restart."""

    def __init__(self, connection: Connection, pool: str, name: str) -> None:
        self._connection = connection
        self._pool = pool
        self.name = name

    @user_call
    def offer(
        self,
        ids: Any,
        probabilities: Any = None,
        *,
        logits: Any = None,
        scores: Any = None,
        embeddings: Any = None,
        metadata: Any = None,
    ) -> NDArray[np.bool_]:
        """A mask of the samples to label. Those join the pool as pending, and are charged.

        The rest are not stored. The same ids and scores get the same answer for 24 hours. One offer
        holds up to 64 MiB.
        """
        rows = sample_rows(
            ids, metadata, probabilities=probabilities, logits=logits, embeddings=embeddings
        )
        request = pb.OfferRequest(pool=self._pool, stream=self.name)
        rows.write(request, slice(None))
        if scores is not None:
            write_array(request.scores, as_array(scores, "scores").astype(np.float64))
        return np.array(self._connection.call("Offer", request).ask, bool)
