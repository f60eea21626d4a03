"""What every call that computes has in common: a frozen view, and progress."""

import time
from contextlib import nullcontext

import numpy as np
import pytest

from shortlist.transport import connection
from shortlist.v1 import shortlist_pb2 as pb
from shortlist_index.sharding import ShardLost
from shortlist_server.pools.jobs import runner
from shortlist_server.pools.jobs.engine import Engine
from support import data
from support.servers import channel_to

X, P = data.vectors("normal", 300, 4), data.probabilities(300, 3)
CALLS = {
    "select": lambda pool: pool.select(9, "margin", "proxy", seed=0, dry_run=True).ids.tolist(),
    "auto": lambda pool: pool.select(9, seed=0, dry_run=True).ids.tolist(),
    "search": lambda pool: pool.search(X[:3]),
    "pseudo_labels": lambda pool: pool.pseudo_labels(1.0),
    "forgetting": lambda pool: pool.forgetting("epochs"),
    "duplicates": lambda pool: pool.duplicates(0.99),
    "clusters": lambda pool: pool.clusters(5),
    "curate": lambda pool: pool.curate(20),
    "map": lambda pool: pool.map(),
}
EVERY_CALL = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture
def pool(local_pool):
    local_pool.add(range(300), X)
    local_pool.label(range(30), np.arange(30) % 3)
    local_pool.push(range(300), "epochs", np.stack([P, P[::-1], P], 1), members=3)
    return local_pool


@pytest.fixture
def before_jobs(monkeypatch):
    """Has a function run on each job's thread, after its view was taken."""

    def install(function):
        compute = Engine.compute

        def preceded(self, *arguments):
            function(made := compute(self, *arguments))
            return made

        monkeypatch.setattr(Engine, "compute", preceded)

    return install


@pytest.fixture
def slow_jobs(before_jobs, monkeypatch):
    monkeypatch.setattr(runner, "_PROGRESS_SECONDS", 0.01)
    before_jobs(lambda compute: (compute.progress(0.5), time.sleep(0.2)))


@EVERY_CALL
def test_writes_during_a_job_do_not_show_in_it(pool, before_jobs, call):
    expected = call(pool)

    def write(_):
        pool.label(range(10), np.arange(1, 11) % 3, overwrite=True)
        pool.unlabel(range(10, 15))
        pool.delete(range(15, 20))
        pool.add(range(100, 400), X[::-1])
        pool.push(range(20, 320), "epochs", np.stack([P] * 3, 1), members=3, if_exists="replace")

    before_jobs(write)
    assert call(pool) == expected


@EVERY_CALL
def test_a_job_that_loses_a_shard_starts_again(pool, before_jobs, call):
    expected, losses = call(pool), [ShardLost(), ShardLost()]

    def lose(_):
        if losses:
            raise losses.pop()

    before_jobs(lose)
    assert (call(pool), losses) == (expected, [])


@EVERY_CALL
def test_a_slow_job_shows_its_progress(pool, slow_jobs, monkeypatch, call):
    steps = []
    monkeypatch.setattr(connection, "progress", lambda *_: nullcontext(steps.append))
    call(pool)
    assert 50 <= sum(steps) <= 100


@pytest.mark.parametrize("asks", [False, True])
def test_a_selection_sends_progress_only_to_a_client_that_asks(pool, slow_jobs, asks):
    request = pb.SelectRequest(pool=pool.name, size=1, strategy="margin", name="b")
    with channel_to(pool._connection._endpoint.address()) as channel:
        pages = channel.unary_stream("/shortlist.v1.Shortlist/Select")(
            request.SerializeToString(), 60, [("shortlist-progress", "1")] * asks
        )
        first, *_ = map(pb.BatchPage.FromString, pages)
    assert (first.HasField("progress"), first.HasField("batch")) == (asks, not asks)
