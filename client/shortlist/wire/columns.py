"""Arrow arrays and tables to and from `Column` and `Table` messages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire import limits

TEXT = pa.large_string()
TIMESTAMP = pa.timestamp("us", "UTC")

# For each type on the wire: its Arrow type, its list of values, and the Arrow type of those.
_LAYOUTS: dict[Any, tuple[pa.DataType, str, pa.DataType]] = {
    pb.Column.INTEGER: (pa.int64(), "integers", pa.int64()),
    pb.Column.FLOAT: (pa.float64(), "floats", pa.float64()),
    pb.Column.STRING: (TEXT, "strings", TEXT),
    pb.Column.BOOLEAN: (pa.bool_(), "booleans", pa.bool_()),
    pb.Column.TIMESTAMP: (TIMESTAMP, "integers", pa.int64()),
    pb.Column.LOCAL_TIMESTAMP: (pa.timestamp("us"), "integers", pa.int64()),
    pb.Column.DATE: (pa.date32(), "integers", pa.int32()),
}
_TYPES = {layout[0]: code for code, layout in _LAYOUTS.items()}
_INFERRED = {
    "integers": pb.Column.INTEGER,
    "floats": pb.Column.FLOAT,
    "strings": pb.Column.STRING,
    "booleans": pb.Column.BOOLEAN,
}


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_large_list(kind))


def element_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if is_list(kind) else kind


def write_column(message: pb.Column, array: pa.Array) -> None:
    """`array` has one of the wire's types, or is a large list of one, or is all null."""
    message.SetInParent()
    if array.null_count:
        message.missing.extend(np.flatnonzero(array.is_null()).tolist())
        array = array.drop_null()
    if is_list(array.type):
        message.lists = True
        message.lengths.extend(array.value_lengths().to_numpy().tolist())
        array = array.flatten()
    if array.type != pa.null():
        message.type = _TYPES[array.type]
        _, values, storage = _LAYOUTS[message.type]
        getattr(message, values).extend(array.view(storage).to_numpy(False).tolist())


def read_column(message: pb.Column, name: str) -> pa.Array:
    count = max(len(getattr(message, values)) for values in (*_INFERRED, "missing", "lengths"))
    if count > limits.COLUMN_VALUES:
        raise InvalidInput(
            f"{name} has {count:,} values in one message; the limit is {limits.COLUMN_VALUES:,}."
        )
    array = _read_values(message, name)
    if message.lists:
        offsets = np.append(0, np.cumsum(message.lengths, dtype=np.int64))
        if offsets[-1] != len(array):
            raise InvalidInput(
                f"{name} has {len(array):,} values, but lengths for {offsets[-1]:,}."
            )
        array = pa.LargeListArray.from_arrays(offsets, array)
    if not message.missing:
        return array
    missing = np.array(message.missing, np.int64)
    absent = np.zeros(len(array) + len(missing), bool)
    if missing[-1] >= len(absent) or (np.diff(missing) <= 0).any():
        raise InvalidInput(f"`missing` of {name} must ascend and stay below {len(absent):,} rows.")
    absent[missing] = True
    return array.take(pa.array(np.cumsum(~absent) - 1, mask=absent))


def _read_values(message: pb.Column, name: str) -> pa.Array:
    used = [values for values in _INFERRED if getattr(message, values)]
    if not used and not message.type:
        return pa.nulls(0)
    layout = _LAYOUTS.get(message.type or _INFERRED[used[0]])
    if layout is None or used not in ([], [layout[1]]):
        raise InvalidInput(f"{name} sets {used}; expected one list of values that fits its type.")
    kind, values, storage = layout
    listed = getattr(message, values)
    try:
        return pa.array(listed[:] if kind == TEXT else np.array(listed), storage).view(kind)
    except pa.ArrowInvalid as error:
        raise InvalidInput(f"{name} holds a value out of range: {error}") from None


def write_fields(fields: Any, table: pa.RecordBatch) -> None:
    for name, array in zip(table.schema.names, table.columns, strict=True):
        write_column(fields.add(name=name).column, array)


def read_fields(fields: Sequence[pb.Field]) -> dict[str, pa.Array]:
    arrays = {field.name: read_column(field.column, repr(field.name)) for field in fields}
    if len(arrays) < len(fields):
        raise InvalidInput("a field name is repeated; expected each once.")
    return arrays


def read_table(pages: Sequence[pb.Table]) -> pa.Table:
    facts, batches = dict(pages[0].facts) or None, []
    for fields in (read_fields(page.fields) for page in pages):
        batches.append(pa.RecordBatch.from_arrays(list(fields.values()), list(fields), None, facts))
    return pa.Table.from_batches(batches)


def split_rows(
    rows: int, arrays: Iterable[pa.Array], target_bytes: int, fixed_bytes: int = 0
) -> Iterator[slice]:
    """Cuts rows into slices of about `target_bytes`, however uneven they are. At least one."""
    if rows <= 1:
        yield slice(0, rows)
        return
    ends = np.cumsum(sum(map(_row_bytes, arrays), np.full(rows, fixed_bytes)))
    start = 0
    while True:
        budget = (ends[start - 1] if start else 0) + target_bytes
        stop = min(rows, max(start + 1, int(np.searchsorted(ends, budget, "right"))))
        yield slice(start, stop)
        if stop == rows:
            return
        start = stop


def text_bytes(array: pa.Array) -> NDArray[np.int64]:
    """The length of each string in an array of TEXT."""
    if not len(array):
        return np.zeros(0, np.int64)
    offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)
    return offsets[1:] - offsets[:-1]


def _row_bytes(array: pa.Array) -> NDArray[np.int64]:
    if is_list(array.type) and len(array):
        ends = np.append(0, np.cumsum(_row_bytes(array.values)))
        return np.asarray(np.diff(ends[array.offsets]) + 4)
    return text_bytes(array) + 4 if array.type == TEXT else np.full(len(array), 8)
