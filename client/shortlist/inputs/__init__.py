"""Checks what users pass, and converts it to the types that the protocol carries.

Each `as_...` function takes a value and the name of its argument. It returns the converted value,
or raises an `InvalidInput` that names the argument.
"""

from shortlist.inputs.columns import absent_keys, as_array, as_column, as_ids, as_named
from shortlist.inputs.filters import Where, write_filters
from shortlist.inputs.labels import as_labels, as_sample_labels, in_class_order
from shortlist.inputs.scalars import (
    as_integer,
    as_number,
    as_optional_text,
    as_seconds,
    as_text,
    check_count,
    model_names,
    parse_options,
    parse_value,
    user_call,
)

__all__ = [
    "Where",
    "absent_keys",
    "as_array",
    "as_column",
    "as_ids",
    "as_integer",
    "as_labels",
    "as_named",
    "as_number",
    "as_optional_text",
    "as_sample_labels",
    "as_seconds",
    "as_text",
    "check_count",
    "in_class_order",
    "model_names",
    "parse_options",
    "parse_value",
    "user_call",
    "write_filters",
]
