import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from shortlist_index.backend.arrays import largest
from shortlist_index.distance.estimators import ProductEstimator
from shortlist_index.distance.exact_knn import ExactKnn, origin_of
from shortlist_index.knn.brute_force import brute_force_knn
from shortlist_index.models.whitening import Whitening
from shortlist_index.vectors.points import Points
from shortlist_index.vectors.spaces import HeldSpace
from shortlist_server.acquisition.scores import margin_of
from shortlist_server.store.runs import Runs
from support import data, reference

SHAPES = st.sampled_from(data.SHAPES)
SEEDS = st.integers(0, 10**6)


def points(x):
    return Points(torch.from_numpy(x))


@given(
    SHAPES,
    st.sampled_from([1, 3, 40, 300]),
    SEEDS,
    st.sampled_from([torch.bfloat16, torch.float32]),
)
def test_an_estimate_is_never_off_by_more_than_its_bound(shape, width, seed, dtype):
    x = data.vectors(shape, 160, width, seed)
    gauge = ProductEstimator(points(x[:60]), origin_of(points(x)), dtype)
    rows, true = gauge.encode(points(x)), torch.from_numpy(reference.squared(x, x[:60]))
    error = (gauge.estimates(rows, slice(60)) - true).abs()
    assert (error <= gauge.error(rows.lengths[:, None], true)).all()


@given(
    SHAPES, st.integers(13, 1500), st.integers(1, 12), SEEDS, st.sampled_from(["torch", "faiss"])
)
def test_nearest_equals_brute_force(shape, count, k, seed, backend):
    x, start = data.vectors(shape, count + 600, 128, seed), seed % (count - 12)
    centres = ExactKnn(points(x[: count // 2]), backend)
    centres.nearest(points(x[:1]), 1)
    centres.extend(points(x[count // 2 : count]))
    found = centres.nearest(points(x[count:]), k, start).numpy()
    assert (
        np.sort(found) == np.sort(reference.neighbours(x[count:], x[start:count], k)) + start
    ).all()


@given(SHAPES, st.integers(1, 12_000), st.integers(1, 40), SEEDS)
def test_a_staged_scan_equals_brute_force(shape, count, k, seed):
    x = data.vectors(shape, count + 30, 20, seed)
    found = brute_force_knn(
        HeldSpace(points(x[30:])), np.arange(count), points(x[:30]), k, lambda: None
    )
    assert (found.rows == reference.neighbours(x[:30], x[30:], k)).all()


@given(SEEDS, st.integers(2, 9))
def test_the_margin_of_bits_equals_that_of_a_sort(seed, classes):
    p = np.float32(
        np.random.default_rng(seed).choice([-0.0, 0, 1e-40, 0.25, 0.3, 1], (50, classes))
    )
    best = np.sort(np.float64(p))
    assert margin_of(torch.from_numpy(p), False).tolist() == list(1 - (best[:, -1] - best[:, -2]))


def test_whitening_does_not_depend_on_where_zero_is():
    x = torch.from_numpy(data.vectors("normal", 300, 6))
    here, moved = (Whitening.of(Points(own))(own) for own in (x + 0.2, x + 50))
    np.testing.assert_allclose(torch.pdist(here), torch.pdist(moved), atol=1e-3)


@given(st.lists(st.integers(0, 5)), st.integers(1, 9))
def test_largest_equals_a_stable_sort(values, count):
    values = np.array(values, float)
    assert largest(values, count).tolist() == reference.top(values, count)[0].tolist()


@given(st.lists(st.integers(0, 30), min_size=1))
def test_runs_find_the_first_row_of_each_ordinal(ordinals):
    here, positions = Runs.of(np.array(ordinals)).find(np.arange(-1, 32))
    found = dict(zip(np.arange(-1, 32)[here], positions[here], strict=True))
    assert found == {ordinal: ordinals.index(ordinal) for ordinal in ordinals}
