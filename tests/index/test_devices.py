"""Placement, the GPU cache and fallback. Without a GPU, the CPU plays its part."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shortlist_index.backend import gpu_cache, products
from shortlist_index.backend.device import CPU, choose_device
from shortlist_index.backend.gpu_cache import GPU_CACHES, GpuCache
from shortlist_index.backend.threads import in_parallel
from shortlist_index.selection import coverage
from shortlist_index.sharding.shards import LocalShard
from support import data
from support.servers import DEVICE, service_in_process

X, P = data.vectors("normal", 1000, 8), data.probabilities(1000, 4)
ON_GPU = pytest.mark.skipif(DEVICE == CPU, reason="needs `make test-gpu`")


@pytest.fixture
def resident(monkeypatch):
    """Starts a GPU cache with that budget, in blocks of 100 rows of X."""
    monkeypatch.setattr(gpu_cache, "BLOCK_NUMBERS", 800)

    def start(budget):
        monkeypatch.setitem(GPU_CACHES, DEVICE, GpuCache(DEVICE, budget))
        return GPU_CACHES[DEVICE]

    return start


class Held:
    def __init__(self, x):
        self.x, self.width = x, x.shape[1]

    def take(self, rows):
        return self.x[rows]

    def block(self, start, stop):
        return self, len(self.x[start:stop])


@pytest.mark.parametrize("present", [False, True])
def test_the_device_is_chosen_by_name_and_by_what_is_there(monkeypatch, present):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: present)
    assert (choose_device("cpu"), choose_device("auto").type) == (CPU, "cuda" if present else "cpu")
    if not present:
        with pytest.raises(ValueError, match="no CUDA device"):
            choose_device("cuda")


@pytest.mark.parametrize("budget", [0, 1 << 20])
def test_rows_are_placed_on_the_device_whether_kept_or_streamed(budget):
    rows = GpuCache(torch.device("meta"), budget).load(Held(X.astype("f2")), np.arange(5))
    assert (rows.device.type, rows.dtype, rows.shape) == ("meta", torch.float32, (5, 8))


@given(st.integers(0, 60_000), st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 999)))))
def test_any_reads_give_the_rows_within_the_budget(budget, reads):
    matrices, kept = (Held(X), Held(P.astype("f2"))), GpuCache(DEVICE, budget)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu_cache, "BLOCK_NUMBERS", 800)
        for which, rows in reads:
            kept.begin_job()
            loaded = kept.load(matrices[which], np.array(rows, int))
            assert (loaded.cpu().numpy() == matrices[which].x[rows]).all()
            assert kept.bytes <= budget
            loaded += 1  # callers change what they get


def test_a_sweep_past_the_budget_keeps_its_first_blocks_and_streams_the_rest(resident):
    kept, matrix, sent = resident(X[:300].nbytes), Held(X), []
    for _ in range(3):
        kept.begin_job()
        before = kept.bytes_sent
        for rows in np.array_split(np.arange(1000), 7):
            kept.load(matrix, rows)
        sent.append(kept.bytes_sent - before)
    assert sent == [X.nbytes, X[300:].nbytes, X[300:].nbytes]


def test_later_rounds_send_only_what_was_written_since(tmp_path, resident):
    def picks():
        return pool.select(20, "k_center", dry_run=True).ids.tolist()

    kept = resident(1 << 20)
    with service_in_process(tmp_path) as service:
        pool = data.fill(service.create_pool("p"), X, labeled=[0])
        first = picks()
        assert (picks(), kept.bytes_sent) == (first, X.nbytes)
        pool.add([250], X[:1] + 100)
        assert picks()[0] == 250
        assert kept.bytes_sent == X.nbytes + X[200:300].nbytes


class Overfull(LocalShard):
    """Fails after a few sweeps, until the job is moved."""

    sweeps = 0

    def start(self, job, function, *args):
        self.sweeps += 1
        if self.sweeps > 2:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
        return super().start(job, function, *args)

    def on_cpu(self):
        return LocalShard(CPU)


def test_a_job_that_overfills_the_gpu_runs_on_the_cpu_and_says_so(tmp_path, pool):
    expected = data.fill(pool, X, P, [0]).select(9, "badge", seed=1)
    with service_in_process(tmp_path, [Overfull(DEVICE)]) as service:
        moved = data.fill(service.create_pool("p", budget=20), X, P, [0])
        batch = moved.select(9, "badge", seed=1)
        assert (batch.ids.tolist(), moved.status().budget_left) == (expected.ids.tolist(), 11)
        assert "ran on the CPU" in batch.notes[0]
        for table in (moved.search(ids=[3]), moved.clusters(2)):
            assert b"ran on the CPU" in table.schema.metadata[b"note"]


@ON_GPU
def test_a_real_gpu_that_runs_out_of_memory(tmp_path, resident):
    x = data.vectors("normal", 200_000, 64)
    resident(0)
    with service_in_process(tmp_path) as service:
        pool = data.fill(service.create_pool("p"), x, labeled=[0])
        roomy = pool.select(50, "k_center", dry_run=True)
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(DEVICE).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2e7) / total)
        try:
            tight = pool.select(50, "k_center", dry_run=True)
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
    assert tight.ids.tolist() == roomy.ids.tolist()
    assert (roomy.notes, len(tight.notes)) == ([], 1)


@ON_GPU
@pytest.mark.parametrize("strategy", ["k_center", "badge", "herding", "auto", "typiclust"])
def test_further_picks_do_not_each_wait_for_the_gpu(tmp_path, strategy):
    def waits(size):
        with pytest.warns(UserWarning, match="synchroniz") as seen:
            pool.select(size, strategy, seed=0, dry_run=True)
        return len(seen)

    with service_in_process(tmp_path) as service:
        x, p = data.vectors("normal", 10_000, 32), data.probabilities(10_000, 5)
        pool = data.fill(service.create_pool("p"), x, p, range(50))
        torch.cuda.set_sync_debug_mode("warn")
        try:
            few, many = waits(300), waits(1800)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert many - few < 1500 / 3


@pytest.mark.skipif(DEVICE != CPU, reason="the test above counts the real waits")
@pytest.mark.parametrize("strategy", ["k_center", "badge", "herding", "auto"])
def test_further_picks_do_not_each_read_a_tensor_back(local_pool, monkeypatch, strategy):
    def counted(method):
        return lambda *args: reads.append(None) or method(*args)

    def count(size):
        reads.clear()
        local_pool.select(size, strategy, seed=0, dry_run=True)
        return len(reads)

    x, p, reads = data.vectors("normal", 10_000, 32), data.probabilities(10_000, 5), []
    data.fill(local_pool, x, p, range(50))
    monkeypatch.setattr(coverage, "CPU", None)  # so that it groups its products as for a GPU
    for name in ("cpu", "item", "tolist", "nonzero", "__bool__", "__float__", "__int__"):
        monkeypatch.setattr(torch.Tensor, name, counted(getattr(torch.Tensor, name)))
    few, many = count(300), count(1800)
    assert few > 10
    assert many - few < 1500 / 10


def test_tiles_keep_their_order_and_an_error_waits_for_those_running():
    def work(number):
        running.add(number)
        assert in_parallel(abs, [-1, -2]) == [1, 2]  # nested, it must not wait for itself
        running.remove(number)
        return 1 // (40 - number)

    running, threads = set(), torch.get_num_threads()
    assert in_parallel(work, range(40)) == [0] * 39 + [1]
    with pytest.raises(ZeroDivisionError):
        in_parallel(work, range(1000))
    assert (running, torch.get_num_threads()) == (set(), threads)


@pytest.mark.parametrize("fault", ["gone", "other arguments", "wrong answers"])
def test_public_operators_stand_in_when_torchs_private_ones_change(monkeypatch, request, fault):
    def changed(left, *_):
        if fault == "wrong answers":
            return torch.zeros(len(left), 16)
        raise (AttributeError if fault == "gone" else RuntimeError)

    for cached in (products._multiplies, products.has_fast_int8):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)
    monkeypatch.setattr(products, "cpu_flags", lambda: frozenset(["sse4a", "avx512_vnni"]))
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", changed, raising=False)
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", changed, raising=False)
    left, right = torch.randn(300, 256), torch.randn(300, 256)
    assert torch.equal(products.inner_products(left, products.packed(right)), left @ right.T)
    assert not products.has_fast_int8(CPU)


def test_the_private_operators_of_the_tested_torch_pass_their_trial():
    assert products._multiplies(products._through_layout)
    assert products.has_fast_int8(CPU) == bool(products.cpu_flags() & {"avx512_vnni", "amx_int8"})
