"""`where` and `among` as parts of a request."""

from collections.abc import Sequence
from typing import Any

from shortlist.errors import InvalidInput
from shortlist.inputs import as_column, as_ids, as_text
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import write_column

Condition = tuple[str, str, Any]
Where = Sequence[Condition] | Sequence[Sequence[Condition]]


def write_where(message: pb.Filter, where: Where | None) -> None:
    """A list of conditions that must all hold, or a list of such lists of which one must."""
    if where is None:
        return
    clauses: Any = [where] if _is_clause(where) else where
    if not isinstance(clauses, list | tuple) or not all(map(_is_clause, clauses)):
        raise InvalidInput(
            f"where is {where!r:.80}; expected a list of (field, operator, value), such as "
            '[("lang", "=", "en")].'
        )
    for clause in clauses:
        conditions = message.any.add().all
        for field, operator, value in clause:
            condition = conditions.add(field=field, operator=as_text(operator, "an operator"))
            values = value if operator in ("in", "not in") else [value]
            write_column(condition.value, as_column(values, f"the value for {field!r}"))


def write_among(message: pb.Column, among: Any) -> None:
    if among is not None:
        write_column(message, as_ids(among, "among"))


def _is_clause(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[0], str)
        for item in value
    )
