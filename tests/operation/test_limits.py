"""What a server does when it has no more room."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shortlist
from shortlist.v1 import shortlist_pb2 as pb
from shortlist_index.backend.faiss_loader import may_load
from shortlist_server.config.quota import cpu_quota, memory_quota
from support import data
from support.servers import Served, channel_to, eventually, status_of


def test_past_the_queues_limit_jobs_are_refused_while_health_and_status_answer(tmp_path):
    with (
        Served(tmp_path / "data", "--max-jobs", 40) as server,
        shortlist.connect(server.address) as service,
        channel_to(server.address) as channel,
    ):
        pool = data.fill(service.create_pool("p"), data.vectors("normal", 200_000, 128))
        slow = pb.SelectRequest(pool="p", size=150_000, strategy="k_center").SerializeToString()
        waiting = [channel.unary_stream("/shortlist.v1.Shortlist/Select")(slow) for _ in range(40)]
        eventually(lambda: "--max-jobs" in status_of(channel, "Search")[1])
        with pytest.raises(shortlist.LimitExceeded, match="40 jobs"):
            pool.select(1)
        assert status_of(channel, "/grpc.health.v1.Health/Check")[0] == "OK"
        assert pool.label([0], ["yes"]) == pool.status().labeled == len(pool.labels()) == 1
        assert not any(call.done() for call in waiting)

        for call in waiting:
            call.cancel()
        eventually(lambda: "--max-jobs" not in status_of(channel, "Search")[1])
        assert len(pool.select(1, "random")) == pool.status().pending == 1


def test_open_uploads_are_limited_and_abandoned_ones_are_cleaned_up(tmp_path):
    def begin(name):
        request = pb.AddRequest(pool="p", request_id=name, chunk={"more": True})
        request.ids.integers.append(1)
        return status_of(channel, "Add", request.SerializeToString())

    with (
        Served(tmp_path / "data", "--max-uploads", 2, "--upload-idle-seconds", 1) as server,
        shortlist.connect(server.address) as service,
        channel_to(server.address) as channel,
    ):
        pool, segments = service.create_pool("p"), server.folder / "segments"
        assert [begin(name)[0] for name in "ab"] == ["OK", "OK"]
        assert begin("c")[0] == "RESOURCE_EXHAUSTED"
        assert len(list(segments.iterdir())) == 2
        assert pool.label([], []) == 0  # a write of one chunk is never kept out
        eventually(lambda: not list(segments.iterdir()))
        assert (begin("d")[0], pool.status().samples) == ("OK", 0)


def test_a_job_too_large_for_memory_is_refused_and_others_take_turns(tmp_path):
    x = data.vectors("normal", 60_000, 1024).astype(np.float16)
    with (
        Served(tmp_path / "data", "--memory", "700MB") as server,
        shortlist.connect(server.address) as service,
    ):
        pool = data.fill(service.create_pool("p", budget=100), x)
        with pytest.raises(shortlist.LimitExceeded, match=r"limit of 0\.70 GB"):
            pool.select(100, "herding", sample=35_000)
        with ThreadPoolExecutor(8) as jobs:
            found = jobs.map(lambda n: pool.search(ids=[n], among=range(5000)), range(8))
            assert [len(table) for table in found] == [10] * 8
        assert pool.select(5, "k_center").budget_left == 95


def test_the_disks_last_space_is_kept_for_labels(tmp_path):
    with Served(tmp_path / "data") as server, shortlist.connect(server.address) as service:
        service.create_pool("p").add([1, 2])
    with (
        Served(tmp_path / "data", "--disk-reserve", "1000TB") as server,
        shortlist.connect(server.address) as service,
    ):
        pool = service.pool("p")
        with pytest.raises(shortlist.LimitExceeded, match="disk is full"):
            pool.add([3])
        assert pool.label(pool.select(2).ids, ["a", "b"]) == pool.status().samples == 2


@pytest.mark.system
def test_a_truly_full_disk_fails_writes_and_harms_nothing(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounted = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted, disk]
    with (
        Served(disk, "--disk-reserve", 0, prefix=prefix) as server,
        shortlist.connect(server.address) as service,
    ):
        pool = data.fill(service.create_pool("p"), data.vectors("normal", 5000, 8), labeled=[1])
        pool.select(3, "random", expires_in=1.5)
        before = data.everything(pool)
        with pytest.raises(shortlist.LimitExceeded, match="disk is full"):
            pool.push(range(5000), "large", embeddings=np.ones((5000, 1024)))
        filler = Path(f"/proc/{server.process.pid}/root{disk}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(8 << 20))
        with pytest.raises(shortlist.LimitExceeded, match="disk is full"):
            pool.label(range(2, 5000), [7] * 4998)
        assert data.everything(pool) == before
        time.sleep(1.5)  # an expiry that cannot be written must not stop the reads
        assert service.backup(tmp_path / "backup")
        assert len(pool.labels()) == 1

        filler.unlink()
        assert pool.status().pending == 0
        assert pool.label(range(2, 5000), [7] * 4998) == 4998
        assert not len(service.check())


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "5000"}, 2, 5000),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, None, None),
        (
            "0::/a/b",
            {"a/b/cpu.max": "50000 100000", "a/memory.max": "7", "a/b/memory.max": "9"},
            1,
            7,
        ),
        (
            "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x",
            {
                "memory/memory.limit_in_bytes": "6000",
                "cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            3,
            6000,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None, None),
    ],
)
def test_quotas_are_read_from_control_groups(tmp_path, groups, files, cores, memory):
    machine = memory_quota(tmp_path)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (cpu_quota(tmp_path), memory_quota(tmp_path)) == (cores, memory or machine)


def test_a_cpu_quota_reaches_every_library():
    code = (
        "from shortlist_server.config import tuning; tuning.cpu_quota = lambda: 1;"
        "tuning.tune_process(None, 'auto'); import faiss, pyarrow, torch, threadpoolctl;"
        "print({torch.get_num_threads(), faiss.omp_get_max_threads(), pyarrow.cpu_count(),"
        " *(own['num_threads'] for own in threadpoolctl.threadpool_info())})"
    )
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"{1}\n"


def test_without_faiss_as_on_macos_torch_gives_the_answers(tmp_path, new_pool):
    assert [may_load(setting, "darwin") for setting in ("auto", "on")] == [False, True]
    x, p = data.vectors("normal", 60_000, 8), data.probabilities(60_000, 3)
    with (
        Served(tmp_path / "data", "--faiss", "off") as server,
        shortlist.connect(server.address) as service,
    ):
        plain, usual = (
            data.fill(own, x, p, range(20)) for own in (service.create_pool("p"), new_pool())
        )
        assert plain.search(x[:5]) == usual.search(x[:5], exact=True)
        for strategy in ("k_center", "cal"):
            batch = plain.select(5, strategy, backend="faiss", dry_run=True)
            assert batch.table == usual.select(5, strategy, dry_run=True).table
            assert "without FAISS" in str(batch.notes)
        assert "libfaiss" not in Path(f"/proc/{server.process.pid}/maps").read_text()
        assert "swigfaiss" not in Path(f"/proc/{server.process.pid}/maps").read_text()
