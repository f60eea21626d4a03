"""Backups, checks, damaged files and older formats."""

import json
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import shortlist
from support import data
from support.data import column
from support.servers import SHORTLIST, eventually, replies_dropped_once, service_in_process

FIXTURES = Path(__file__).parents[1] / "fixtures"


def in_ledger(folder, sql):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as ledger, ledger:
        return ledger.execute(sql).fetchall()


def stock(folder, ids):
    """Returns the files of the first pool's samples and of its model."""
    with service_in_process(folder) as service:
        for name in ("hurt", "other"):
            pool = service.create_pool(name, budget=20)
            pool.add(ids, data.vectors("normal", len(ids), 16), {"n": range(len(ids))})
            pool.push(ids, "m", data.probabilities(len(ids), 3))
            pool.label(ids[:2], ["a", "b"])
            pool.label(pool.select(5, "margin", name="first").ids[:2], ["c", "d"])
    files = in_ledger(folder, "SELECT file FROM segments WHERE pool = 1 ORDER BY model")
    return [folder / "segments" / file for (file,) in files]


def flip(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        byte = file.read(1)[0]
        file.seek(-1, 1)
        file.write(bytes([byte ^ 1]))


def test_a_backup_under_load_restores_one_consistent_moment(served, tmp_path):
    def work():
        while not done.is_set():
            rounds.append(step := len(rounds))
            pool.add(range(step * 10, step * 10 + 10), data.vectors("normal", 10, 300, step))
            pool.push(range(10), "m", data.probabilities(10, 3, seed=step), if_exists="replace")
            pool.label(pool.select(2, "random", name=str(step)).ids, [step, step])

    done, rounds = threading.Event(), []
    with shortlist.connect(served.address) as service, ThreadPoolExecutor(1) as job:
        pool, acknowledged = service.create_pool("p", budget=10**6), []
        working = job.submit(work)
        for number in range(6):
            eventually(lambda number=number: len(rounds) > 5 * number + 1)
            acknowledged.append(pool.labels().to_pylist())
            service.backup(tmp_path / f"backup-{number}")
        done.set()
        working.result()
    for number, labels in enumerate(acknowledged):
        with service_in_process(tmp_path / f"backup-{number}") as restored:
            assert not len(restored.check())
            pool = restored.pool("p")
            assert all(label in pool.labels().to_pylist() for label in labels)
            status = pool.status()
            assert 10**6 - status.budget_left == status.pending + status.labeled
            assert len(pool.select(3, "k_center")) == 3


def test_backup_and_check_from_the_command_line(served, tmp_path):
    def run(*words):
        return subprocess.run([*SHORTLIST, *words], capture_output=True, text=True)

    backup = tmp_path / "nested/backup"
    with shortlist.connect(served.address) as service:
        x, p = data.vectors("normal", 3000, 256), data.probabilities(3000, 3)
        pool = data.fill(service.create_pool("p"), x, p, range(9))
        before, upcoming = data.everything(pool), pool.select(5, "cal", dry_run=True).table
        with replies_dropped_once(served.address) as lossy:
            assert "Wrote" in run("backup", backup, "--server", lossy).stdout
        assert "is not empty" in run("backup", backup, "--server", served.address).stderr
        assert "2 segments are sound" in run("check", "--server", served.address).stdout

        # Damage that comes while the server runs.
        flip(largest := max(served.folder.glob("segments/*"), key=lambda own: own.stat().st_size))
        checked = run("check", "--server", served.address, "--json")
        assert checked.returncode == 1
        assert [row["file"] for row in json.loads(checked.stdout)] == [f"segments/{largest.name}"]
        with pytest.raises(shortlist.Damaged, match=largest.name):
            pool.select(5, "k_center")
        with pytest.raises(shortlist.Damaged, match="holds every label"):
            service.backup(tmp_path / "second")
        assert (tmp_path / "second/ledger.sqlite").exists()

        shutil.copy(backup / "segments" / largest.name, largest)
        served.restart()
        assert data.everything(pool) == before
    with service_in_process(backup) as restored:
        assert data.everything(restored.pool("p")) == before
        assert restored.pool("p").select(5, "cal", dry_run=True).table == upcoming


@pytest.mark.parametrize("ids", [list(range(100, 200)), [f"s{n}" for n in range(100)]], ids=type)
@pytest.mark.parametrize("harm", [flip, Path.unlink, lambda path: path.write_bytes(b"")])
def test_damaged_samples_are_named_and_spare_the_labels_and_other_pools(tmp_path, ids, harm):
    samples, _ = stock(tmp_path, ids)
    harm(samples)
    with service_in_process(tmp_path) as service:
        pool, other = service.pools()
        for call in (
            lambda: pool.select(3, "k_center"),
            lambda: pool.search(ids=ids[:1]),
            lambda: pool.add(ids[:1], metadata={"n": [5]}),
            pool.samples,
        ):
            with pytest.raises(shortlist.Damaged, match=samples.name):
                call()
        assert pool.labels().drop_columns("labeled_at") == other.labels().drop_columns("labeled_at")
        waiting = column(other.samples("pending"), "id")
        assert pool.label(waiting, list("xyz")) == 3
        assert set(waiting) < set(column(pool.labels(), "id"))
        assert (pool.status().labeled, pool.status().budget_left) == (7, 15)
        assert len(other.select(3, "cal")) == 3
        assert service.check().select(["pool", "model", "file"]).to_pylist() == [
            {"pool": "hurt", "model": None, "file": f"segments/{samples.name}"}
        ]
        service.delete_pool("hurt")
        assert not len(service.check())


def test_a_damaged_model_can_be_pushed_again(tmp_path):
    _, model = stock(tmp_path, range(100))
    flip(model)
    with service_in_process(tmp_path) as service:
        pool = service.pool("hurt")
        with pytest.raises(shortlist.Damaged, match=model.name):
            pool.select(3, "margin")
        assert (column(service.check(), "model"), len(pool.samples())) == (["m"], 100)
        pool.push(range(100), "m", data.probabilities(100, 3), if_exists="replace")
        assert (len(pool.select(3, "margin")), len(service.check())) == (3, 0)


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("UPDATE pools SET spent = spent + 1", "batches held 5"),
        ("DELETE FROM batches", "batches held 0"),
        ("UPDATE marks SET label = NULL", "labeled but have no label"),
        ("UPDATE marks SET state = 0", "have a stray label"),
        ("DELETE FROM segments WHERE model IS NULL AND pool = 1", "in no segment"),
        ("DELETE FROM models", "belong to nothing"),
    ],
)
def test_check_finds_a_ledger_that_does_not_add_up(tmp_path, sql, problem):
    stock(tmp_path, range(100))
    in_ledger(tmp_path, sql)
    with service_in_process(tmp_path) as service:
        assert problem in str(column(service.check(), "problem"))


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*/")), ids=lambda own: own.name)
def test_each_older_format_opens_whole(tmp_path, fixture):
    folder = shutil.copytree(fixture, tmp_path / "old")
    expected = json.loads(fixture.with_suffix(".json").read_text())
    for _ in ("migrated", "opened again"):
        with service_in_process(folder) as service:
            assert [pool.name for pool in service.pools()] == list(expected)
            for pool in service.pools():
                found = {"status": vars(pool.status())}
                for table in ("samples", "labels", "batches", "models"):
                    found[table] = getattr(pool, table)().to_pylist()
                for batch in found["batches"]:
                    assert batch.pop("cost") + batch.pop("refunded") == batch["size"]
                for strategy in ("margin", "k_center"):
                    found[strategy] = pool.select(5, strategy, dry_run=True).ids.tolist()
                for own in (found, expected[pool.name]):
                    own["margin"].sort()  # the seed orders equal scores
                assert json.loads(json.dumps(found, default=str)) == expected[pool.name]
            assert not len(service.check())

    (fresh := tmp_path / "fresh").mkdir()
    with service_in_process(fresh):
        columns = (
            "SELECT m.name, c.* FROM sqlite_master m, pragma_table_info(m.name) c ORDER BY 1, 2"
        )
    assert in_ledger(folder, columns) == in_ledger(fresh, columns)
    for segment in folder.glob("segments/*"):
        segment.unlink()
    with service_in_process(folder) as service:
        assert column(service.pool("tags").labels(), "id") == [100, 101, 102]


def test_a_folder_of_format_2_carries_on(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-2", tmp_path / "old")
    with service_in_process(folder) as service:
        pool = service.pool("tickets")
        assert column(pool.batches(), "refunded") == [0, 0, 2, 0, 0, 1]
        assert sum(column(pool.batches(), "cost")) == 40 - pool.status().budget_left
        among = [f"t{n:02}" for n in range(5, -1, -1)]
        again = pool.select(6, "random", among=among, name="first", seed=0)
        assert (sorted(again.ids), again.embedding_source) == (["t00", "t01", "t02", "t05"], None)
        assert "2 were deleted" in pool.select(2, "random", name="lost", seed=0).shortfall
        assert (len(pool.batch("lost")), len(pool.select(2, name="empty"))) == (2, 2)
        assert set(column(pool.pseudo_labels(1, model="named"), "label")) == {"ham", "spam"}
        with pytest.raises(shortlist.InvalidInput, match="without classes="):
            pool.pseudo_labels(model="unnamed")
        assert not len(service.check())


def test_deleting_frees_the_disk(tmp_path):
    def used():
        return sum(path.stat().st_size for path in tmp_path.rglob("*.*")) / 1e6

    ids = np.arange(40_000)
    with shortlist.open(tmp_path) as service:
        pool = service.create_pool("p")
        pool.add(ids, np.ones((len(ids), 250)))
        pool.push(ids, "m", embeddings=np.ones((len(ids), 250)))
        pool.search(ids=[1])
        assert used() > 80
        pool.delete_model("m")
        eventually(lambda: used() < 45)
        pool.delete(ids[10_000:])
    assert used() < 13  # even though the server ended at once
    with shortlist.open(tmp_path) as service:
        service.pool("p").label(ids[:10_000], ["long label " * 30] * 10_000)
        service.delete_pool("p")
        eventually(lambda: used() < 0.2)
