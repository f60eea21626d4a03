"""Inputs that break other selection tools."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import shortlist
from support import data
from support.servers import Served, eventually, server_process


def test_badge_on_two_stacks_of_equal_rows(pool):
    data.fill(pool, [[2, 1]] * 4 + [[5, 4]] * 4, np.tile([0.6, 0.4], (8, 1)))
    for seed in range(30):
        assert len(set(pool.select(6, "badge", seed=seed, dry_run=True).ids)) == 6


def test_entropy_with_zero_probabilities(pool):
    pool.add(["A", "B", "C"])
    pool.push(["A", "B", "C"], "m", [[0.5, 0.5, 0], [1, 0, 0], [0.8, 0.1, 0.1]])
    batch = pool.select(3, "entropy")
    assert batch.ids.tolist() == ["A", "C", "B"]
    assert batch.scores == pytest.approx([0.6931, 0.6390, 0], abs=1e-4)


def test_cal_with_a_zero_probability_and_one_label(pool):
    pool.add(["labeled", "u", "v"], [[0], [1], [2]])
    pool.label(["labeled"], [0])
    pool.push(["labeled", "u", "v"], "m", [[0.5, 0.5], [1, 0], [0.5, 0.5]])
    batch = pool.select(2, "cal")
    assert batch.ids.tolist() == ["u", "v"]
    assert 0 < batch.scores[0] < np.inf
    assert batch.scores[1] == 0


def test_badge_never_builds_its_gradients(tmp_path):
    with (
        Served(tmp_path / "data", "--device", "cpu") as served,
        shortlist.connect(served.address) as service,
    ):
        pool = service.create_pool("p")
        data.fill(pool, data.vectors("normal", 2000, 512), data.probabilities(2000, 1000))
        assert len(pool.select(500, "badge")) == 500
        with open(f"/proc/{served.process.pid}/status") as status:
            peak_kb = int(status.read().partition("VmHWM:")[2].split()[0])
    assert peak_kb < 1.2e6


def test_k_center_on_a_line(pool):
    pool.add(["a", "b", "c", "d"], [[0], [10], [1], [6]])
    pool.label(["a"], [0])
    batch = pool.select(3, "k_center")
    assert (batch.ids.tolist(), batch.scores.tolist()) == (["b", "d", "c"], [10, 4, 1])


def test_every_row_labeled(new_pool):
    pool = data.fill(new_pool(budget=9), data.vectors("normal", 4, 2), labeled=range(4))
    batch = pool.select(1)
    assert (len(batch), pool.status().budget_left) == (0, 9)
    assert "0 samples were available" in batch.shortfall


def test_fewer_available_than_asked_for(new_pool):
    pool = data.fill(new_pool(budget=9), data.vectors("normal", 503, 2), labeled=range(500))
    batch = pool.select(5)
    assert (sorted(batch.ids), pool.status().budget_left) == ([500, 501, 502], 6)
    assert "3 of 5" in batch.shortfall


def test_ids_are_never_positions(pool):
    pool.add([10, 20, 40, 30])
    pool.label([10, 20], [0, 1])
    pool.push([40, 30], "m", [[0.5, 0.5], [0.9, 0.1]])
    assert pool.select(1, "entropy").ids.tolist() == [40]
    pool.label([40], [0])
    assert pool.select(1, "entropy").ids.tolist() == [30]


@pytest.mark.parametrize("size", [0, -1])
def test_a_size_below_one(pool, size):
    with pytest.raises(shortlist.InvalidInput, match=f"size is {size}; expected 1 to"):
        pool.select(size)


def test_two_clients_at_the_same_moment(new_pool, folder):
    pool, start = data.fill(new_pool(budget=10), data.vectors("normal", 4, 2)), Barrier(2)

    def ask(_):
        with shortlist.open(folder) as own:
            start.wait()
            return own.pool(pool.name).select(2, seed=0).ids

    with ThreadPoolExecutor(2) as clients:
        assert sorted(np.concatenate(list(clients.map(ask, range(2))))) == [0, 1, 2, 3]
    assert pool.status().budget_left == 6


def test_entropy_with_embeddings_only(pool):
    data.fill(pool, data.vectors("normal", 4, 2))
    with pytest.raises(shortlist.MissingInput, match=r'entropy needs probabilities.*model="proxy"'):
        pool.select(1, "entropy")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, 1e300])
@pytest.mark.parametrize(
    "array", ["add", "embeddings", "gradient_embeddings", "probabilities", "logits", "scores"]
)
def test_rows_that_are_not_finite(pool, value, array):
    ids, rows = ["a", "b", "c"], np.array([[0.5, 0.5], [0.5, value], [value, 0.5]])
    pool.add(ids, np.ones((3, 2)))
    before = data.everything(pool)
    arguments = {array: {"s": rows.sum(1)} if array == "scores" else rows}
    with pytest.raises(shortlist.InvalidInput, match=r"2 of 3 .*first: id 'b'"):
        pool.add(ids, rows) if array == "add" else pool.push(ids, "m", **arguments)
    assert data.everything(pool) == before


def test_an_add_just_over_four_mebibytes(pool):
    x = data.vectors("normal", 2100, 512)
    assert data.fill(pool, x).status().samples == 2100
    assert pool.search(x[[0, 2099]], k=1).select(["id", "distance"]).to_pydict() == {
        "id": [0, 2099],
        "distance": [0, 0],
    }


def test_a_deadline_stops_the_work_and_charges_nothing(new_pool, folder):
    pool = data.fill(new_pool(budget=10**6), data.vectors("normal", 300_000, 64))
    with pytest.raises(shortlist.Timeout):
        pool.select(200_000, "k_center", timeout=0.5)
    server = server_process(folder)

    def idle():
        before = sum(server.cpu_times()[:2])
        time.sleep(0.3)
        return sum(server.cpu_times()[:2]) - before < 0.05

    eventually(idle, seconds=5)
    assert (pool.status().budget_left, len(pool.batches())) == (10**6, 0)
    assert len(pool.select(1, "random")) == 1
