"""`push`, `writer`, and pushes in parts."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shortlist
from support import data, reference
from support.servers import eventually


@pytest.fixture
def pool(new_pool):
    pool = new_pool()
    pool.add(range(6))
    return pool


def stored(pool, strategy="score"):
    batch = pool.select(10**6, strategy, dry_run=True)
    return dict(zip(batch.ids.tolist(), batch.scores.tolist(), strict=True))


def test_the_newest_model_is_the_default_and_says_when_it_is_old(pool):
    for name in ("a", "b", "a"):
        pool.push([0], name, scores={"s": [1]}, if_exists="replace")
    pool.push([1], "b", scores={"s": [1]}, if_exists="append")
    assert pool.models().select(["name", "samples"]).to_pydict() == {
        "name": ["b", "a"],
        "samples": [2, 1],
    }
    assert pool.select(1, "score", dry_run=True).notes == []
    pool.label([5], [0])
    assert pool.select(1, "score", dry_run=True).notes == [
        "model 'a' is older than the latest labels"
    ]
    pool.delete_model("a")
    assert pool.select(1, "score").model == "b"


def test_an_append_is_aligned_by_class_and_the_newest_row_wins(pool):
    pool.add(range(6), np.eye(6))
    pool.push([0, 1], "m", [[0.9, 0.1], [0.5, 0.5]], classes=["x", "y"])
    pool.push([1], "m", [[0.1, 0.9]], classes=["y", "x"], if_exists="append")
    pool.label([0], ["x"])
    assert stored(pool, "cal") == {1: 0}


def test_logits_become_probabilities(pool):
    pool.push([0, 1], "m", logits=[[1000, 1000 + np.log(3)], [-5, -5]])
    assert stored(pool, "least_confidence") == pytest.approx({0: 0.25, 1: 0.5}, abs=1e-4)


def test_a_writer_equals_one_push_even_if_its_buffer_is_reused(pool):
    p, buffer = data.probabilities(30_000, 40), np.empty((500, 40), np.float32)
    pool.add(range(len(p)))
    with pool.writer("m") as writer:
        for rows in np.random.default_rng(0).permutation(len(p)).reshape(-1, 500):
            buffer[:] = p[rows]
            writer.write(rows, buffer)
        assert len(pool.models()) == 0
    assert stored(pool, "margin") == pytest.approx(dict(enumerate(reference.margin(p))))


def test_an_exception_in_a_writer_publishes_nothing_and_frees_the_disk(pool, folder):
    before = set((folder / "segments").iterdir())

    def crash():
        with pool.writer("m") as writer:
            writer.write([0], embeddings=np.ones((1, 9)))
            writer.write([1] * 60_000, embeddings=np.ones((60_000, 9)))
            raise KeyError

    with pytest.raises(KeyError):
        crash()
    assert len(pool.models()) == 0
    eventually(lambda: set((folder / "segments").iterdir()) <= before)


def push_part(pool, rank, ids, value, world=3, **options):
    return pool.push(ids, "m", scores={"s": [value] * len(ids)}, part=(rank, world), **options)


def test_parts_appear_together_and_repeated_ids_count_once(pool):
    with ThreadPoolExecutor(2) as ranks:
        waiting = [
            ranks.submit(push_part, pool, 2, [], 2),
            ranks.submit(push_part, pool, 1, [5, 0], 1),
        ]
        with pytest.raises(TimeoutError):
            waiting[1].result(timeout=0.3)
        assert len(pool.models()) == 0
        assert [push_part(pool, 0, [0, 2], 0), *(w.result() for w in waiting)] == [3, 3, 3]
    assert stored(pool) == {0: 0, 2: 0, 5: 1}


def test_a_timeout_names_the_missing_ranks_and_withdraws_the_part(pool):
    with pytest.raises(shortlist.Timeout, match=r"ranks \[0, 2\] of 3"):
        push_part(pool, 1, [1], 1, timeout=0.1)
    with pytest.raises(shortlist.Timeout, match=r"ranks \[1, 2\] of 3"):
        push_part(pool, 0, [1], 1, timeout=0.1)


def test_a_dead_ranks_part_never_mixes_with_the_restart(pool, folder):
    before = set((folder / "segments").iterdir())
    code = (
        f"import shortlist; shortlist.open({str(folder)!r}).pool({pool.name!r})"
        ".push([0], 'm', scores={'s': [-1]}, part=(0, 2))"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as crashed:
        eventually(lambda: set((folder / "segments").iterdir()) - before)
        crashed.kill()
    with pytest.raises(shortlist.Timeout, match=r"ranks \[0\] of 2"):
        push_part(pool, 1, [1], 1, world=2, timeout=0.3)
    with ThreadPoolExecutor(2) as ranks:
        list(ranks.map(lambda rank: push_part(pool, rank, [rank], 7, world=2), range(2)))
    assert stored(pool) == {0: 7, 1: 7}


def test_ranks_that_disagree_all_fail(pool):
    def push(rank):
        with pytest.raises(shortlist.InvalidInput, match="must agree"):
            pool.push([rank], "m", [[0.5, 0.5]], classes=["a", "bc"[rank]], part=(rank, 2))

    with ThreadPoolExecutor(2) as ranks:
        list(ranks.map(push, range(2)))
    assert len(pool.models()) == 0
