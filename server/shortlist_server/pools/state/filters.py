"""`where` and `among`: which rows a call is about."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InvalidInput
from shortlist_index.backend import Ints, Mask
from shortlist_server.hints import choices
from shortlist_server.pools.state import checks
from shortlist_server.pools.state.contents import Contents
from shortlist_server.store import ID, METADATA, by_bytes

_COMPARISONS = {
    "=": "equal",
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


@dataclass(frozen=True)
class Condition:
    field: str
    operator: str
    value: pa.Array


@dataclass(frozen=True)
class Scope:
    where: Sequence[Sequence[Condition]] = ()
    """Any one clause, with all of its conditions."""
    among: pa.Array | None = None

    def narrow(self, contents: Contents, rows: Ints) -> Ints:
        """Those of ascending `rows` that are in scope."""
        if self.among is not None:
            wanted = np.zeros(len(contents.states), bool)
            wanted[contents.rows_of(checks.checked_ids(self.among, "among"))] = True
            rows = rows[wanted[rows]]
        if not self.where:
            return rows
        kept = np.zeros(len(rows), bool)
        for clause in self.where:
            places = np.flatnonzero(~kept)
            for condition in clause:
                places = places[_holds(condition, contents, rows[places])]
            kept[places] = True
        return rows[kept]


def _holds(condition: Condition, contents: Contents, rows: Ints) -> Mask:
    field, operator, value = condition.field, condition.operator, condition.value
    checks.check_choice(operator, "an operator", [*_COMPARISONS, "in", "not in"])
    if operator in _COMPARISONS and len(value) != 1:
        raise InvalidInput(f"{field!r} {operator} has {len(value):,} values; expected one.")
    fields = contents.samples.named(METADATA)
    column = fields.get(field) or (contents.samples.columns.get(ID) if field == ID else None)
    if column is None:
        raise InvalidInput(
            f"where names {field!r:.80}, which no sample has. {choices(field, fields)}"
        )
    holds = np.empty(len(rows), bool)
    try:
        if pa.types.is_temporal(column.type) and checks.key_kind(value.type) == "strings":
            value = value.cast(column.type)
        for tile in by_bytes([column], rows):
            holds[tile] = _compare(column.read(rows[tile]), operator, value).to_numpy(False)
    except (pa.ArrowException, TypeError):
        raise InvalidInput(
            f"where compares {field!r}, which holds {checks.key_kind(column.type)}, with "
            f"{value[:3].to_pylist()!r:.80}. Pass a value of that type; lists cannot be compared."
        ) from None
    return holds


def _compare(values: pa.Array, operator: str, value: pa.Array) -> pa.Array:
    if values.type == pa.null():
        values = values.cast(value.type)
    if operator in _COMPARISONS:
        if value.null_count and operator in ("=", "==", "!="):
            return values.is_valid() if operator == "!=" else values.is_null()
        return pc.call_function(_COMPARISONS[operator], [values, value[0]]).fill_null(False)
    pc.equal(values[:0], value[:0])  # `is_in` alone would take "1" for 1
    if (values.type, value.type) == (pa.int64(), pa.float64()):
        values = values.cast(pa.float64())
    inside = pc.is_in(values, value.cast(values.type))
    return inside if operator == "in" else pc.invert(inside)
