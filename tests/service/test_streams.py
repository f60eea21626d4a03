from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import shortlist
from support import data
from support.data import column
from support.servers import replies_dropped_once

STEPS = np.arange(100_000)
# The level swings and then jumps down, by several times the noise.
DRIFTING = (
    np.random.default_rng(0).normal(size=len(STEPS))
    + 3 * np.sin(STEPS / 8000)
    - 4 * (STEPS > 60_000)
)


def offered(stream, chunk, count=None, first=0, **arrays):
    ((name, values),) = arrays.items()
    starts = range(first, count or len(values), chunk)
    return np.concatenate(
        [stream.offer(STEPS[n : n + chunk], **{name: values[n : n + chunk]}) for n in starts]
    )


def test_holds_its_rate_under_drift_whatever_the_chunk_size(new_pool):
    masks = [
        offered(new_pool().stream("s", 0.05), chunk, scores=DRIFTING) for chunk in (100_000, 250)
    ]
    single = offered(new_pool().stream("s", 0.05), 1, 400, scores=DRIFTING)
    assert (masks[0] == masks[1]).all()
    assert (single == masks[0][:400]).all()
    assert 0.045 <= masks[0].mean() <= 0.05
    assert (masks[0].cumsum() <= 0.05 * (STEPS + 1) + 1e-9).all()
    rank = pd.Series(DRIFTING).rolling(1000, min_periods=1).rank(pct=True)
    assert (rank[masks[0]] > 0.9).mean() >= 0.8


@pytest.mark.parametrize("method", ["quantile", "variable_uncertainty"])
@pytest.mark.parametrize("row", [[0.5, 0.5], [1, 0]])
def test_constant_scores_spend_the_rate_and_no_more(pool, method, row):
    mask = offered(pool.stream("s", 0.1, method), 3000, probabilities=np.tile(row, (9000, 1)))
    assert 0.095 <= mask.mean() <= 0.1


def test_variable_uncertainty_equals_its_definition(pool):
    p, threshold, expected = data.probabilities(3000, 3), 1.0, []
    for seen, confidence in enumerate(p.max(1).tolist(), 1):
        allowed = sum(expected) + 1 <= 0.25 * seen
        expected.append(allowed and confidence < threshold)
        threshold *= (0.99 if expected[-1] else 1.01) if allowed else 1
    assert (
        offered(pool.stream("s", 0.25, "variable_uncertainty"), 600, probabilities=p).tolist()
        == expected
    )


def test_only_the_asked_are_stored_and_they_share_the_budget(new_pool):
    pool = new_pool(budget=5)
    pool.add(["old", "done"], [[0.0], [0.0]])
    pool.label(["done"], [1])
    ids, stream = ["done", "old", *"abcdef"], pool.stream("s", 1.0)
    mask = stream.offer(ids, scores=range(8), embeddings=np.ones((8, 1)), metadata={"text": ids})
    assert mask.tolist() == [False] + [True] * 5 + [False] * 2
    assert column(pool.samples("pending", batch="s"), "text") == ["old", *"abcd"]
    assert (pool.status().samples, pool.status().budget_left, column(pool.batches(), "size")) == (
        6,
        0,
        [5],
    )
    pool.release(["a"])
    assert pool.select(3, "k_center").ids.tolist() == ["a"]


def test_several_callers_and_selections_never_overspend(new_pool):
    pool = new_pool(budget=150)
    stream = pool.stream("s", 0.1)

    def work(number):
        pool.add([-1 - number])
        rows = slice(50 * number, 50 * number + 50)
        return stream.offer(STEPS[rows], scores=DRIFTING[rows]).sum() + len(
            pool.select(1, among=[-1 - number])
        )

    with ThreadPoolExecutor(8) as callers:
        assert sum(callers.map(work, range(80))) == pool.status().pending == 150
    assert pool.status().budget_left == 0


def test_survives_a_restart_and_a_retry_is_charged_once(served, pool):
    expected = offered(pool.stream("s", 0.05), 4000, 4000, scores=DRIFTING)
    with replies_dropped_once(served.address) as address, shortlist.connect(address) as service:
        own = service.create_pool("p", budget=1000)
        stream = own.stream("s", 0.05)
        before = offered(stream, 500, 2000, scores=DRIFTING)
        served.restart()
        assert (offered(stream, 500, 2000, scores=DRIFTING) == before).all()
        assert (np.r_[before, offered(stream, 500, 4000, 2000, scores=DRIFTING)] == expected).all()
        assert own.status().budget_left == 1000 - expected.sum()


def test_mistakes_are_named_and_change_nothing(pool):
    stream = pool.stream("s", 1.0)
    before = data.everything(pool)
    for call, message in (
        (lambda: pool.stream("s", 0.5), "is a stream with"),
        (lambda: pool.stream("t", 5), "rate is 5"),
        (lambda: pool.select(1, name="s"), "use a new name"),
        (lambda: stream.offer([1]), "pass one of"),
        (lambda: stream.offer([1, 1], scores=[1, 2]), "more than once"),
        (lambda: stream.offer([1], [[0.9, 0.9]]), "do not sum to 1"),
        (lambda: stream.offer([1], scores=[np.nan]), "NaN"),
        (lambda: stream.offer([1, 2], scores=[1]), "one row for each id"),
    ):
        with pytest.raises(shortlist.ShortlistError, match=message):
            call()
    assert data.everything(pool) == before
