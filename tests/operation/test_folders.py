"""A server touches only its own files, and a folder's cost follows its live data."""

import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import cached_property

import numpy as np
import pyarrow as pa
import pytest

import shortlist
from shortlist_server.pools.state.catalog import Catalog
from shortlist_server.store.segments import Segment, SegmentWriter
from support import data
from support.data import column
from support.servers import eventually, service_in_process

X = data.vectors("normal", 300, 4)


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mode) for path in found}


def in_ledger(folder, sql):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as ledger:
        return ledger.execute(sql).fetchall()


def test_a_server_whose_folder_was_replaced_stores_nothing_and_leaves_it_alone(tmp_path):
    folder, backup = tmp_path / "data", tmp_path / "backup"
    with shortlist.open(folder) as old:
        pool = data.fill(old.create_pool("p"), X, data.probabilities(300, 2), labeled=[0])
        old.backup(backup)
        shutil.rmtree(folder)
        shutil.copytree(backup, folder)
        with shortlist.open(folder) as new:
            new.pool("p").label([1], [1])
            before = files(folder)
            for write in (
                lambda: pool.label([2], [1]),
                lambda: pool.add(range(300), X),
                lambda: pool.select(1),
                lambda: pool.delete_model("m"),
                lambda: old.delete_pool("p"),
            ):
                with pytest.raises(shortlist.ServerError, match="deleted, moved or replaced"):
                    write()
            assert column(pool.labels(), "id") == [0]
            old.close()
            assert files(folder) == before
            assert not len(new.check())


def test_a_file_that_was_due_for_deletion_stays_once_the_folder_is_anothers(tmp_path):
    (folder := tmp_path / "data").mkdir()
    with service_in_process(folder) as service:
        data.fill(service.create_pool("p"), X)
    backup, catalog = shutil.copytree(folder, tmp_path / "backup"), Catalog(folder)
    running_call = catalog.get("p").contents()
    catalog.delete("p", "")
    shutil.rmtree(folder)
    before = files(shutil.copytree(backup, folder))
    del running_call
    catalog.close(10)
    assert files(folder) == before


@pytest.mark.parametrize("name", ["address", "lock", "server.log", "segments/a.csv", "segments"])
def test_a_name_that_the_user_has_taken_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = files(tmp_path)
    with pytest.raises(shortlist.InvalidInput, match="is not shortlist's"):
        shortlist.open(tmp_path)
    assert files(tmp_path) == before


def test_another_programs_database_is_left_alone(tmp_path):
    in_ledger(tmp_path, "CREATE TABLE accounts (name)")
    before = files(tmp_path)
    with pytest.raises(shortlist.Unavailable, match="another program's"):
        shortlist.open(tmp_path)
    assert files(tmp_path).items() >= before.items()


def test_the_users_other_files_keep_their_contents_and_modes(tmp_path):
    for name in ("addresses.csv", "address.new", "segments_v2.parquet", "locks", "server.log.1"):
        (tmp_path / name).write_text("mine")
        (tmp_path / name).chmod(0o644)
    tmp_path.chmod(0o755)
    before = files(tmp_path)
    shortlist.open(tmp_path).close()
    assert files(tmp_path).items() >= before.items()
    assert tmp_path.stat().st_mode & 0o777 == 0o755


def test_small_writes_with_optional_keys_are_merged(tmp_path):
    rng = np.random.default_rng(0)
    records = [{f"f{j}": id for j in range(10) if rng.random() < 0.5} for id in range(100)]
    with service_in_process(tmp_path) as service:
        pool = service.create_pool("p")
        pool.add(range(100), metadata={"f0": [-1] * 100})
        for id, record in enumerate(records):
            pool.add([id], X[id : id + 1], [record])
        eventually(lambda: len(os.listdir(tmp_path / "segments")) <= 9)
        for row, record in zip(pool.samples().to_pylist(), records, strict=True):
            stored = {name: row[name] for name in row if name[0] == "f" and row[name] is not None}
            assert stored == {"f0": -1} | record


def test_deleted_samples_leave_the_ledger_and_at_a_restart_give_up_their_ordinals(tmp_path):
    def readings(pool):
        picks = [
            pool.select(9, strategy, seed=0, dry_run=True, **options).table
            for strategy, options in (("margin", {}), ("entropy", {"temperature": 1}), ("cal", {}))
        ]
        named = [pool.batch(name).table for name in column(pool.batches(), "name")]
        repeated = pool.select(4, "random", name="0")
        return data.everything(pool), picks, named, repeated.table, repeated.shortfall

    with service_in_process(tmp_path) as service:
        pool = service.create_pool("p", budget=100)
        for cycle in range(10):
            ids = np.arange(300) + 1000 * cycle
            pool.add(ids, X, {"n": ids})
            kept = pool.select(4, "random", name=str(cycle)).ids[:2]
            pool.label(kept[:1], [cycle % 2])
            pool.delete(np.setdiff1d(ids, kept))
        pool.add(range(-99, 0), X[:99])
        ids = pool.samples()["id"]
        pool.push(ids, "m", np.tile(data.probabilities(1, 2), (len(ids), 1)))
        pool.delete([-1])
        eventually(lambda: in_ledger(tmp_path, "SELECT count(*) FROM marks")[0][0] <= 45)
        before = readings(pool)
        assert not len(service.check())
    for _ in range(2):
        with service_in_process(tmp_path) as service:
            assert not len(service.check())
            found = readings(service.pool("p"))
        assert found == before
        assert in_ledger(tmp_path, "SELECT ordinals FROM pools")[0][0] < 150
    with service_in_process(tmp_path) as service:
        pool = service.pool("p")
        assert (pool.add([-1, 5000]), pool.release(batch="9"), pool.label([-1], [1])) == (2, 1, 1)
        assert not len(service.check())


def test_a_backup_needs_no_serialize(tmp_path, monkeypatch):
    """That call fails past 2 GiB, and some builds of Python lack it."""

    class Plain(sqlite3.Connection):
        serialize = None

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Plain))
    with service_in_process(tmp_path) as service:
        data.fill(service.create_pool("p"), X, labeled=[7])
        service.backup(tmp_path / "copy")
    with service_in_process(tmp_path / "copy") as restored:
        assert column(restored.pool("p").labels(), "id") == [7]


def test_threads_that_first_read_a_segment_together_share_one_map(tmp_path, monkeypatch):
    for member in vars(Segment).values():
        if isinstance(member, cached_property):  # as on Python 3.12, where it has no lock
            monkeypatch.setattr(member, "lock", nullcontext(), raising=False)
    written = SegmentWriter(tmp_path, lambda _: None).write([{"x": X}], np.arange(300))
    segment, maps, real = Segment(written.path, written.runs, written.checksum), [], pa.memory_map

    def slowly(path):
        maps.append(threading.Event().wait(0.05))
        return real(path)

    monkeypatch.setattr(pa, "memory_map", slowly)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda _: segment.matrix_rows("x", np.arange(300)), range(4)))
    assert (len(maps), all((own == X).all() for own in found)) == (1, True)
