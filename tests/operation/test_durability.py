"""Restarts, retries and the files on disk."""

import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shortlist
from support import data
from support.data import column
from support.servers import SHORTLIST, eventually, replies_dropped_once


def test_everything_acknowledged_survives_a_kill(served):
    with shortlist.connect(served.address) as service:
        pool, ids = service.create_pool("p", budget=50), [f"s{n}" for n in range(300)]
        pool.add(ids, data.vectors("normal", 300, 4), {"n": range(300)})
        pool.push(ids[::-1], "m", data.probabilities(300, 3), classes=["z", "a", "m"])
        batch = pool.select(10, "badge", name="one")
        pool.label(batch.ids[:5], list("abcde"))
        pool.release(batch.ids[5:7])
        pool.exclude(ids[:3])
        pool.delete(ids[3:5])
        before, upcoming = data.everything(pool), pool.select(9, "cal", dry_run=True)
        served.restart()
        assert data.everything(pool) == before
        assert pool.batch("one").ids.tolist() == batch.ids.tolist()
        assert pool.select(9, "cal").table == upcoming.table


def test_a_kill_in_mid_upload_leaves_nothing_and_the_add_carries_on(served):
    segments = served.folder / "segments"
    with shortlist.connect(served.address) as service, ThreadPoolExecutor(1) as job:
        pool = service.create_pool("p")
        adding = job.submit(pool.add, range(400_000), np.ones((400_000, 256), np.float32))
        (partial,) = eventually(lambda: list(segments.iterdir()))
        served.restart()
        assert adding.result() == pool.status().samples == 400_000
        assert not partial.exists()


def test_every_write_whose_reply_is_lost_happens_once(served):
    with replies_dropped_once(served.address) as address, shortlist.connect(address) as service:
        pool = service.create_pool("p", budget=10)
        assert pool.add(range(3000), data.vectors("normal", 3000, 512)) == 3000
        assert pool.push(range(3000), "m", data.probabilities(3000, 400)) == 3000
        assert pool.push([0], "part", [[1.0]], part=(0, 1)) == 1
        pool.delete_model("part")
        batch = pool.select(4, "margin")
        assert pool.label(batch.ids[:2], [0, 1]) == 2
        assert (pool.release(batch.ids[2:3]), pool.delete(batch.ids[:1])) == (1, 1)
        status = pool.status()
        assert (status.samples, status.pending, status.labeled, status.budget_left) == (
            2999,
            1,
            1,
            7,
        )
        service.delete_pool("p")
        assert service.pools() == []


def test_small_writes_are_merged_and_stale_rows_free_the_disk(served):
    rng, segments = np.random.default_rng(0), served.folder / "segments"
    vectors, numbers = {}, {}
    with shortlist.connect(served.address) as service:
        pool = service.create_pool("p")
        for step in range(300):
            ids = rng.choice(2000, 20, replace=False).tolist()
            if step % 3:
                pool.add(ids, np.full((20, 64), step, np.float16 if step % 2 else np.float32))
                vectors |= dict.fromkeys(ids, step)
            else:
                pool.add(ids, metadata={"n": [step] * 20})
                numbers |= dict.fromkeys(ids, step)
        eventually(lambda: len(list(segments.iterdir())) < 30)
        for restart in (False, True):
            if restart:
                served.restart()
            listed = pool.samples().to_pylist()
            assert {row["id"]: row["n"] for row in listed if row["n"] is not None} == numbers
            for ids in np.array_split(list(vectors), 4):
                near = pool.search(np.zeros(64), k=1000, among=ids)
                assert column(near, "distance") == [8 * vectors[n] for n in column(near, "id")]
        pool.delete(column(pool.samples(), "id"))
        eventually(lambda: not list(segments.iterdir()))


@pytest.mark.parametrize(
    ("damage", "message"), [("newer", "Upgrade shortlist"), ("no ledger", "is gone. Restore it")]
)
def test_a_folder_that_cannot_be_read_is_refused_and_left_alone(tmp_path, damage, message):
    with shortlist.open(tmp_path) as service:
        service.create_pool("p").add([1])
    if damage == "newer":
        sqlite3.connect(tmp_path / "ledger.sqlite").execute("PRAGMA user_version = 99")
    else:
        (tmp_path / "ledger.sqlite").unlink()
    with pytest.raises(shortlist.Unavailable, match=message):
        shortlist.open(tmp_path)
    assert len(list((tmp_path / "segments").iterdir())) == 1


def test_a_second_server_gets_neither_the_folder_nor_the_port(served, tmp_path):
    for flags, message in (
        (["--data", served.folder, "--port", "0"], "another server is using"),
        (["--data", tmp_path / "other", "--port", str(served.port)], "change --port"),
    ):
        done = subprocess.run(
            [*SHORTLIST, "serve", *flags], capture_output=True, text=True, timeout=60
        )
        assert done.returncode
        assert message in done.stderr
    with shortlist.open(served.folder) as attached:
        attached.create_pool("p")
    with shortlist.connect(served.address) as service:
        assert [pool.name for pool in service.pools()] == ["p"]
    served.process.terminate()
    assert served.process.wait(30) == 0
