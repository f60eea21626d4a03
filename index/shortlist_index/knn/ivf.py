"""FAISS's inverted-file index with compact codes, tuned on its own rows to a measured recall."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shortlist_index.backend import (
    Ints,
    Mask,
    fixed_sample,
    gpu_resources,
    load_faiss,
    positions_by_value,
    tiles,
)
from shortlist_index.distance import GPU_MOST_RESULTS, origin_of
from shortlist_index.knn.brute_force import Neighbours, best_of, brute_force_knn
from shortlist_index.sharding import Progress, unreported
from shortlist_index.vectors import AnySpace, Points

_CELL_RECALL = 0.98
_CODE_RECALL = 0.97
_PROBE_STEP = 1.3
_UNUSUALLY_FAR = 1.15
"""Times the distance within which nearly all tuning queries found their neighbours."""
_TUNING_QUERIES = 400
_TRAINING_ROWS_PER_CELL = 40
_FLOAT16_LIMIT = 60_000.0


class Ivf:
    """Finds candidates by their compressed codes, and ranks those by exact distance."""

    def __init__(
        self,
        space: AnySpace,
        rows: Ints,
        device: torch.device,
        check: Callable[[], None],
        progress: Progress = unreported,
    ) -> None:
        self.rows = rows
        self._device = device
        self._cells = min(1 << round(math.log2(len(rows)) / 2), 1 << 14)
        sample = space.points(fixed_sample(rows, 4096), device)
        self._origin = origin_of(sample)
        self._scale = 100 / max(float((sample.vectors - self._origin).abs().max()), 1e-30)
        self._probes: dict[int, int] = {}
        self._usual_distance: dict[int, float] = {}
        self._index: Any = None
        self._on_gpu = threading.local()

        # Four bits for two dimensions scan 30 times faster than float16, but they blur rows of
        # very unequal lengths, such as gradients, and FAISS has no GPU form of them.
        width = space.width + space.width % 2
        codes = ["SQfp16"] if gpu_resources(device) else [f"PQ{width // 2}x4fs", "SQfp16"]
        queries, truth = self._truth(space, rows, 10, check)
        for code in codes:
            self._build(space, f"IVF{self._cells},{code}", width, check, progress)
            self._probes[10] = self._tune(queries, truth)
            found = self._candidates(queries, 11, self._probes[10], None)
            if (truth[:, :, None] == found[:, None, :]).any(2).mean() >= _CODE_RECALL:
                break

    @property
    def bytes(self) -> int:
        return len(self.rows) * (int(self._index.code_size) + 18)

    def search(
        self,
        space: AnySpace,
        queries: Points,
        k: int,
        allowed: Mask,
        current: Mask,
        check: Callable[[], None],
    ) -> Neighbours:
        """Each query gets k of the `allowed` rows, if there are k.

        Both masks are by position in `rows`. `space` holds the `current` ones as they were indexed.
        """
        tuned_k = 10 if k <= 12 else 100 if k <= 120 else 1000
        if tuned_k not in self._probes:
            self._probes[tuned_k] = self._tune(
                *self._truth(space, self.rows[current], tuned_k, check)
            )
        probes, bitmap = np.full(len(queries), self._probes[tuned_k]), None
        if not allowed.all():
            by_ordinal = np.zeros(self.rows[-1] + 1, bool)
            by_ordinal[self.rows[allowed]] = True
            bitmap = np.packbits(by_ordinal, bitorder="little")
            probes = self._widened(queries, self._probes[tuned_k], allowed)

        k, stand_in = min(k, int(allowed.sum())), self.rows[allowed.argmax()]
        found = Neighbours(np.full((len(queries), k), -1), np.full((len(queries), k), np.inf))
        for group in positions_by_value(probes):
            for asked in (group[tile] for tile in tiles(len(group), _shortlist(k), 1 << 19)):
                check()
                candidates = self._candidates(queries[asked], k, int(probes[asked[0]]), bitmap)
                best = best_of(space, queries[asked], candidates, k, stand_in)
                found.rows[asked], found.distances[asked] = best.rows, best.distances
        # The tuning says nothing about a query whose neighbours are far off: one unlike the pool,
        # or one whose surroundings a filter has emptied. Missing results are infinitely far.
        unsure = found.distances[:, -1] > _UNUSUALLY_FAR * self._usual_distance[tuned_k]
        if len(short := np.flatnonzero(unsure)):
            exact = brute_force_knn(space, self.rows[allowed], queries[short], k, check)
            found.rows[short], found.distances[short] = exact.rows, exact.distances
        return found

    def _build(
        self, space: AnySpace, kind: str, width: int, check: Callable[[], None], progress: Progress
    ) -> None:
        faiss = load_faiss()
        index = faiss.index_factory(width, kind)
        index.cp.niter, index.cp.min_points_per_centroid = 8, 1
        if self._index:  # other codes have been tried: keep their cells
            index.quantizer.add(self._index.quantizer.reconstruct_n(0, self._cells))
        self._index = index
        training = fixed_sample(self.rows, self._cells * _TRAINING_ROWS_PER_CELL)
        index.train(self._encode(space.points(training, self._device)))
        for tile in tiles(len(self.rows), width, 1 << 22):
            check()
            progress(tile.start / len(self.rows))
            vectors = self._encode(space.points(self.rows[tile], self._device))
            index.add_with_ids(vectors, self.rows[tile])
        self._cell_of = np.empty(len(self.rows), np.int16)
        for cell in range(self._cells):
            if size := index.invlists.list_size(cell):
                members = faiss.rev_swig_ptr(index.invlists.get_ids(cell), size)
                self._cell_of[np.searchsorted(self.rows, members)] = cell

    def _encode(self, points: Points) -> NDArray[np.float32]:
        vectors = (points.vectors - self._origin).mul_(self._scale)
        vectors.clamp_(-_FLOAT16_LIMIT / 2, _FLOAT16_LIMIT / 2)
        if vectors.shape[1] % 2:
            vectors = torch.nn.functional.pad(vectors, (0, 1))
        return vectors.cpu().numpy()

    def _truth(
        self, space: AnySpace, rows: Ints, k: int, check: Callable[[], None]
    ) -> tuple[Points, Ints]:
        """Some of the rows, and the k nearest others to each. Notes how far those are."""
        queries = space.points(
            fixed_sample(rows, _TUNING_QUERIES if k < 1000 else 50), self._device
        )
        found = brute_force_knn(space, rows, queries, min(k + 1, len(rows)), check)
        self._usual_distance[k] = float(np.quantile(found.distances[:, -1], 0.995))
        return queries, found.rows[:, 1:]

    def _tune(self, queries: Points, truth: Ints) -> int:
        """How many cells must be probed to reach nearly all true neighbours."""
        rank = np.argsort(self._cell_order(queries), 1)
        cells = self._cell_of[np.searchsorted(self.rows, truth)].astype(np.int64)
        return int(np.quantile(np.take_along_axis(rank, cells, 1), _CELL_RECALL)) + 2

    def _widened(self, queries: Points, probes: int, allowed: Mask) -> Ints:
        """For each query, enough probes to see as many rows through a filter as without it.

        A filter may empty the cells around one query and leave another's alone.
        """
        sizes = np.bincount(self._cell_of, minlength=self._cells)
        passing = np.bincount(self._cell_of[allowed], minlength=self._cells)
        needed = np.empty(len(queries))
        for tile in tiles(len(queries), self._cells):
            order = self._cell_order(queries[tile])
            usual = sizes[order[:, :probes]].sum(1, keepdims=True)
            needed[tile] = (passing[order].cumsum(1) < usual).sum(1) + 1
        # Rounded up to a few values, since queries with the same one are searched together.
        steps = np.ceil(np.log(needed / probes).clip(min=0) / np.log(_PROBE_STEP))
        return np.asarray(np.minimum(probes * _PROBE_STEP**steps, self._cells), np.int64)

    def _cell_order(self, queries: Points) -> Ints:
        return np.asarray(self._index.quantizer.search(self._encode(queries), self._cells)[1])

    def _candidates(self, queries: Points, k: int, probes: int, bitmap: Any) -> Ints:
        """Ordinals, or -1."""
        faiss = load_faiss()
        count, index = _shortlist(k), self._index
        options = faiss.SearchParametersIVF(nprobe=min(probes, self._cells))
        gpu = gpu_resources(self._device)
        if bitmap is not None:
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            options.sel = selector
        elif gpu and max(count, probes) <= GPU_MOST_RESULTS:
            # A GPU index takes no filter, and is not safe to share between threads.
            if not hasattr(self._on_gpu, "index"):
                self._on_gpu.index = faiss.index_cpu_to_gpu(gpu, self._device.index or 0, index)
            index = self._on_gpu.index
        return np.asarray(index.search(self._encode(queries), count, params=options)[1])


def _shortlist(k: int) -> int:
    return 3 * k + 20
