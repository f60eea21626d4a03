import functools

import numpy as np
import pytest

import shortlist
from shortlist_index.backend.device import CPU
from shortlist_index.distance.pivots import PivotOrders
from support import data, reference
from support.servers import DEVICE

BACKENDS = pytest.mark.parametrize("backend", ["torch", "faiss"])


def assert_plain_greedy(batch, x, covered, rtol=1e-9):
    picks, scores = reference.k_center(x, covered, len(batch))
    assert batch.ids.tolist() == picks.tolist()
    np.testing.assert_allclose(batch.scores, scores, rtol=rtol)


@functools.cache
def solved(shape):
    x, labeled = data.vectors(shape, 30_000, 24), np.arange(0, 30_000, 97)
    return x, labeled, *reference.k_center(x, labeled, 150)


@BACKENDS
@pytest.mark.parametrize("shape", data.SHAPES)
def test_equals_plain_greedy(any_pool, shape, backend):
    x, labeled, picks, scores = solved(shape)
    batch = data.fill(any_pool(), x, labeled=labeled).select(150, "k_center", backend=backend)
    assert batch.ids.tolist() == picks.tolist()
    np.testing.assert_allclose(batch.scores, scores, rtol=1e-9)


@pytest.mark.parametrize("shape", data.SHAPES)
def test_many_centres_met_in_pivot_order_give_the_same_picks(local_pool, monkeypatch, shape):
    ordered, start = [], PivotOrders.start

    def counted(self, rows):
        ordered.append(len(rows))
        return start(self, rows)

    monkeypatch.setattr(PivotOrders, "start", counted)
    x, labeled = data.vectors(shape, 40_000, 12), np.arange(0, 40_000, 30)
    batch = data.fill(local_pool, x, labeled=labeled).select(100, "k_center")
    assert_plain_greedy(batch, x, labeled)
    # Where nearly every row equals a centre, there is no distance to beat. A GPU uses no pivots.
    assert (sum(ordered) > 30_000) == (shape != "many equal rows" and DEVICE == CPU)


@pytest.mark.parametrize("shape", data.SHAPES)
def test_with_no_labels_only_the_first_pick_is_random(pool, shape):
    x = data.vectors(shape, 12_000, 8)
    batch = data.fill(pool, x).select(600, "k_center", seed=1)
    assert batch.ids[1:].tolist() == reference.k_center(x, batch.ids[:1], 599)[0].tolist()
    pool.release(batch.ids)
    assert len({pool.select(1, "k_center", seed=s, dry_run=True).ids[0] for s in range(3)}) == 3


def test_pending_samples_count_as_covered(pool):
    x = data.vectors("normal", 500, 4)
    first = data.fill(pool, x, labeled=[0]).select(10, "k_center")
    assert_plain_greedy(pool.select(10, "k_center"), x, [0, *first.ids])


def test_a_cosine_pool_ignores_length(new_pool):
    x = data.vectors("outliers", 800, 6)
    batch = data.fill(new_pool(metric="cosine"), x, labeled=[3]).select(30, "k_center")
    assert_plain_greedy(batch, reference.unit(x), [3], rtol=1e-5)


def test_float16_is_stored_and_compared_as_it_came(pool):
    x = data.vectors("normal", 4000, 64).astype(np.float16)
    assert_plain_greedy(data.fill(pool, x, labeled=[3]).select(30, "k_center"), x, [3])
    assert pool.status().bytes < 1.2 * x.nbytes


@BACKENDS
@pytest.mark.parametrize("shape", ["normal", "far from the origin", "many equal rows"])
def test_gradients_derived_and_pushed(any_pool, shape, backend):
    x, p, labeled = data.vectors(shape, 10_000, 5), data.probabilities(10_000, 3), np.arange(40)
    pool, gradients = data.fill(any_pool(), x, p, labeled), reference.gradients(x, p)
    options = {"space": "gradients", "backend": backend, "dry_run": True}
    assert_plain_greedy(pool.select(40, "k_center", **options), gradients, labeled, rtol=1e-4)
    pool.push(np.arange(len(x)), "pushed", gradient_embeddings=gradients[::-1])
    assert_plain_greedy(
        pool.select(40, "k_center", **options), np.float32(gradients[::-1]), labeled
    )


def test_a_models_embeddings_replace_the_pools_and_are_never_mixed_with_them(pool):
    data.fill(pool, data.vectors("normal", 100, 4), labeled=[0, 99])
    own = data.vectors("normal", 60, 9, seed=1)
    pool.push(range(1, 60), "m", embeddings=own[1:])
    with pytest.raises(
        shortlist.MissingInput, match="none of the 2 labeled samples has embeddings"
    ):
        pool.select(5, "k_center")
    pool.push([0], "m", embeddings=own[:1], if_exists="append")
    batch = pool.select(5, "k_center")
    assert_plain_greedy(batch, own, [0])
    assert (batch.model, batch.unscored) == ("m", 39)
    assert "1 labeled samples have no embeddings" in batch.notes[0]
