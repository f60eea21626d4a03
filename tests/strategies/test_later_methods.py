"""Herding, TypiClust, ProbCover, Cluster-Margin and SEALS."""

import numpy as np
import pytest

from shortlist_index.clustering import regions
from support import data, reference

X = np.float32(reference.unit(data.vectors("normal", 300, 5)))
P, LABELED = data.probabilities(300, 3), list(range(8))
KERNEL = np.exp(-reference.squared(X, X))


def assert_greedy(batch, kernel, covering, weights=1.0):
    free = np.setdiff1d(range(300), covering)
    value = reference.coverage(
        kernel[:, free], kernel[covering][:, free].max(0), np.broadcast_to(weights, 300)[free]
    )
    picks = batch.ids.tolist()
    for step, (pick, score) in enumerate(zip(picks, batch.scores, strict=True)):
        gains = {own: value([*picks[:step], own]) - value(picks[:step]) for own in free}
        assert gains[pick] >= max(gains.values()) * (1 - 2e-5)  # the seed chooses among equals
        assert score == pytest.approx(gains[pick], rel=1e-3)


def test_herding_counts_labeled_and_pending_samples_as_covering(any_pool):
    pool = data.fill(any_pool(), X, labeled=LABELED)
    first = pool.select(20, "herding")
    assert_greedy(first, KERNEL, LABELED)
    assert_greedy(pool.select(20, "herding", sigma=0.5), KERNEL**4, [*LABELED, *first.ids])


def test_uncertainty_herding_weights_the_covered_samples(any_pool):
    pool = data.fill(any_pool(), X, P)
    plain = pool.select(9, "herding", dry_run=True)
    assert pool.select(9, "uncertainty_herding", dry_run=True).table == plain.table
    pool.label(LABELED, [0] * 8)
    weights = reference.margin(P) / reference.margin(P[8:]).max()
    assert_greedy(pool.select(20, "uncertainty_herding", calibrate=False), KERNEL, LABELED, weights)


def test_calibration_undoes_overconfidence(new_pool):
    sharp = np.float64(P) ** 6 / (np.float64(P) ** 6).sum(1, keepdims=True)
    one, other = (
        data.fill(new_pool(), X, p, LABELED).select(15, "uncertainty_herding").ids
        for p in (P, sharp)
    )
    assert one.tolist() == other.tolist()


def test_probcover_is_greedy_maximum_coverage(any_pool):
    batch = data.fill(any_pool(), X, labeled=LABELED).select(20, "probcover", radius=0.7)
    assert_greedy(batch, np.float64(reference.squared(X, X) <= 0.49), LABELED)


def sized_blobs(*sizes):
    group = np.repeat(np.arange(len(sizes)), sizes)
    return np.float32(
        100 * np.eye(len(sizes))[group] + data.vectors("normal", len(group), len(sizes))
    ), group


def test_probcovers_radius_keeps_balls_pure_and_a_covered_pool_still_fills_the_batch(pool):
    x, group = sized_blobs(50, 50, 50)
    batch = data.fill(pool, x).select(20, "probcover", classes=3, seed=0)
    apart = np.sqrt(np.where(group[:, None] == group, np.inf, reference.squared(x, x)).min(1))
    assert f"radius is {np.quantile(apart, 0.05):.4g}" in batch.notes[0]
    assert (sorted(group[batch.ids[:3]]), len(set(batch.ids))) == ([0, 1, 2], 20)
    assert "everything was covered" in batch.notes[1]


def test_typiclust_takes_the_densest_sample_of_the_largest_unlabeled_clusters(any_pool):
    x, group = sized_blobs(90, 30, 70, 50)
    batch = data.fill(any_pool(), x, labeled=[0]).select(3, "typiclust", seed=0)
    spreads = np.sqrt(np.sort(reference.squared(x, x))[:, 1:21]).mean(1)
    expected = [np.where(group == number, spreads, np.inf).argmin() for number in (2, 3, 1)]
    assert batch.ids.tolist() == expected
    np.testing.assert_allclose(batch.scores, spreads[expected])


def test_cluster_margin_goes_round_the_groups_from_the_smallest(pool):
    x, group = sized_blobs(40, 40, 40)
    unsure = np.isin(np.arange(120), [*range(11), 40, *range(80, 83)])
    data.fill(pool, x, np.where(unsure[:, None], [0.5, 0.5], [1, 0]))
    batch = pool.select(5, "cluster_margin", beta=3, cluster_size=40, seed=0)
    assert group[batch.ids].tolist() == [1, 2, 0, 2, 0]
    assert unsure[batch.ids].all()


@pytest.mark.parametrize("strategy", ["typiclust", "cluster_margin"])
def test_many_clusters_are_found_by_region_and_the_batch_says_so(
    new_sharded_pool, monkeypatch, strategy
):
    monkeypatch.setattr(regions, "MOST_CLUSTERS", 20)
    x = data.vectors("normal", 2000, 4)
    batch = data.fill(new_sharded_pool(), x, data.probabilities(2000, 3)).select(
        60, strategy, sample=500
    )
    assert len(set(batch.ids)) == 60
    assert "random 500 of the 2,000" in batch.notes[0]
    assert "region" in batch.notes[1]


def test_seals_ranks_only_the_neighbours_of_labeled_samples(any_pool):
    batch = data.fill(any_pool(), X, P, LABELED).select(10, "seals", neighbours=5)
    far = np.setdiff1d(range(300), reference.neighbours(X[:8], X[8:], 5) + 8)
    assert batch.ids.tolist() == reference.top(reference.margin(P), 10, without=far)[0].tolist()
