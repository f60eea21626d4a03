"""A model's arrays, checked and in the form in which they are stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.wire import limits
from shortlist.wire.columns import is_list
from shortlist_server.pools.state import Pool, checks
from shortlist_server.store import (
    EMBEDDINGS,
    GRADIENTS,
    LENGTHS_OF,
    PREDICTED,
    PROBABILITIES,
    SCORES,
    Columns,
    Scalar,
)

_SUM_TOLERANCE = 0.01  # rows of bfloat16 are off by up to 0.004
_ABOVE_ONE = 1.001


@dataclass(frozen=True)
class Outputs:
    ids: pa.Array
    classes: pa.Array | None
    members: int
    probabilities: NDArray[Any] | None
    logits: NDArray[Any] | None
    predicted: pa.Array | None
    embeddings: NDArray[Any] | None
    gradient_embeddings: NDArray[Any] | None
    scores: Mapping[str, NDArray[Any]]


def checked_outputs(outputs: Outputs, pool: Pool) -> tuple[Columns, tuple[Scalar, ...]]:
    """The columns to store, and the classes in their stored order, which is ascending."""
    ids, given = outputs.ids, vars(outputs)
    names = (PROBABILITIES, "logits", PREDICTED, EMBEDDINGS, GRADIENTS)
    checks.check_lengths(ids, {**outputs.scores, **{name: given[name] for name in names}})
    checks.check_range(outputs.members, "members", 0, limits.MEMBERS)
    if not len(ids):
        return {}, ()

    columns: dict[str, Any] = {}
    classes = None if outputs.classes is None else _checked_classes(outputs.classes)
    if outputs.probabilities is not None or outputs.logits is not None:
        table = checked_probabilities(outputs, pool.multilabel)
        if classes is not None and len(classes) != table.shape[2]:
            raise InvalidInput(
                f"classes has {len(classes):,} names, but there are {table.shape[2]:,} columns."
            )
        classes = classes or list(range(table.shape[2]))
        if classes != sorted(classes):
            table = table[:, :, sorted(range(len(classes)), key=classes.__getitem__)]
        columns[PROBABILITIES] = table.reshape(len(ids), -1)
    if outputs.predicted is not None:
        _check_predicted(outputs.predicted, outputs.members, classes, pool.multilabel)
        columns[PREDICTED] = outputs.predicted
    for name, unit in ((EMBEDDINGS, pool.cosine), (GRADIENTS, False)):
        if given[name] is not None:
            columns[name], columns[LENGTHS_OF + name] = checks.checked_vectors(
                given[name], ids, name, unit
            )
    for name, values in sorted(outputs.scores.items()):
        if values.size != len(ids):
            raise InvalidInput(f"the score {name!r} has shape {values.shape}; expected (rows,).")
        checks.check_finite(values, ids, f"score {name!r}")
        columns[SCORES + name] = values.astype(np.float64).reshape(-1, 1)
    if not columns:
        raise InvalidInput(f"there are ids but no array. Pass {', '.join(names)} or scores.")
    return columns, tuple(sorted(classes or ()))


def _checked_classes(classes: pa.Array) -> list[Scalar]:
    checks.check_range(len(classes), "the number of classes", 1, limits.CLASSES)
    names: list[Scalar] = checks.checked_ids(classes, "classes").to_pylist()
    if len(set(names)) < len(names):
        raise InvalidInput("classes has a name twice; expected one for each column.")
    return names


def checked_probabilities(outputs: Outputs, multilabel: bool) -> NDArray[Any]:
    """(rows, members, classes)"""
    if outputs.probabilities is not None and outputs.logits is not None:
        raise InvalidInput("got both probabilities and logits; expected one of them.")
    name = PROBABILITIES if outputs.logits is None else "logits"
    array, ids, members = getattr(outputs, name), outputs.ids, outputs.members
    if array.ndim < 2 or array.shape[1:-1] != ((members,) if members else ()):
        expected = f"(rows, {members}, classes)" if members else "(rows, classes)"
        remedies = {
            1: " For two classes, pass both columns.",
            3: f" For a committee of that size, pass members={array.shape[1 % array.ndim]}.",
        }
        raise InvalidInput(
            f"{name} has shape {array.shape}; expected {expected}.{remedies.get(array.ndim, '')}"
        )
    checks.check_range(array.shape[-1], "the number of classes", 1, limits.CLASSES)
    checks.check_finite(array, ids, name)
    table = array.reshape(len(ids), -1, array.shape[-1])
    if name == "logits":
        if table.shape[2] == 1 and not multilabel:
            raise InvalidInput(
                "logits has one column, whose softmax is always 1. For two classes, put a column "
                "of zeros before it."
            )
        return _sigmoid(table) if multilabel else _softmax(table)

    table = checks.stored_floats(table)
    if not multilabel:
        sums = np.einsum("ijk->ij", table, dtype=np.float32)
        off = np.abs(sums - 1)
        checks.refuse_rows(
            off.max(1) > _SUM_TOLERANCE,
            ids,
            "probability rows do not sum to 1",
            lambda row: f"sum {sums[row, off[row].argmax()]:.4g}",
            "For logits, pass logits=; for sigmoid outputs, create the pool with "
            'task="multilabel".',
        )
    low, high = table.min(), table.max()
    if low < 0 or high > _ABOVE_ONE:
        outside = (table < 0) | (table > _ABOVE_ONE)
        checks.refuse_rows(
            np.asarray(outside.any((1, 2))),
            ids,
            "probability rows have a value outside 0 to 1",
            lambda row: f"value {table[row][outside[row]][0]:.4g}",
            "For logits, pass logits=.",
        )
    return np.minimum(table, 1) if high > 1 else table


def _softmax(logits: NDArray[Any]) -> NDArray[np.float32]:
    table = np.exp(np.subtract(logits, logits.max(2, keepdims=True), dtype=np.float32))
    table /= table.sum(2, keepdims=True)
    return np.asarray(table)


def _sigmoid(logits: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits.astype(np.float32))))


def _check_predicted(
    predicted: pa.Array, members: int, classes: list[Scalar] | None, multilabel: bool
) -> None:
    checks.check_keys(predicted, "predicted labels")
    if multilabel and members:
        raise InvalidInput("a multilabel committee takes probabilities, which may be 0 and 1.")
    listed = is_list(predicted.type)
    if (
        predicted.null_count
        or listed != bool(multilabel or members)
        or (members and (predicted.value_lengths().to_numpy() != members).any())
    ):
        expected = (
            f"{members} labels" if members else "a list of labels" if multilabel else "a label"
        )
        raise InvalidInput(
            f"predicted must have {expected} for each id. A committee also needs members=."
        )
    if classes:
        seen = pc.unique(predicted.flatten() if listed else predicted).to_pylist()
        for label in set(seen) - set(classes):
            raise InvalidInput(f"predicted has {label!r}, which is not one of the model's classes.")
