import numpy as np
import pytest

import shortlist
from shortlist_index.knn import neighbour_scores, quantised
from shortlist_server.strategies.cal import Divergence
from support import data, reference
from support.servers import DEVICE

ROWS = 24_000  # enough for one shard to search them by quantised distances
P = data.probabilities(ROWS, 5)


def assert_textbook(pool, x, p, labeled, **options):
    batch = pool.select(200, "cal", dry_run=True, **options)
    picks, scores = reference.top(reference.cal(x, p, labeled), 200, without=labeled)
    assert batch.ids.tolist() == picks.tolist()
    np.testing.assert_allclose(batch.scores, scores, rtol=1e-9)


@pytest.mark.parametrize("backend", ["torch", "faiss"])
@pytest.mark.parametrize("shape", data.SHAPES)
def test_equals_brute_force(pool, shape, backend):
    x, labeled = data.vectors(shape, ROWS, 32), np.arange(0, ROWS, 33)
    assert_textbook(data.fill(pool, x, P, labeled), x, P, labeled, backend=backend)


def test_later_rounds_with_more_and_with_fewer_labels(pool):
    x, labeled = data.vectors("normal", ROWS, 32), np.arange(5, ROWS, 60)
    assert_textbook(data.fill(pool, x, P, labeled), x, P, labeled)
    for step, more in enumerate([[], [2], np.arange(1, ROWS, 120)]):
        p, labeled = (
            data.probabilities(ROWS, 5, seed=step + 1),
            np.union1d(labeled, more).astype(int),
        )
        pool.label(more, np.zeros(len(more), int))
        pool.push(range(ROWS), "m", p, if_exists="replace")
        assert_textbook(pool, x, p, labeled)
    pool.unlabel(labeled[::2])
    assert_textbook(pool, x, p, labeled[1::2])


@pytest.fixture
def exactly_searched(monkeypatch):
    """How many rows had their exact neighbours found, in servers of this process."""
    counts, exact = [], Divergence.exact

    def counted(self, rows, numbers):
        counts.append(len(rows))
        return exact(self, rows, numbers)

    monkeypatch.setattr(Divergence, "exact", counted)
    return counts


@pytest.mark.parametrize("precision", ["int8", "bfloat16", "float32"])
def test_each_precision_spares_most_rows_and_gives_the_same_answer(
    local_pool, monkeypatch, exactly_searched, precision
):
    if precision != "float32" and not getattr(quantised, f"has_fast_{precision}")(DEVICE):
        pytest.skip(f"this device has no fast {precision}")
    every, place = (
        quantised.quantised_searches,
        {"int8": 0, "bfloat16": -2, "float32": -1}[precision],
    )
    monkeypatch.setattr(
        neighbour_scores, "quantised_searches", lambda *given: [list(every(*given))[place]]
    )
    x, labeled = data.vectors("normal", ROWS, 48), np.arange(0, ROWS, 28)
    assert_textbook(data.fill(local_pool, x, P, labeled), x, P, labeled)
    assert 200 <= sum(exactly_searched) < ROWS / 3


def test_shards_quantise_their_own_rows(new_sharded_pool, monkeypatch, exactly_searched):
    monkeypatch.setattr(neighbour_scores, "QUANTISED_ROWS", 1000)
    x, labeled = data.vectors("normal", 9000, 48), np.arange(0, 9000, 10)
    assert_textbook(data.fill(new_sharded_pool(), x, P[:9000], labeled), x, P[:9000], labeled)
    assert sum(exactly_searched) < 9000 / 2


def test_a_later_round_searches_only_the_new_labels(local_pool, monkeypatch):
    every, searched = quantised.quantised_searches, []

    def recorded(centres, *rest):
        searched.append(len(centres))
        return every(centres, *rest)

    monkeypatch.setattr(neighbour_scores, "quantised_searches", recorded)
    x, labeled = data.vectors("normal", ROWS, 32), np.arange(0, ROWS, 30)
    assert_textbook(data.fill(local_pool, x, P, labeled), x, P, labeled)
    local_pool.label(range(1, 26), [0] * 25)
    assert_textbook(local_pool, x, P, np.union1d(labeled, range(1, 26)))
    assert searched == [len(labeled), 25]


@pytest.mark.faiss
def test_a_very_large_job_uses_ivf_and_says_so(new_sharded_pool, monkeypatch):
    monkeypatch.setattr(neighbour_scores, "IVF_CENTRES", 1000)
    monkeypatch.setattr(neighbour_scores, "IVF_PRODUCT", 1e6)
    x, labeled = data.vectors("normal", 6000, 16), np.arange(0, 6000, 3)
    pool = data.fill(new_sharded_pool(), x, P[:6000], labeled)
    batch, exact = (pool.select(200, "cal", dry_run=True, backend=b) for b in ("auto", "torch"))
    assert [any("approximate" in note for note in b.notes) for b in (batch, exact)] == [True, False]
    assert len(np.intersect1d(batch.ids, exact.ids)) >= 180


def test_needs_labeled_samples_with_probabilities(pool):
    data.fill(pool, data.vectors("normal", 9, 2)).push(range(1, 9), "m", P[:8])
    with pytest.raises(shortlist.MissingInput, match="needs labeled samples"):
        pool.select(1, "cal")
    pool.label([0], [1])
    with pytest.raises(shortlist.MissingInput, match="none of the 1 labeled samples"):
        pool.select(1, "cal")
