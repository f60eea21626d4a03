"""Many clients at once, while replies are lost or the server is killed."""

import time

import numpy as np
import psutil
import pytest

from support.crew import Crew
from support.servers import eventually, replies_dropped_once


@pytest.mark.parametrize("kills", [3, pytest.param(200, marks=pytest.mark.soak)])
def test_nothing_acknowledged_is_lost_to_a_kill(served, kills):
    rng = np.random.default_rng(kills)
    with Crew([served.address] * 6, labels_a_second=500) as crew:
        for _ in range(kills):
            calls = len(crew.seconds)
            eventually(lambda calls=calls: len(crew.seconds) > calls + 12)
            time.sleep(rng.uniform(0, 0.3))
            served.restart()
    print(f"\n{kills} kills in {len(crew.seconds):,} calls; all {len(crew.labels):,} labels kept")


@pytest.mark.parametrize("seconds", [3, pytest.param(300, marks=pytest.mark.soak)])
def test_32_clients_never_share_a_sample_or_overspend(served, seconds):
    server, used = psutil.Process(served.process.pid), []
    with (
        replies_dropped_once(served.address) as lossy,
        Crew([served.address] * 24 + [lossy] * 8, labels_a_second=100) as crew,
    ):
        for _ in range(seconds):
            time.sleep(1)
            memory = server.memory_info()
            used.append(
                [(memory.rss - memory.shared) / 1e6, server.num_threads(), server.num_fds()]
            )
        calls = np.array(crew.seconds)

    if seconds > 60:
        early, late = (np.median(part, 0) for part in (used[60:120], used[-60:]))
        short = np.mean([len(ids) < 5 for ids in crew.batches.values()])
        print(
            f"\n{len(calls) / seconds:.0f} calls a second; median {np.median(calls) * 1e3:.0f} ms, "
            f"p99 {np.quantile(calls, 0.99) * 1e3:.0f} ms; {short:.0%} of {len(crew.batches):,} "
            f"batches cut short. MB, threads and files: {early} in minute 2, {late} in minute 5"
        )
        assert (late <= 1.15 * early).all()
