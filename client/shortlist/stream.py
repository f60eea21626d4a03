"""Deciding at once, as samples arrive, which are worth a label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortlist.inputs import as_array, user_call
from shortlist.transport import Connection, sample_rows
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.arrays import write_array


class Stream:
    """Decides, as samples arrive, which are worth a label. Get one from `Pool.stream`.

    Several callers may share a stream, and it survives a restart of the server.
    """

    def __init__(self, connection: Connection, pool: str, name: str) -> None:
        """@private"""
        self._connection = connection
        self._pool = pool
        self.name = name
        """The stream's name. `pool.samples(batch=name)` lists the samples that it asked for."""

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
        """Shows the stream some samples, and returns which of them to label.

        Those join the pool as pending, and cost 1 each. The rest are not stored. A sample that is
        already pending, labeled or excluded is passed over, as are all while the budget is spent.
        For 24 hours, offering the same ids and scores again charges nothing and gives the same
        answer, less any sample that the stream has lost since, as by `Pool.release`.

        Pass exactly one of `probabilities`, `logits` and `scores`. One offer holds up to 64 MiB.

        Args:
            ids: (n,) integers or strings, in order of arrival. They may be new to the pool.
            probabilities: (n, classes), from your model.
            logits: (n, classes), in place of `probabilities`.
            scores: (n,) numbers of your own, where higher is more worth a label. Only the method
                "quantile" takes these.
            embeddings: (n, dimensions), stored for the samples to label.
            metadata: As in `Pool.add`, stored for the samples to label.

        Returns:
            (n,) booleans, true for each sample to label.

        Raises:
            InvalidInput: An id repeats, or the arrays do not fit the ids, the pool or the method.

        Example:
            >>> stream = pool.stream("live", rate=0.5)
            >>> stream.offer([10, 11, 12, 13], scores=[0.1, 0.9, 0.2, 0.95])
            array([False,  True, False,  True])
        """
        rows = sample_rows(
            ids, metadata, probabilities=probabilities, logits=logits, embeddings=embeddings
        )
        request = pb.OfferRequest(pool=self._pool, stream=self.name)
        rows.write(request, slice(None))
        if scores is not None:
            write_array(request.scores, as_array(scores, "scores").astype(np.float64))
        return np.array(self._connection.call("Offer", request).ask, bool)
