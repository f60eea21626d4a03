"""Waits for a cluster's workers. KubeRay starts the server with the head, before any has joined."""

import time
from collections.abc import Callable

from shortlist_server.config import Settings

Resources = dict[str, float]

_POLL_SECONDS = 0.2


def wait_for_nodes(settings: Settings, alive: Callable[[], list[Resources]]) -> list[Resources]:
    """Each node's resources, once the shards have room or `--ray-wait-seconds` have passed."""
    give_up = time.monotonic() + settings.ray_wait_seconds
    while not _have_room(settings, nodes := alive()) and time.monotonic() < give_up:
        time.sleep(_POLL_SECONDS)
    return nodes


def _have_room(settings: Settings, nodes: list[Resources]) -> bool:
    cores = [node["CPU"] for node in nodes if node.get("CPU")]
    shards = settings.ray_shards or max(1, len(cores))
    places = sum(node // settings.ray_cpus for node in cores) if settings.ray_cpus else shards
    gpus = sum(node.get("GPU", 0) for node in nodes) if settings.device == "cuda" else shards
    return bool(cores) and min(places, gpus) >= shards
