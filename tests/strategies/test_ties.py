"""Files are often sorted by class, so equal scores must not go to the first rows."""

import numpy as np
import pytest

from shortlist_index.sharding.ranking import Ties
from support import data

ROWS, PICKS = 2000, 100
BY_SCORE = "least_confidence margin entropy score egl mal cal probabilistic_al seals batch_bald"
BY_VOTES = "vote_entropy consensus_entropy bald variation_ratio mean_std"
HYBRIDS = "diverse_kmeans cluster_margin suggestive probcover"


def tied(pool):
    """Every sample has the same outputs and a vector of the same length."""
    x = np.sign(data.vectors("normal", ROWS, 64))
    pool.add(range(ROWS), x)
    pool.label([0], [0])
    p = np.tile(np.float32([[0.75, 0.25], [0.25, 0.75]]), (ROWS, 1, 1))
    pool.push(range(ROWS), "m", p, members=2, scores={"d": np.zeros(ROWS)})
    return pool


@pytest.mark.parametrize("strategy", f"{BY_SCORE} {BY_VOTES} {HYBRIDS}".split())
def test_the_seed_breaks_ties_alike_on_any_shards(new_pool, new_sharded_pool, strategy):
    options = {"probabilistic_al": {"gamma": 0}, "probcover": {"radius": 0.1}}.get(strategy, {})
    one, three = tied(new_pool()), tied(new_sharded_pool())
    first, same, other = (
        pool.select(PICKS, strategy, seed=seed, dry_run=True, **options).ids.tolist()
        for pool, seed in ((one, 0), (three, 0), (one, 1))
    )
    assert first == same != other
    assert np.bincount(np.array(first) * 4 // ROWS, minlength=4).min() >= 10


def test_autos_shortlist_of_equally_unsure_samples_comes_from_the_whole_pool(pool):
    p = np.where(np.arange(ROWS)[:, None] % 10, [0.5, 0.5], [0.9, 0.1])
    data.fill(pool, data.vectors("normal", ROWS, 8), p)
    assert pool.select(5, seed=0).ids.max() > 600  # the first 334 rows would fill the shortlist


def test_ties_are_broken_evenly_and_never_outrank_a_score():
    scores = np.array([0.0, 2, 1, 1, 1, 1, 1])
    picks = np.array([Ties(seed).largest(scores, 3) for seed in range(2000)])
    assert (picks[:, 0] == 1).all()
    for place in (1, 2):
        assert np.abs(np.bincount(picks[:, place])[2:] - 400).max() < 70
