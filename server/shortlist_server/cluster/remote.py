"""The server's side of one actor. Ray restarts a lost one, empty, and it is then filled again."""

import copy
import pickle
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prometheus_client import Counter
from ray.exceptions import GetTimeoutError, OutOfMemoryError, RayActorError, RayTaskError

import ray
from shortlist.errors import ServerError
from shortlist.wire.layout import SEGMENTS_DIRECTORY
from shortlist_index.backend import Ints
from shortlist_index.sharding import Check, Progress, ShardLost, carry_on
from shortlist_server.cluster.packing import (
    PackedOrdinals,
    SegmentSlice,
    pack,
    shard_columns,
    slice_of,
)
from shortlist_server.store import Runs, Segment, Stack


class Traffic:
    def __init__(self) -> None:
        about = "Sent to shards and back, for jobs or to fill them"
        self.bytes = Counter("shortlist_shard_bytes", about, ["purpose"], registry=None)
        self.calls = Counter("shortlist_shard_calls", "Round trips of jobs", registry=None)


@dataclass
class _Job:
    opening: bytes | None
    """Sent with the first call, to save a round trip."""
    needs: dict[SegmentSlice, Segment]
    span: range
    check: Check


class RayShard:
    """A `Shard` whose work runs in a Ray actor."""

    def __init__(self, actor: Any, traffic: Traffic, folder: Path | None, patience: float) -> None:
        self._actor = actor
        self._traffic = traffic
        self._folder = folder
        self._patience = patience
        self._jobs: dict[int, _Job] = {}
        self._filling = threading.Lock()
        self._on_cpu = False

    def open(
        self, job: int, rows: Ints, source: Any, span: range, check: Check, progress: Progress
    ) -> None:
        """An actor reports no progress within a sweep."""
        self._jobs[job] = _Job(
            *pack((PackedOrdinals.of(rows), source, span, self._on_cpu), span), span, check
        )

    def start(self, job: int, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
        opened = self._jobs[job]
        call, needs = pack((function, *args), opened.span)
        opening, needs, opened.opening, opened.needs = (
            opened.opening,
            opened.needs | needs,
            None,
            {},
        )

        def send() -> Any:
            self._traffic.calls.inc()
            self._traffic.bytes.labels("jobs").inc(len(call) + len(opening or b""))
            return self._actor.call.remote("run", job, opening, call, list(needs))

        first = send()

        def result() -> Any:
            packed = self._wait(first, opened.check)
            while packed is None:
                self.fill(needs, opened.check)
                packed = self._wait(send(), opened.check)
            self._traffic.bytes.labels("jobs").inc(len(packed))
            if isinstance(outcome := pickle.loads(packed), Exception):
                raise outcome
            return outcome

        return result

    def close(self, job: int) -> None:
        if self._jobs.pop(job).opening is None:
            self._actor.call.remote("close", job)

    def drop_caches(self) -> None:
        """The actor watches its own memory."""

    def on_cpu(self) -> "RayShard":
        twin = copy.copy(self)
        twin._on_cpu = True
        return twin

    def hold(
        self, span_of: Mapping[Segment, range], wanted: set[Segment]
    ) -> dict[SegmentSlice, Segment]:
        """Has the actor drop all but its pieces of these segments. Returns the `wanted` ones."""
        live = {
            piece: segment
            for segment, span in span_of.items()
            if (piece := slice_of(segment, span))
        }
        self._ask(carry_on, "retain", set(live))
        return {piece: segment for piece, segment in live.items() if segment in wanted}

    def fill(self, pieces: Mapping[SegmentSlice, Segment], check: Check = carry_on) -> None:
        """Sends those that the actor lacks."""
        for piece in self._ask(check, "lacking", list(pieces)):
            with self._filling:
                if self._ask(check, "lacking", [piece]) and not self._link(
                    piece, pieces[piece], check
                ):
                    self._send(piece, pieces[piece], check)

    def wait_until_up(self, check: Check = carry_on) -> str:
        """Returns the actor's device."""
        give_up, asked, cause = time.monotonic() + self._patience, None, "no node has room for it"
        while time.monotonic() < give_up:
            check()
            asked = asked or self._actor.describe.remote()
            try:
                return str(ray.get(asked, timeout=0.2))
            except GetTimeoutError:
                pass
            except OutOfMemoryError:
                asked, cause = None, "its node is out of memory"
            except RayActorError as error:
                if error.actor_init_failed:
                    cause = str(error).strip().rpartition("\n")[2]
                    break
                asked = None
                time.sleep(0.1)
        raise ServerError(
            f"a shard did not start on Ray within {self._patience:g} seconds ({cause}). Check "
            "`ray status`, and that every node has this version of shortlist."
        )

    def _link(self, piece: SegmentSlice, segment: Segment, check: Check) -> bool:
        if self._folder is None:
            return False
        segment.require_sound()
        path = self._folder / SEGMENTS_DIRECTORY / segment.path.name
        return bool(
            self._ask(check, "link", piece, path, segment.bytes, segment.runs, segment.checksum)
        )

    def _send(self, piece: SegmentSlice, segment: Segment, check: Check) -> None:
        rows = segment.runs.ordinals()
        rows = rows[(rows >= piece[1]) & (rows < piece[2])]
        names = shard_columns(segment)
        done, sending = 0, None
        for number, columns in enumerate(Stack((segment,)).chunks(names, rows)):
            done += len(columns[names[0]])
            self._traffic.bytes.labels("segments").inc(
                sum(values.nbytes for values in columns.values())
            )
            if sending:
                self._wait(sending, check)
            runs = Runs.of(rows) if done == len(rows) else None
            sending = self._actor.call.remote("receive", piece, number, columns, runs)
        self._wait(sending, check)

    def _ask(self, check: Check, method: str, *args: Any) -> Any:
        return self._wait(self._actor.call.remote(method, *args), check)

    def _wait(self, reference: Any, check: Check) -> Any:
        while True:
            try:
                return ray.get(reference, timeout=0.2)
            except GetTimeoutError:
                check()
            except (RayActorError, OutOfMemoryError):  # the second if Ray itself killed it
                self.wait_until_up(check)
                raise ShardLost from None
            except RayTaskError as error:
                if isinstance(error.cause, ShardLost):
                    raise error.cause from None
                raise
