"""Clients that label one pool at once, and remember all that the server acknowledged."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

import shortlist
from support import data
from support.data import column

WIDTH = 32
STRATEGIES = ("random", "random", "margin", "k_center", "badge")


class Crew:
    """The budget rises by `labels_a_second`, which keeps the clients at its edge."""

    def __init__(self, addresses, labels_a_second):
        self.service = shortlist.connect(addresses[0])
        self.pool = self.service.create_pool("shared", budget=0)
        data.fill(self.pool, data.vectors("normal", 2000, WIDTH), data.probabilities(2000, 3))
        self.added, self.released = list(range(2000)), []
        self.batches, self.labels, self.seconds, self.budget = {}, {}, [], 0
        self._done, self._new_ids = threading.Event(), count(2000, 10)
        self._threads = ThreadPoolExecutor(len(addresses) + 1)
        self._running = [self._threads.submit(self._work, *own) for own in enumerate(addresses)]
        self._running.append(self._threads.submit(self._fund, labels_a_second))

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self._done.set()
        with self.service:
            for running in self._running:
                running.result()
            if kind is None:
                self._audit()

    def _timed(self, call, *arguments, **options):
        began = time.perf_counter()
        result = call(*arguments, **options)
        self.seconds.append(time.perf_counter() - began)
        return result

    def _fund(self, labels_a_second):
        while not self._done.wait(0.1):
            self.budget += labels_a_second // 10
            self.pool.set_budget(self.budget)

    def _work(self, number, address):
        rng, call = np.random.default_rng(number), self._timed
        with shortlist.connect(address, timeout=60) as service:
            pool = service.pool("shared")
            for step in count():
                if self._done.is_set():
                    return
                first = next(self._new_ids)
                ids, name = range(first, first + 4), f"{number}/{step}"
                assert call(pool.add, ids, rng.normal(size=(4, WIDTH))) == 4
                self.added += ids
                call(pool.push, ids, "m", data.probabilities(4, 3, seed=step), if_exists="append")
                batch = call(pool.select, 5, rng.choice(STRATEGIES), name=name)
                assert batch.budget_left >= 0
                picked = self.batches[name] = batch.ids.tolist()
                assert call(pool.label, picked[:3], [step] * len(picked[:3])) == len(picked[:3])
                self.labels |= dict.fromkeys(picked[:3], step)
                assert call(pool.release, picked[3:4]) == len(picked[3:4])
                self.released += picked[3:4]
                assert call(pool.status).budget_left >= 0

    def _audit(self):
        handed = Counter(id for ids in self.batches.values() for id in ids)
        kept = handed - Counter(self.released)
        assert self.labels
        assert max(kept.values()) == 1
        assert self.pool.status().budget_left == self.budget - len(kept) >= 0
        listed = self.pool.batches()
        assert dict(zip(column(listed, "name"), column(listed, "size"), strict=True)) == {
            name: len(ids) for name, ids in self.batches.items() if ids
        }
        assert sum(column(listed, "cost")) == len(kept)
        labels = self.pool.labels()
        assert dict(zip(column(labels, "id"), column(labels, "label"), strict=True)) == self.labels
        assert set(column(self.pool.samples("pending"), "id")) == kept.keys() - self.labels.keys()
        assert sorted(column(self.pool.samples(), "id")) == sorted(self.added)
        assert column(self.pool.models(), "samples") == [len(self.added)]
        assert not len(self.service.check())
