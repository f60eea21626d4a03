import numpy as np
import pytest

from shortlist_index.clustering import regions
from support import data, reference


def blobs(count, each, offset=0):
    group = np.arange(count * each) % count
    centres = 100 * data.vectors("normal", count, 8) + offset
    return centres[group] + data.vectors("normal", len(group), 8, seed=1), group


@pytest.mark.parametrize("offset", [0, 1e5])
def test_diverse_kmeans_takes_the_middle_of_each_cluster(any_pool, offset):
    x, group = blobs(6, 50, offset)
    batch = data.fill(any_pool(), x, np.full((300, 2), 0.5)).select(
        6, "diverse_kmeans", beta=50, seed=0
    )
    means = np.array([np.float64(x[group == number]).mean(0) for number in range(6)])
    assert set(batch.ids) == set(reference.neighbours(means, x, 1)[:, 0])


def test_diverse_kmeans_weights_the_most_uncertain_by_their_score(pool):
    x = [[0], [1], [2], [3], [10], [1000]]
    data.fill(pool, x).push(range(6), "m", scores={"u": [1, 1, 1, 1, 20, 0.5]})
    assert pool.select(1, "diverse_kmeans", score="u", beta=5).ids.tolist() == [4]


def test_diverse_kmeans_keeps_to_the_lowest_margins(pool):
    x, p = data.vectors("normal", 2000, 4), data.probabilities(2000, 4)
    batch = data.fill(pool, x, p).select(20, "diverse_kmeans")
    assert set(batch.ids) <= set(reference.top(reference.margin(p), 200)[0])
    np.testing.assert_allclose(batch.scores, reference.margin(p)[batch.ids])


def test_a_second_open_batch_goes_to_other_clusters(pool):
    x, group = blobs(6, 5)
    data.fill(pool, x, np.full((30, 2), 0.5))
    first = pool.select(3, "random", among=[0, 1, 2])
    assert sorted(group[[*first.ids, *pool.select(3, "diverse_kmeans", seed=0).ids]]) == [*range(6)]


def test_a_very_large_batch_is_clustered_by_region(new_sharded_pool, monkeypatch):
    monkeypatch.setattr(regions, "MOST_CLUSTERS", 20)
    x, group = blobs(40, 30)
    batch = data.fill(new_sharded_pool(), x, data.probabilities(1200, 3)).select(
        120, "diverse_kmeans", seed=0
    )
    assert (len(set(batch.ids)), len(set(group[batch.ids]))) == (120, 40)
    assert "region" in batch.notes[0]
