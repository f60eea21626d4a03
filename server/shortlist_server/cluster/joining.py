"""Puts shards on an existing Ray cluster, and keeps them supplied with what is written."""

import logging
import math
import os
import threading
import time
from contextlib import suppress

from shortlist.errors import Damaged, InvalidInput, NotFound, Unavailable
from shortlist_index.sharding import ShardLost, spans
from shortlist_server.cluster.nodes import wait_for_nodes
from shortlist_server.cluster.packing import shard_columns
from shortlist_server.config import Settings
from shortlist_server.pools.state import Catalog
from shortlist_server.store import Segment

# Ray reads these when it is imported.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.setdefault("RAY_AUTH_MODE", "token")
try:
    import ray
except ImportError:
    raise InvalidInput("--ray needs Ray. Install shortlist with the extra [ray].") from None

from shortlist_server.cluster.actor import ShardActor, code_digest
from shortlist_server.cluster.remote import RayShard, Traffic

_CALLS_AT_ONCE = 48
_PAUSE_SECONDS = 0.2
_RECHECK_SECONDS = 10.0
_log = logging.getLogger(__name__)


def _alive_nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


class Cluster:
    def __init__(self, settings: Settings) -> None:
        try:
            ray.init(settings.ray, log_to_driver=False, logging_level=logging.WARNING)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise Unavailable(f"cannot join the Ray cluster at {settings.ray}: {error}") from None
        nodes = wait_for_nodes(settings, _alive_nodes)
        cores = [node["CPU"] for node in nodes if node.get("CPU")] or [1.0]
        count = settings.ray_shards or len(cores)
        share = settings.ray_cpus or min(cores) / math.ceil(count / len(cores))
        gpus = 0 if settings.device == "cpu" else sum(node.get("GPU", 0) for node in nodes)
        if settings.device == "cuda" and gpus < count:
            raise InvalidInput(
                f"{count} shards need as many GPUs, and Ray has {gpus:g}. Use --device auto."
            )

        self.traffic, self.shards = Traffic(), []
        arguments = code_digest(), max(1, int(share)), settings.faiss, settings.gpu_memory
        for number in range(count):
            options = {
                "num_cpus": int(share) or math.floor(share * 100) / 100,
                "num_gpus": int(number < gpus),
                "scheduling_strategy": "SPREAD",
                "max_restarts": -1,
                "max_concurrency": _CALLS_AT_ONCE,
            }
            actor = ray.remote(ShardActor).options(**options).remote(*arguments)
            self.shards.append(
                RayShard(actor, self.traffic, settings.ray_folder, settings.ray_wait_seconds)
            )
        self.devices = [shard.wait_until_up() for shard in self.shards]

    def follow(self, catalog: Catalog) -> None:
        """Sends the shards new rows in the background, and has them drop deleted ones.

        A job would send what a shard lacks anyway, so this only spares it the wait.
        """
        threading.Thread(target=self._follow, args=(catalog,), daemon=True).start()

    def _follow(self, catalog: Catalog) -> None:
        while True:
            catalog.changed.clear()
            try:
                self._supply(catalog)
            except ShardLost:
                continue
            except Exception:
                _log.exception("could not supply the shards")
            catalog.changed.wait(_RECHECK_SECONDS)  # also to refill a shard that has restarted
            time.sleep(_PAUSE_SECONDS)

    def _supply(self, catalog: Catalog) -> None:
        ranges: dict[Segment, list[range]] = {}
        wanted: set[Segment] = set()
        for pool in catalog.pools():
            with suppress(NotFound, Damaged):
                contents = pool.contents()
                stacks, ranges_of_pool = (
                    list(contents.stacks().values()),
                    spans(len(contents.states), len(self.shards)),
                )
                ranges |= {
                    segment: ranges_of_pool for stack in stacks for segment in stack.segments
                }
                # The samples and the newest model. Older ones are sent if they are asked for.
                wanted |= {
                    segment
                    for segment in (*stacks[0].segments, *stacks[-1].segments)
                    if shard_columns(segment)
                }
        for number, shard in enumerate(self.shards):
            shard.fill(
                shard.hold(
                    {segment: ranges_of_pool[number] for segment, ranges_of_pool in ranges.items()},
                    wanted,
                )
            )
