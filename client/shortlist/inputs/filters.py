"""The arguments `where` and `among`, which narrow a call to some samples."""

from collections.abc import Sequence
from typing import Any

from shortlist.errors import InvalidInput
from shortlist.inputs.columns import as_column, as_ids
from shortlist.inputs.scalars import as_text
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import write_column

Condition = tuple[str, str, Any]
Where = Sequence[Condition] | Sequence[Sequence[Condition]]


def write_filters(request: Any, where: Where | None, among: Any) -> None:
    """Fills the fields `where` and `among` of a request."""
    if where is not None:
        _write_where(request.where, where)
    if among is not None:
        write_column(request.among, as_ids(among, "among"))


def _write_where(message: pb.Filter, where: Where) -> None:
    """A clause is a list of conditions that must all hold. Of several clauses, one must hold."""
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


def _is_clause(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[0], str)
        for item in value
    )
