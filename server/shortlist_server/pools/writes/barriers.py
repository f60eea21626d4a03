"""The barrier at which the ranks of one push meet. Callers poll, and hold no thread meanwhile."""

import threading
import time
from dataclasses import dataclass, field

from shortlist.errors import Conflict, InvalidInput, ShortlistError, Timeout, UploadLost
from shortlist_server.pools.state import Pool
from shortlist_server.pools.writes.publishing import ModelLayout, publish
from shortlist_server.store import Segment

_ALIVE_SECONDS = 2.0
_FORGET_SECONDS = 120.0


@dataclass(eq=False)
class RankPart:
    pool: Pool
    request_key: str
    model: str
    if_exists: str
    rank: int
    world_size: int
    shape: ModelLayout | None
    segment: Segment | None
    seen: float = field(default_factory=time.monotonic)
    confirmed: bool = False
    """Whether this rank has polled since the last part arrived, which shows it was alive."""
    publishing: bool = False
    failure: Exception | None = None

    @property
    def group(self) -> tuple[int, str, int]:
        return self.pool.record.id, self.model, self.world_size


class Barriers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._parts: dict[str, RankPart] = {}
        self._groups: dict[tuple[int, str, int], dict[int, RankPart]] = {}

    def arrive(self, part: RankPart) -> None:
        with self._lock:
            ranks = self._groups.setdefault(part.group, {})
            if older := ranks.get(part.rank):
                older.segment = None
                older.failure = Conflict(
                    f"another caller pushed rank {part.rank} of the model {part.model!r}. "
                    "Give each process its own rank."
                )
            ranks[part.rank] = self._parts[part.request_key] = part
            for other in ranks.values():
                other.confirmed = False

    def poll(self, pool: Pool, request_key: str, give_up: bool = False) -> int | None:
        """The model's number of rows once it has appeared, and None until then."""
        with self._lock:
            part = self._parts.get(request_key)
            if part is None:
                if (rows := pool.ledger.outcome(request_key)) is None:
                    raise UploadLost("the server has lost this part, most likely in a restart.")
                return rows
            if part.failure:
                raise part.failure
            if part.publishing:
                return None
            part.seen, part.confirmed = time.monotonic(), True
            ranks = self._groups[part.group]
            if len(ranks) < part.world_size or not all(p.confirmed for p in ranks.values()):
                if give_up:
                    part.failure = _timeout(part, ranks)
                    self._leave(part)
                    raise part.failure
                return None
            parts = [ranks[rank] for rank in range(part.world_size)]
            del self._groups[part.group]
            for each in parts:
                each.publishing = True
        return self._publish(parts)

    def withdraw(self, request_key: str) -> None:
        with self._lock:
            part = self._parts.get(request_key)
            if part and not part.publishing:
                self._leave(self._parts.pop(request_key))

    def drop_idle(self) -> None:
        for key, part in self._parts.copy().items():
            if time.monotonic() - part.seen > _FORGET_SECONDS:
                self.withdraw(key)

    def _leave(self, part: RankPart) -> None:
        part.segment = None
        ranks = self._groups.get(part.group, {})
        if ranks.get(part.rank) is part:
            del ranks[part.rank]
            if not ranks:
                del self._groups[part.group]

    def _publish(self, parts: list[RankPart]) -> int:
        try:
            rows = _publish(parts)
        except Exception as error:
            with self._lock:
                for part in parts:
                    part.failure, part.publishing, part.segment = error, False, None
            raise
        with self._lock:
            for part in parts:
                del self._parts[part.request_key]
        return rows


def _publish(parts: list[RankPart]) -> int:
    first = next((part for part in parts if part.shape), parts[0])
    for part in parts:
        if part.if_exists != first.if_exists or part.shape not in (None, first.shape):
            raise InvalidInput(
                f"rank {part.rank} pushed {part.shape} with if_exists={part.if_exists!r}, but "
                f"rank {first.rank} pushed {first.shape} with {first.if_exists!r}. They must agree."
            )
    staged = [part.segment for part in parts if part.segment]
    keys = [part.request_key for part in parts]
    return publish(first.pool, first.model, first.if_exists, first.shape, staged, keys)


def _timeout(part: RankPart, ranks: dict[int, RankPart]) -> ShortlistError:
    now = time.monotonic()
    silent = {r for r, p in ranks.items() if not p.confirmed or now - p.seen > _ALIVE_SECONDS}
    missing = sorted((set(range(part.world_size)) - ranks.keys()) | silent)
    return Timeout(
        f"the model {part.model!r} still lacks ranks {missing} of {part.world_size}, so nothing "
        "was stored. Check that every rank pushes, or raise timeout=."
    )
