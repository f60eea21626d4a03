"""Large calls stay within the memory limit or are refused, and the memory comes back."""

import threading
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

import shortlist
from support import data
from support.servers import CUDA_BUILD, Served, eventually

LIMIT = 700e6 + 250e6 * CUDA_BUILD


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("small") / "data", "--memory", int(LIMIT)) as server:
        yield server


@contextmanager
def watched(server):
    def used():
        memory = process.memory_info()
        return memory.rss - memory.shared

    def watch():
        while not done.wait(0.005):
            peaks.append(used())

    process, peaks, done = psutil.Process(server.process.pid), [], threading.Event()
    watcher, at_rest = threading.Thread(target=watch), used()
    watcher.start()
    with shortlist.connect(server.address) as service:
        try:
            yield service.create_pool("p")
        finally:
            done.set()
            watcher.join()
            service.delete_pool("p")
    assert max(peaks) < LIMIT
    eventually(lambda: used() < at_rest + 150e6, 5)


def test_labels_that_are_no_classes(small):
    with watched(small) as pool:
        pool.add(range(20_000), data.vectors("normal", 20_000, 32))
        pool.label(range(9000), [f"transcript {n}" for n in range(9000)])
        batch = pool.select(10)
        assert (len(batch), batch.model) == (10, None)
        assert "hardly any two labels are the same" in batch.notes[0]


def test_a_proxy_of_many_classes_fits_or_is_refused(small):
    with watched(small) as pool:
        pool.add(range(12_000), np.ones((12_000, 1024), "f2"))
        pool.label(range(9000), range(9000))
        with pytest.raises(shortlist.LimitExceeded):
            pool.select(10, "margin", "proxy")


def test_the_most_results_that_a_search_may_have(small):
    with watched(small) as pool:
        x = data.vectors("normal", 10_000, 8)
        pool.add(range(1000), x[:1000])
        table = pool.search(x, k=1000)
        assert (table["query"].to_numpy() == np.arange(10**7) // 1000).all()
        assert (table["id"].to_numpy()[: 10**6 : 1000] == np.arange(1000)).all()


def test_long_labels_and_long_metadata(small):
    with watched(small) as pool:
        for ids in np.arange(150_000).reshape(3, -1):
            pool.add(ids)
            pool.label(ids, ["x" * 1000] * len(ids))
        assert len(pool.labels()) == len(pool.samples()) == 150_000
        pool.add_batches(([n], None, {"text": ["y" * 10**6]}) for n in range(-300, 0))
        assert len(pool.samples("available")) == 300
        assert len(pool.samples(where=[("text", ">", "x")], among=range(-300, 5))) == 300
