"""Requests as the plain values that `pools` takes."""

import uuid
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf.json_format import MessageToDict
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire import limits
from shortlist.wire.arrays import read_array
from shortlist.wire.columns import read_column, read_fields
from shortlist.wire.versions import nested
from shortlist_server.pools.jobs import Selection
from shortlist_server.pools.state import Condition, Scope, check_choice, check_name, check_range
from shortlist_server.pools.writes import Chunk, NewSamples, Offer, Outputs, Targets

_MOST = {"metadata": limits.FIELDS, "scores": limits.FIELDS, "models": limits.MEMBERS}
_NAMED = {"pool": "the pool's name", "model": "the model's name", "name": "the batch's name"}


def check_counts(request: Any) -> None:
    """Refuses long lists and names before any work is done for each entry."""
    for field, value in getattr(request, "view", request).ListFields():
        if isinstance(value, str) and len(value) > limits.NAME_CHARACTERS:
            check_name(value, _NAMED.get(field.name) or field.name)
        elif field.name in _MOST and isinstance(value, Collection):
            check_range(len(value), f"the number of entries in {field.name}", 0, _MOST[field.name])
            for entry in value:
                check_name(str(getattr(entry, "name", entry)), f"a name in {field.name}")
        elif field.name == "options":
            check_range(value.ByteSize(), "the options' size in bytes", 0, limits.OPTIONS_BYTES)
        elif field.name == "where":
            check_range(len(value.any), "the number of clauses", 0, limits.CONDITIONS)
            count = sum(len(clause.all) for clause in value.any)
            check_range(count, "the number of conditions", 0, limits.CONDITIONS)
            for clause in value.any:
                for condition in clause.all:
                    check_name(condition.field, "a condition's field")


def refuse_unknown_fields(request: Any) -> None:
    for message in nested(request):
        if len(unknown := UnknownFieldSet(message)):
            raise InvalidInput(
                f"the request has an argument that this server does not know (field "
                f"{unknown[0].field_number} of {message.DESCRIPTOR.name}). Upgrade the server."
            )


def optional(request: Any, field: str) -> Any:
    return getattr(request, field) if request.HasField(field) else None


def chunk(request: Any) -> Chunk:
    if not request.request_id and (request.chunk.more or request.chunk.number):
        raise InvalidInput("a write in chunks needs a request_id.")
    return Chunk(request.request_id or uuid.uuid4().hex, request.chunk.number, request.chunk.more)


def samples(request: pb.AddRequest | pb.OfferRequest) -> NewSamples:
    ids = read_column(request.ids, "ids")
    kept = {field.name: np.array(field.kept, np.int64) for field in request.metadata if field.kept}
    return NewSamples(ids, _array(request, "embeddings"), read_fields(request.metadata), kept)


def offer(request: pb.OfferRequest) -> Offer:
    arrays = (_array(request, name) for name in ("probabilities", "logits", "scores"))
    return Offer(samples(request), *arrays)


def part(request: pb.PushRequest) -> tuple[int, int] | None:
    if not request.HasField("part"):
        return None
    if not request.request_id:
        raise InvalidInput("a part needs a request_id.")
    return request.part.rank, request.part.world_size


def outputs(request: pb.PushRequest) -> Outputs:
    return Outputs(
        read_column(request.ids, "ids"),
        _column(request, "classes"),
        request.members,
        _array(request, "probabilities"),
        _array(request, "logits"),
        _column(request, "predicted"),
        _array(request, "embeddings"),
        _array(request, "gradient_embeddings"),
        {name: read_array(array, f"the score {name!r}") for name, array in request.scores.items()},
    )


def where(message: pb.Filter) -> list[list[Condition]]:
    return [
        [Condition(c.field, c.operator, read_column(c.value, "a value")) for c in clause.all]
        for clause in message.any
    ]


def scope(request: Any) -> Scope:
    return Scope(where(request.where), _column(request, "among"))


def selection(request: pb.SelectRequest) -> Selection:
    try:
        options = MessageToDict(request.options)
    except ValueError:
        raise InvalidInput("an option is NaN or infinite; expected a finite number.") from None
    return Selection(
        request.size,
        request.strategy or "auto",
        list(request.models),
        scope(request),
        optional(request, "seed"),
        request.name or f"batch-{uuid.uuid4().hex[:16]}",
        optional(request, "expires_in"),
        request.dry_run,
        options,
        request.embeddings,
    )


def search(request: pb.SearchRequest) -> dict[str, Any]:
    check_choice(request.space or "embeddings", "space", ("embeddings", "gradients"))
    return {
        "vectors": _array(request, "vectors"),
        "ids": _column(request, "ids"),
        "k": request.k if request.HasField("k") else 10,
        "gradients": request.space == "gradients",
        "exact": request.exact,
    }


def targets(request: pb.SamplesRequest) -> Targets:
    return Targets(read_column(request.ids, "ids"))


def labels(request: pb.LabelRequest) -> Targets:
    return Targets(read_column(request.ids, "ids"), read_column(request.labels, "labels"))


def _array(request: Any, field: str) -> NDArray[Any] | None:
    return read_array(getattr(request, field), field) if request.HasField(field) else None


def _column(request: Any, field: str) -> pa.Array | None:
    return read_column(getattr(request, field), field) if request.HasField(field) else None
