"""The types of metadata fields. A field keeps its type, but blanks have none and integers widen."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from shortlist.errors import InvalidInput
from shortlist.wire import limits
from shortlist.wire.columns import element_type, is_list
from shortlist_server.pools.state import checks
from shortlist_server.store import METADATA

FieldTypes = Mapping[str, pa.DataType]
"""By the name of the stored column."""


def widened(earlier: FieldTypes, given: FieldTypes, where: str) -> dict[str, pa.DataType]:
    """The fields of both, each with a type that holds the values of both."""
    types = {**earlier, **given}
    checks.check_range(len(types), "the pool's number of metadata fields", 0, limits.FIELDS)
    for name in earlier.keys() & given.keys():
        kinds = {earlier[name], given[name]} - {pa.null()}
        elements = set(map(element_type, kinds)) - {pa.null()}
        if elements == {pa.int64(), pa.float64()}:
            elements = {pa.float64()}
        if len(elements) > 1 or len(set(map(is_list, kinds))) > 1:
            raise InvalidInput(
                f"metadata {name.removeprefix(METADATA)!r} holds {checks.key_kind(given[name])}, "
                f"but {where} it holds {checks.key_kind(earlier[name])}. Convert it, or use "
                "another name."
            )
        element = next(iter(elements), pa.null())
        types[name] = pa.large_list(element) if any(map(is_list, kinds)) else element
    return types


@contextmanager
def widening(name: str) -> Iterator[None]:
    """Around a read or a cast that may turn the field's integers into floats."""
    try:
        yield
    except pa.ArrowInvalid as error:
        raise InvalidInput(
            f"metadata {name.removeprefix(METADATA)!r} would mix floats with integers too large "
            f"for them ({error}). Pass it as integers throughout."
        ) from None
