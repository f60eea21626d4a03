from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare, ks_2samp

from support import data, reference


def assert_distributed(draws, chances):
    counts = Counter(draws)
    assert counts.keys() <= chances.keys()
    expected = np.array(list(chances.values())) * len(draws)
    observed, rare = np.array([counts[key] for key in chances]), expected < 5
    pooled = [np.append(n[~rare], n[rare].sum() + 1e-9) for n in (observed, expected)]
    assert chisquare(*pooled).pvalue > 0.001


@pytest.mark.parametrize("pending", [False, True])
def test_draws_follow_the_kmeans_plus_plus_distribution(any_pool, pending):
    x, p = data.vectors("normal", 6, 2) + 1, data.probabilities(6, 3, sharpness=0.5)
    x[5], p[5] = x[4] * 1.2, p[4]  # a near copy, which a stale distance would favour
    pool, gradients = data.fill(any_pool(), x, p), reference.gradients(x, p)
    first = int(np.linalg.norm(gradients, axis=1).argmax())
    if pending:
        first = int(pool.select(1, "random", among=[2]).ids[0])
    batches = [pool.select(4 - pending, "badge", seed=s, dry_run=True).ids for s in range(700)]
    assert pending or {batch[0] for batch in batches} == {first}
    draws = [tuple(batch[-3:].tolist()) for batch in batches]
    assert_distributed(draws, reference.seeding_chances(gradients, [first], 3))


@pytest.mark.parametrize(
    ("shape", "sharpness"), [("normal", 1), ("far from the origin", 0), ("tight clusters", 12)]
)
def test_large_draws_are_as_far_apart_as_plain_ones(pool, shape, sharpness):
    x, p = data.vectors(shape, 9000, 4), data.probabilities(9000, 3, sharpness=sharpness)
    batch, gradients = data.fill(pool, x, p).select(400, "badge", seed=0), reference.gradients(x, p)
    picked = gradients[batch.ids]
    true = [np.sqrt(reference.squared(picked[[n]], picked[:n]).min()) for n in range(1, 400)]
    np.testing.assert_allclose(batch.scores[1:], true, rtol=1e-3, atol=1e-6)

    rng, plain = np.random.default_rng(0), []
    nearest = reference.squared(gradients, picked[:1])[:, 0]
    for _ in range(399):
        pick = rng.choice(len(x), p=nearest / nearest.sum())
        plain.append(np.sqrt(nearest[pick]))
        nearest = np.minimum(nearest, reference.squared(gradients, gradients[[pick]])[:, 0])
    assert ks_2samp(batch.scores[1:], plain).pvalue > 0.001


def test_takes_every_distinct_row_before_drawing_uniformly(any_pool):
    kinds = np.minimum(np.arange(40_000), 20)
    x, p = data.vectors("normal", 21, 3)[kinds], data.probabilities(21, 3)[kinds]
    batch = data.fill(any_pool(), x, p).select(30, "badge", seed=0)
    assert sorted(kinds[batch.ids[:21]]) == list(range(21))
    assert "last 9 picks were drawn uniformly" in batch.notes[0]


def test_pushed_gradients_replace_derived_ones(pool):
    data.fill(pool, data.vectors("normal", 3, 2))
    pool.push(range(3), "m", gradient_embeddings=[[0, 1], [3, 4], [3, 4]])
    batch = pool.select(2, "badge")
    assert batch.ids.tolist() == [1, 0]
    assert batch.scores == pytest.approx([5, 18**0.5])
