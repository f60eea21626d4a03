import numpy as np
import pytest

import shortlist
from shortlist_index import neighbours, screens
from support import data, reference

ROWS = 24_000  # enough for one shard to screen them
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


@pytest.mark.parametrize("without", [[], ["int8"], ["int8", "bfloat16"]])
def test_each_kind_of_processor_screens_to_the_same_answer(new_sharded_pool, monkeypatch, without):
    monkeypatch.setattr(neighbours, "SCREENED_ROWS", 1000)
    for kind in without:
        monkeypatch.setattr(screens, f"has_fast_{kind}", lambda _: False)
    x, labeled = data.vectors("normal", 6000, 48), np.arange(0, 6000, 7)
    assert_textbook(data.fill(new_sharded_pool(), x, P[:6000], labeled), x, P[:6000], labeled)


@pytest.mark.faiss
def test_a_very_large_job_uses_ivf_and_says_so(new_sharded_pool, monkeypatch):
    monkeypatch.setattr(neighbours, "IVF_CENTRES", 1000)
    monkeypatch.setattr(neighbours, "IVF_PRODUCT", 1e6)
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
