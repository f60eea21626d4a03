"""EGL, suggestive annotation, McPAL, MAL, robust k-center and stochastic batches."""

import numpy as np
import pytest

import shortlist
from shortlist_server.acquisition import covering
from shortlist_server.strategies import probabilistic_al, suggestive
from support import data, reference

X, P = data.vectors("normal", 600, 5), data.probabilities(600, 4)


def test_egl_equals_the_expected_length_of_explicit_gradients(any_pool):
    scores = data.scores_of(data.fill(any_pool(), X, P), "egl")
    np.testing.assert_allclose(scores, reference.egl(X, P), rtol=1e-6)


@pytest.mark.parametrize("uncertainty", ["margin", "bald", "pushed"])
def test_suggestive_covers_the_whole_pool_from_the_most_uncertain(any_pool, uncertainty):
    p = data.probabilities(600, 3, 4) if uncertainty == "bald" else P
    pool, options = data.fill(any_pool(), X, p), {}
    scores = -np.float64(X[:, 0]) if uncertainty == "pushed" else getattr(reference, uncertainty)(p)
    if uncertainty == "pushed":
        pool.push(range(600), "scores alone", scores={"u": X[:, 0]})
        options = {"score": "u", "largest": False}
    value = reference.coverage(reference.unit(X) @ reference.unit(X).T)
    picks, gains = reference.greedy(value, reference.top(scores, 250)[0], 25)
    batch = pool.select(25, "suggestive", **options)
    assert batch.ids.tolist() == picks
    np.testing.assert_allclose(batch.scores, gains, rtol=1e-4)


def test_large_pools_and_batches_say_what_they_left_out(new_sharded_pool, monkeypatch):
    monkeypatch.setattr(suggestive, "EXACT_ROWS", 100)
    monkeypatch.setattr(suggestive, "_SAMPLE_ROWS", 300)
    monkeypatch.setattr(covering, "_MOST_CANDIDATES", 200)
    monkeypatch.setattr(probabilistic_al, "EXACT_ROWS", 100)
    pool = data.fill(new_sharded_pool(), X, P)
    batch = pool.select(50, "suggestive", dry_run=True)
    assert len(set(batch.ids)) == 50
    assert "random 300 of the 600" in batch.notes[0]
    assert "region" in batch.notes[1]
    assert "100 lowest margins" in pool.select(5, "probabilistic_al").notes[0]


def test_probabilistic_al_equals_its_definition(any_pool):
    pool = data.fill(any_pool(), X, P, labeled=range(100))
    gamma = 599 * np.log(599 / 2e-12) / (4 * 600 * np.float64(X).var(0).sum())
    for options, used in (({}, gamma), ({"gamma": 0.2}, 0.2)):
        scores = data.scores_of(pool, "probabilistic_al", **options)
        np.testing.assert_allclose(scores, reference.mcpal(X, P, range(100), used)[100:], atol=1e-9)
    density = np.exp(-0.2 * reference.squared(X, X)).mean(1)[100:]
    weighted = data.scores_of(pool, "probabilistic_al", gamma=0.2, density=True)
    np.testing.assert_allclose(weighted, scores * density, rtol=1e-5)


def test_mal_takes_the_highest_entropy_among_those_that_look_unlabeled(pool):
    pool.add(range(4))
    p = [[0.9, 0.1], [0.7, 0.3], [0.6, 0.4], [0.5, 0.5]]
    pool.push(range(4), "m", p, scores={"d": [0.1, 0.4, 0.6, 0.9]})
    assert pool.select(1, "mal", dry_run=True).ids.tolist() == [1]
    assert pool.select(3, "mal").ids.tolist() == [2, 1, 0]


@pytest.mark.parametrize("space", ["embeddings", "gradients"])
@pytest.mark.parametrize("labeled", [[], [0, 1, 2]])
def test_robust_k_center_sets_the_farthest_aside(any_pool, labeled, space):
    x, p = data.vectors("outliers", 20_000, 3), data.probabilities(20_000, 2)
    pool = data.fill(any_pool(), x, p, labeled)
    batch = pool.select(30, "k_center", outliers=0.02, space=space, seed=0)
    x = reference.gradients(x, p) if space == "gradients" else np.float64(x)
    far = reference.squared(x, x[labeled] if labeled else [x.mean(0)]).min(1)
    kept = np.sort(np.argsort(-far)[int(0.02 * (len(x) - len(labeled))) :])
    covered = np.searchsorted(kept, labeled or batch.ids[:1])
    picks = kept[reference.k_center(x[kept], covered, 29)[0]]
    assert (batch.ids[:29] if labeled else batch.ids[1:]).tolist() == picks.tolist()


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, [1, 2, 4]),
        ({"temperature": 0.5}, [1, 4, 16]),
        ({"temperature": 1, "largest": False}, [4, 2, 1]),
    ],
)
def test_a_temperature_draws_in_proportion_to_a_power_of_the_score(pool, options, weights):
    pool.add(range(60_000))
    pool.push(range(60_000), "m", scores={"s": np.tile([1, 2, 4], 20_000)})
    shares = np.bincount(pool.select(2000, "score", seed=0, **options).ids % 3) / 2000
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.03)


def test_a_stochastic_batch_does_not_depend_on_the_shards(new_pool, new_sharded_pool):
    one, three = (
        data.fill(make(), X, P).select(40, "entropy", temperature=1, seed=3)
        for make in (new_pool, new_sharded_pool)
    )
    assert one.table == three.table
    np.testing.assert_allclose(one.scores, reference.entropy(P)[one.ids])


def test_a_temperature_refuses_negative_scores(pool):
    data.fill(pool, X).push(range(600), "m", scores={"s": X[:, 0]})
    with pytest.raises(shortlist.InvalidInput, match="scores of 0 or more"):
        pool.select(1, "score", temperature=1)


def test_badge_scales_embeddings_by_a_pushed_score(pool):
    data.fill(pool, X).push(range(600), "m", scores={"loss": P[:, 0]})
    batch = pool.select(20, "badge", score="loss", seed=1, dry_run=True)
    pool.push(range(600), "explicit", gradient_embeddings=X * P[:, :1])
    assert batch.ids.tolist() == pool.select(20, "badge", seed=1).ids.tolist()
