"""Ids and labels as Arrow arrays."""

from typing import Any

import pyarrow as pa

from shortlist.wire.columns import TEXT


def scalar_array(values: list[Any]) -> pa.Array:
    return pa.array(values, TEXT if isinstance(values[0], str) else pa.int64())


def label_array(values: list[Any], example: Any, multilabel: bool) -> pa.Array:
    """If `values` is empty or all None, the type is taken from the label `example`."""
    example = next((value for value in values if value), example)
    if multilabel:
        return pa.array(values, pa.large_list(scalar_array(example or [0]).type))
    return pa.array(values, scalar_array([example]).type)
