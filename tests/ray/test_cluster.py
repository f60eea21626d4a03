"""What is particular to shards on Ray. `make test-ray` also runs other suites there."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import psutil
import pytest

import shortlist
from shortlist_index.sharding.control import ShardLost
from shortlist_server.strategies import STRATEGIES
from support import data
from support.ray_cluster import served_on
from support.servers import SHORTLIST, eventually

pytestmark = pytest.mark.ray

ROWS = 70_000
X, P = data.vectors("normal", ROWS, 24), data.probabilities(ROWS, 2, 3)
SCORES = {"s": np.random.default_rng(0).random(ROWS)}


def stocked(pool):
    data.fill(pool, X, labeled=range(0, ROWS, 50))
    pool.push(range(ROWS), "m", P, members=2, scores=SCORES)
    return pool


def actors():
    return [p for p in psutil.Process().children(True) if p.name().startswith("ray::ShardAct")]


def pieces_held():
    return sum(".arrow" in own.path for actor in actors() for own in actor.memory_maps())


def sent(server, purpose):
    return server.metrics().get(("shortlist_shard_bytes_total", purpose), 0)


def test_every_strategy_picks_what_one_machine_does_from_far_fewer_bytes(on_ray, pool, local_pool):
    spread, single = stocked(pool), stocked(local_pool)
    assert not list(on_ray.folder.iterdir())
    for strategy in STRATEGIES.keys() - {"seals"}:  # its index is approximate on one machine
        before = sent(on_ray, "jobs")
        ours, theirs = (own.select(20, strategy, seed=1, dry_run=True) for own in (spread, single))
        assert ours.ids.tolist() == theirs.ids.tolist(), strategy
        if strategy in ("margin", "bald", "mal", "badge", "cal"):
            assert 0 < sent(on_ray, "jobs") - before < X.nbytes / 5, strategy
    assert spread.search(X[:50], exact=True) == single.search(X[:50], exact=True)
    assert spread.duplicates(0.8, among=range(9000)) == single.duplicates(0.8, among=range(9000))
    assert spread.clusters(5, among=range(9000)) == single.clusters(5, among=range(9000))


def test_each_shard_builds_an_index_of_its_own(pool):
    x = data.vectors("normal", 200_000, 8)
    rough, exact = (data.fill(pool, x).search(x[:100] + 0.1, exact=own) for own in (False, True))
    assert rough.schema.metadata[b"index"] == b"ivf"
    assert np.isin(rough["id"], exact["id"]).mean() >= 0.95


def test_rows_reach_the_shards_as_they_are_added_and_leave_with_their_pool(on_ray, service):
    eventually(lambda: not pieces_held())
    pool, before = service.create_pool("growing"), sent(on_ray, "segments")
    pool.add(range(ROWS - 10), X[:-10], {"text": ["never sent"] * (ROWS - 10)})
    eventually(lambda: pieces_held() == 3)
    pool.add(range(ROWS - 10, ROWS), X[-10:])
    eventually(lambda: pieces_held() == 4)
    assert pool.search(X[-1:], k=1, exact=True)["id"].to_pylist() == [ROWS - 1]
    assert sent(on_ray, "segments") - before == X.nbytes + 4 * ROWS  # with each row's length
    service.delete_pool("growing")
    eventually(lambda: not pieces_held())


@pytest.mark.parametrize("lost", ["a worker", "a whole node"])
def test_a_selection_outlives_a_loss_in_its_middle(cluster, on_ray, new_pool, lost):
    def calls():
        return on_ray.metrics()["shortlist_shard_calls_total",]

    pool = stocked(new_pool(budget=50_000))
    expected = pool.select(15_000, "badge", seed=0, dry_run=True)
    before, earlier = calls(), len(on_ray.logged())
    with ThreadPoolExecutor(1) as job:
        selecting = job.submit(pool.select, 15_000, "badge", seed=0)
        eventually(lambda: calls() > before + 12)
        assert not selecting.done()
        if lost == "a worker":
            actors()[0].kill()
        else:
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            cluster.add_node(num_cpus=1)
        assert selecting.result().table == expected.table
    assert pool.status().budget_left == 35_000
    assert "shard was lost" in str(on_ray.logged()[earlier:])


def test_a_cancelled_selection_stops_on_the_shards(pool):
    with pytest.raises(shortlist.Timeout):
        stocked(pool).select(60_000, "cal", neighbours=256, timeout=0.5)
    eventually(lambda: max(actor.cpu_percent(0.2) for actor in actors()) < 30, 2)
    assert pool.status().pending == 0


def test_a_shared_folder_and_a_shard_that_cannot_come_back(cluster, tmp_path):
    node, folder = cluster.add_node(num_cpus=2), tmp_path / "data"  # the only room for this shard
    flags = ("--ray-folder", folder, "--ray-shards", 1, "--ray-cpus", 2, "--ray-wait-seconds", 8)
    with (
        served_on(cluster, folder, *flags, hidden=False) as server,
        shortlist.connect(server.address) as service,
    ):
        pool = stocked(service.create_pool("p", budget=20))
        pool.label(pool.select(5, "cal").ids, [1] * 5)
        assert sent(server, "segments") == 0

        cluster.remove_node(node)
        with pytest.raises(shortlist.ServerError, match="did not start on Ray"):
            pool.select(5, "k_center")
        assert (pool.status().budget_left, len(pool.batches())) == (15, 1)
        assert pool.label([1], [2]) == 1


def test_a_server_without_the_clusters_token_is_refused(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    command = [*SHORTLIST, "serve", "--data", tmp_path, "--port", "0", "--ray", cluster.address]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "cannot join the Ray cluster" in done.stderr


def test_a_shard_that_ray_kills_for_memory_counts_as_lost(monkeypatch):
    import ray
    from shortlist_server.cluster.remote import RayShard, Traffic

    answers = [ray.exceptions.OutOfMemoryError("killed")] * 2 + ["cpu"]
    monkeypatch.setattr(ray, "get", mock.Mock(side_effect=answers))
    with pytest.raises(ShardLost):
        RayShard(mock.Mock(), Traffic(), None, 10).fill({})
    assert ray.get.call_count == 3
