"""Publishing and deleting models."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shortlist.errors import Conflict, InvalidInput
from shortlist_server.pools.state import Contents, Pool
from shortlist_server.pools.writes.staging import check_widths, describe
from shortlist_server.store import (
    PREDICTED,
    PROBABILITIES,
    Scalar,
    Segment,
    Stack,
    StoredModel,
    in_ordinal_order,
    make_durable,
)


@dataclass(frozen=True)
class ModelLayout:
    """What all rows of one push have in common."""

    classes: tuple[Scalar, ...]
    members: int
    layout: Mapping[str, Any]
    named: bool

    def __str__(self) -> str:
        committee = f", {self.members} members" if self.members else ""
        return f"{describe(self.layout)}{committee} and classes {list(self.classes)!r:.200}"


def check_fits(contents: Contents, name: str, if_exists: str, shape: ModelLayout | None) -> None:
    model = contents.models.get(name)
    if model and if_exists == "error":
        raise Conflict(
            f'the model {name!r} exists. Pass if_exists="replace" or "append", or another name.'
        )
    if not (model and shape and if_exists == "append"):
        return
    both_predict = _predicts(shape.layout) and _predicts(model.stack.columns)
    stored, given = model.stack.columns.get(PREDICTED), shape.layout.get(PREDICTED)
    if (
        (shape.classes and model.classes and shape.classes != model.classes)
        or (both_predict and shape.members != model.members)
        or (stored and given and stored.type != given)
    ):
        raise InvalidInput(
            f"got {shape}, but the model {name!r} has {model.members or 'no'} members and classes "
            f'{list(model.classes)!r:.200}. Match them, or pass if_exists="replace".'
        )
    check_widths(shape.layout, model.stack, f"the model {name!r}")


def publish(
    pool: Pool,
    name: str,
    if_exists: str,
    shape: ModelLayout | None,
    staged: Sequence[Segment],
    request_keys: Sequence[str],
) -> int:
    """Makes staged segments a model, and returns its rows. Of a repeated id, the first counts."""
    if shape is None:
        if if_exists == "append":
            return 0
        raise InvalidInput(f"got no rows for the model {name!r}; expected at least one.")
    segment = in_ordinal_order(list(staged), pool.new_segment())
    make_durable(segment)
    with pool.locked() as now:
        check_fits(now, name, if_exists, shape)
        old = now.models.get(name)
        kept = old if if_exists == "append" else None
        model = StoredModel(
            kept.id if kept else 0,
            name,
            shape.classes or (kept.classes if kept else ()),
            kept.members if kept and not _predicts(shape.layout) else shape.members,
            kept.pushed_at if kept else time.time(),
            shape.named or bool(kept and kept.named),
            Stack((*(kept.stack.segments if kept else ()), segment)),
        )
        with pool.ledger.transaction():
            if old and not kept:
                pool.manifest.delete_model(old)
            model = replace(model, id=pool.manifest.save_model(model))
            pool.manifest.add_segment(model.id, segment)
            for key in request_keys:
                pool.ledger.remember(key, segment.rows)
        others = now.models if kept else _without(now.models, name)
        pool.replace(replace(now, models={**others, name: model}))
    if kept:
        pool.tidy_later(stale_rows=True)
    elif old:
        old.stack.retire(pool.ledger.in_place)
    return segment.rows


def delete_model(pool: Pool, request_id: str, name: str) -> None:
    key = pool.request_key("delete_model", request_id)
    with pool.locked() as now:
        if pool.ledger.outcome(key) is None:
            model = now.model(name, pool.record.name)
            with pool.ledger.transaction():
                pool.manifest.delete_model(model)
                pool.ledger.remember(key, 0)
            pool.replace(replace(now, models=_without(now.models, name)))
            model.stack.retire(pool.ledger.in_place)


def _predicts(columns: Mapping[str, Any]) -> bool:
    return PROBABILITIES in columns or PREDICTED in columns


def _without(models: Mapping[str, StoredModel], name: str) -> dict[str, StoredModel]:
    return {other: model for other, model in models.items() if other != name}
