"""What the author of a new strategy relies on."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import shortlist
from shortlist_index.backend.device import CPU
from shortlist_index.sharding.compute import Compute
from shortlist_index.sharding.shards import LocalShard
from shortlist_server.acquisition import strategy
from shortlist_server.strategies import STRATEGIES
from support import data


@dataclass(frozen=True)
class Options:
    steps: int = 3
    rate: float | None = None


def test_a_number_needs_no_range():
    @strategy("plain")
    def plain(job, view, size, options: Options): ...

    assert plain.parse({"steps": -4.0, "rate": 2}) == Options(-4, 2.0)
    for wrong in (1.5, "1", True):
        with pytest.raises(shortlist.InvalidInput, match=r"expected a whole number\."):
            plain.parse({"steps": wrong})


def test_a_sweep_passes_keywords_on():
    with Compute([LocalShard(CPU)], CPU, 4).on_shards(np.arange(4), None) as job:
        assert job.sweep(lambda task, scale=1: task.rows.sum() * scale, scale=10) == [60]


def test_an_option_that_would_do_nothing_is_refused(pool):
    data.fill(pool, data.vectors("normal", 9, 2), data.probabilities(9, 2))
    with pytest.raises(shortlist.InvalidInput, match="reverses a pushed score"):
        pool.select(1, "diverse_kmeans", largest=False)


def test_the_strategy_in_the_architecture_page_works(local_pool, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    module = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], module)
    monkeypatch.setitem(STRATEGIES, "longest", module["longest"])
    x = data.vectors("normal", 99, 4)
    batch = data.fill(local_pool, x).select(5, "longest")
    assert batch.ids.tolist() == np.argsort(-np.linalg.norm(x, axis=1))[:5].tolist()


@pytest.mark.parametrize("scores", [[1.0], [1.0, np.nan]])
def test_a_faulty_strategy_charges_nothing(local_pool, monkeypatch, scores):
    @strategy("faulty")
    def faulty(job, view, size, options: Options):
        return view.candidates[: len(scores)], np.array(scores)

    monkeypatch.setitem(STRATEGIES, "faulty", faulty)
    local_pool.add(range(9))
    with pytest.raises(shortlist.ServerError, match="did not score 2 picks"):
        local_pool.select(2, "faulty")
    assert local_pool.status().pending == 0
