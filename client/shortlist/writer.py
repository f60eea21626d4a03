"""A model's arrays on their way to the server, at once or one minibatch at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist import inputs
from shortlist.errors import InvalidInput
from shortlist.inputs import as_array, as_integer, as_labels, as_text, user_call
from shortlist.transport import CHUNK_BYTES, OutgoingRows, Upload
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import read_column, write_column

_ARRAYS = ("probabilities", "logits", "embeddings", "gradient_embeddings")


def push_header(
    pool: str,
    model: str,
    classes: Any,
    members: int | None,
    part: tuple[int, int] | None,
    if_exists: str,
) -> pb.PushRequest:
    """The fields of a push that are the same in each of its chunks."""
    header = pb.PushRequest(
        pool=pool, model=as_text(model, "model"), if_exists=as_text(if_exists, "if_exists")
    )
    if classes is not None:
        write_column(header.classes, as_labels(classes, "classes"))
    if members is not None:
        as_integer(members, "members", 32)
        inputs.check_count(members, "members", 1)
        header.members = int(members)
    if part is not None:
        pair = [as_integer(n, "part", 32) for n in part] if np.iterable(part) else []
        if len(pair) != 2 or not 0 <= pair[0] < pair[1]:
            raise InvalidInput(f"part is {part!r}; expected (rank, world_size), ranks from 0.")
        header.part.rank, header.part.world_size = pair
    return header


def model_rows(
    header: pb.PushRequest, multilabel: bool, ids: Any, predicted: Any, scores: Any, *numbers: Any
) -> OutgoingRows:
    """The rows of a push. `numbers` are the arrays that `_ARRAYS` names, each perhaps None."""
    arrays = dict(zip(_ARRAYS, numbers, strict=True))
    columns = {"ids": inputs.as_ids(ids)}
    classes = read_column(header.classes, "classes") if header.HasField("classes") else None
    arrays |= {
        name: inputs.in_class_order(arrays[name], classes) for name in ("probabilities", "logits")
    }
    if predicted is not None and header.members:
        columns["predicted"] = as_labels(predicted, "predicted")
    elif predicted is not None:
        columns["predicted"] = inputs.as_sample_labels(predicted, "predicted", multilabel, classes)
    return OutgoingRows(
        columns,
        {name: as_array(array, name) for name, array in arrays.items() if array is not None},
        scores={
            name: as_array(array, name) for name, array in inputs.as_named(scores, "scores").items()
        },
    )


class Writer:
    """Pushes a model one minibatch at a time. Get one from `Pool.writer`, in a `with` block.

    The model appears when the block ends. If an exception ends it, nothing is stored.
    """

    def __init__(self, upload: Upload, multilabel: bool, wait_for_parts: float) -> None:
        """@private"""
        self._multilabel = multilabel
        self._upload = upload
        self._wait_for_parts = wait_for_parts
        self._held: list[OutgoingRows] = []
        self._held_bytes = 0
        self._layout: dict[str, Any] | None = None
        self._open = False

    def __enter__(self) -> "Writer":
        self._open = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        all_written, self._open = self._open, False
        if kind is not None:
            self._upload.abort()
            return
        with self._upload:
            if not all_written:
                raise InvalidInput("writer: a write failed, so the model was not stored.")
            self._upload.commit(self._take_held(), self._wait_for_parts)

    @user_call
    def write(
        self,
        ids: Any,
        probabilities: Any = None,
        *,
        logits: Any = None,
        predicted: Any = None,
        embeddings: Any = None,
        gradient_embeddings: Any = None,
        scores: Mapping[str, Any] | None = None,
    ) -> None:
        """Adds rows to the model. Every call must pass the same arrays, with rows of one shape.

        The arrays are copied, so you may reuse them. Rows are sent about 2 MiB at a time, so the
        server's error about a row may come from a later call, or at the end of the block.

        Args:
            ids: (n,) ids of samples in the pool, each in only one call.
            probabilities: (n, classes), or (n, members, classes) if the writer has `members`.
            logits: In place of `probabilities`, and of the same shape.
            predicted: (n,) predicted labels, or (n, members).
            embeddings: (n, dimensions), such as a network's hidden states.
            gradient_embeddings: (n, dimensions), in place of those derived from the last layer.
            scores: `{name: (n,) numbers}`, for the strategy "score" and the option `score=`.

        Raises:
            InvalidInput: The arrays differ from those of the first call, or the writer is used
                outside its `with` block. See `Pool.push` for the other errors.
            UploadLost: The server has lost the earlier rows, as in a restart. Start a new writer.
        """
        if not self._open:
            raise InvalidInput("the writer is not open. Use `with pool.writer(model) as writer:`.")
        arrays = probabilities, logits, embeddings, gradient_embeddings
        rows = model_rows(self._upload.header, self._multilabel, ids, predicted, scores, *arrays)
        if not len(rows):
            return
        self._check_layout(rows)
        self._held.append(_joined([rows]))
        self._held_bytes += sum(
            values.nbytes
            for group in (rows.columns, rows.arrays, rows.scores)
            for values in group.values()
        )
        if self._held_bytes >= CHUNK_BYTES:
            # If sending fails the writer stays closed, even if the caller swallows the error.
            self._open = False
            self._upload.send_all([self._take_held()])
            self._open = True

    def _check_layout(self, rows: OutgoingRows) -> None:
        layout: dict[str, Any] = {"ids": str(rows.columns["ids"].type)}
        layout |= {name: "labels" for name in rows.columns if name != "ids"}
        layout |= {name: array.shape[1:] for name, array in (rows.arrays | rows.scores).items()}
        self._layout = self._layout or layout
        if layout != self._layout:
            raise InvalidInput(f"got {layout}, but the first write had {self._layout}.")

    def _take_held(self) -> OutgoingRows:
        held, self._held, self._held_bytes = self._held, [], 0
        return _joined(held) if held else OutgoingRows()


def _joined(parts: list[OutgoingRows]) -> OutgoingRows:
    """All the parts' rows, always as a copy, so that callers may reuse their arrays."""
    first = parts[0]
    try:
        columns = pa.concat_tables(
            [pa.table(part.columns) for part in parts], promote_options="default"
        )
    except pa.ArrowException as error:
        raise InvalidInput(f"predicted changes its type between writes: {error}") from None
    return OutgoingRows(
        {name: pa.concat_arrays(columns[name].chunks) for name in first.columns},
        {name: np.concatenate([part.arrays[name] for part in parts]) for name in first.arrays},
        scores={name: np.concatenate([p.scores[name] for p in parts]) for name in first.scores},
    )
