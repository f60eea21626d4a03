"""The parts that need no cluster."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shortlist
from shortlist_server.cluster.nodes import wait_for_nodes
from shortlist_server.cluster.packing import PackedOrdinals
from shortlist_server.config.settings import parse_settings
from support.ray_cluster import require_isolation


@given(st.integers(0, 10**9), st.sampled_from([0, 0.001, 0.3, 0.999, 1]), st.integers(0, 99))
def test_rows_come_back_from_their_shortest_form(start, share, seed):
    rows = start + np.flatnonzero(np.random.default_rng(seed).random(5000) < share)
    packed = PackedOrdinals.of(rows)
    assert packed.ordinals().tolist() == rows.tolist()
    assert packed.data.nbytes <= min(8 * len(rows), 8 * (5000 - len(rows)), 625)


def test_ray_is_never_started_where_there_is_a_network():
    require_isolation([(1, "lo")])
    with pytest.raises(RuntimeError, match="only under"):
        require_isolation([(1, "lo"), (2, "eth0")])


def test_the_server_never_starts_a_cluster_of_its_own():
    with pytest.raises(shortlist.InvalidInput, match="existing cluster"):
        parse_settings(["--ray", "local"], {})


@pytest.mark.parametrize(
    ("flags", "workers"),
    [
        ("--ray-shards 3 --ray-cpus 4", 3),
        ("--ray-shards 4 --ray-cpus 2", 2),
        ("--ray-shards 2 --device cuda", 2),
        ("", 1),
    ],
)
def test_the_server_waits_for_the_workers_that_its_shards_need(flags, workers):
    joined = ([{}, *[{"CPU": 4, "GPU": 1}] * count] for count in range(9))
    nodes = wait_for_nodes(parse_settings(flags.split(), {}), lambda: next(joined))
    assert len(nodes) == 1 + workers
