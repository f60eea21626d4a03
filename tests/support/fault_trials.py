"""Fails each disk call of each write in turn. Runs with faulty_disk.c preloaded.

A *hiccup* fails one call, and the server carries on. A *crash* fails that call and all after it,
so the files stay as a killed process would leave them.
"""

import ctypes
import errno
import logging
import shutil
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import shortlist
from shortlist_server.pools.state.catalog import Catalog
from support import data
from support.servers import eventually, service_in_process

DISK = ctypes.CDLL(None)
NEVER = 1 << 30
X, P = data.vectors("normal", 40, 8), data.probabilities(40, 3)
FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"

WRITES = {
    "create_pool": lambda service, pool: service.create_pool("new", budget=3),
    "delete_pool": lambda service, pool: service.delete_pool("p"),
    "set_budget": lambda service, pool: pool.set_budget(99),
    "add": lambda service, pool: pool.add([41, 3, 40], X[:3], {"tag": list("abc")}),
    "push": lambda service, pool: pool.push(range(40), "m", P[::-1], if_exists="replace"),
    "append": lambda service, pool: pool.push([9, 8], "m", P[:2], if_exists="append"),
    "part": lambda service, pool: pool.push([1], "parts", P[:1], part=(0, 1)),
    "chunks": lambda service, pool: pool.push(range(40), "wide", embeddings=np.ones((40, 16_000))),
    "delete_model": lambda service, pool: pool.delete_model("m"),
    "select": lambda service, pool: pool.select(3, "margin", "proxy", seed=0, name="next"),
    "label": lambda service, pool: pool.label([10, 12, 20], [1, 2, 0]),
    "unlabel": lambda service, pool: pool.unlabel([0, 1]),
    "exclude": lambda service, pool: pool.exclude([0, 10, 20]),
    "release": lambda service, pool: pool.release([10, 11]),
    "delete, and the merge after it": lambda service, pool: pool.delete(range(5, 30)),
    "stream": lambda service, pool: pool.stream("second", 0.5),
    "offer": lambda service, pool: pool.stream("s", 1).offer([50, 20], P[:2], embeddings=X[:2]),
}


def plan(folder="", first=NEVER, last=NEVER):
    """Returns the calls since the last plan."""
    seen = DISK.plan(str(folder).encode(), first, last, errno.ENOSPC if first % 2 else errno.EIO)
    journal = (ctypes.c_char * 128 * seen).in_dll(DISK, "journal")
    return [tuple(entry.value.decode().split(" ", 1)) for entry in journal]


def state(service):
    """All that users can read, but for times and sizes."""
    found = {}
    for pool in service.pools():
        tables, models = [pool.samples(), pool.batches(), pool.models()], pool.models()["name"]
        if "m" in models.to_pylist():
            tables.append(pool.search(np.zeros(8), k=50, model="m"))
            tables.append(pool.select(50, "margin", "m", dry_run=True).table)
        timeless = [t.select([n for n in t.column_names if not n.endswith("_at")]) for t in tables]
        found[pool.name] = pool.status().budget_left, [table.to_pylist() for table in timeless]
    assert not len(service.check())
    return found


def fresh(template, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(template, folder)


def check_order(calls):
    """What a power cut needs: segments are synced before the ledger names them, and then it is."""
    ledger, unsynced = "ledger.sqlite-wal", set()
    for call, file in calls:
        if call == "write" and file.endswith(".arrow"):
            unsynced |= {file, "segments"}
            newest = file
        elif (call, file) == ("write", ledger):
            assert not unsynced or not unsynced & {newest, "segments"}, calls
        elif call == "sync":
            unsynced.discard(file)
    assert [call for call, file in calls if file == ledger][-1] == "sync", calls


def try_write(name, template, folder):
    write = WRITES[name]
    with service_in_process(fresh(template, folder)) as service:
        before, pool, files = state(service), service.pool("p"), set(folder.glob("segments/*"))
        plan(folder)
        write(service, pool)
        if "merge" in name:
            eventually(lambda: not files & set(folder.glob("segments/*")))
        calls, after = plan(), state(service)
    check_order(calls)
    assert before != after

    for number in range(len(calls)):
        for crash in (False, True):
            acknowledged, where = False, f"{name}, call {number} {calls[number]}, crash={crash}"
            with service_in_process(fresh(template, folder)) as service:
                pool = service.pool("p")
                plan(folder, number, NEVER if crash else number)
                with suppress(shortlist.ServerError, shortlist.LimitExceeded):
                    write(service, pool)
                    acknowledged = True
                if not crash and not acknowledged:
                    assert state(service) == before, where
                    write(service, pool)
                    acknowledged = True
            plan()
            with service_in_process(folder) as service:
                assert state(service) in ([after] if acknowledged else [before, after]), where
    return len(calls)


def try_start(template, folder):
    """Creating a folder, or migrating one."""

    def labels():
        with service_in_process(folder) as service:
            assert not len(service.check())
            return [pool.labels() for pool in service.pools()]

    fresh(template, folder)
    expected = labels()
    for number in range(500):
        plan(fresh(template, folder), number)
        with suppress(OSError, sqlite3.Error):
            Catalog(folder).close(0)
        if len(plan()) <= number:
            return number
        assert labels() == expected, f"starting on {template.name}, call {number}"
    raise AssertionError("the calls never end")


def try_backup(template, folder):
    with service_in_process(fresh(template, folder)) as service:
        expected = state(service)
        for number in range(500):
            (target := folder.with_name(f"backups-{number}")).mkdir()
            plan(target, number, number)
            with suppress(OSError):
                service.backup(target / "copy")
            calls = len(plan())
            if calls <= number or list(target.iterdir()):
                with service_in_process(target / "copy") as restored:
                    assert state(restored) == expected
            if calls <= number:
                return number
    raise AssertionError("the calls never end")


def main(scratch):
    logging.disable()
    template, empty, folder = (scratch / name for name in ("template", "empty", "trial"))
    for own in (template, empty):
        own.mkdir()
    with service_in_process(template) as service:
        pool = data.fill(service.create_pool("p", budget=20), X, P, range(3))
        pool.select(4, "random", among=range(10, 14), seed=0, name="first")
        pool.release([12])
        pool.stream("s", 1)
    for name in WRITES:
        print(name, try_write(name, template, folder), sep="\t")
    print("create a folder", try_start(empty, folder), sep="\t")
    print("migrate a folder", try_start(FORMAT_1, folder), sep="\t")
    print("backup", try_backup(template, folder), sep="\t")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
