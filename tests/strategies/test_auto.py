import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from shortlist_server.strategies import auto_coverage
from support import data

IMAGES, DIGITS = load_digits(return_X_y=True)
X, FIRST = np.float32(IMAGES / 16), np.arange(40)
P = LogisticRegression(C=30, max_iter=500).fit(X[FIRST], DIGITS[FIRST]).predict_proba(X)


def labeled(pool, x=X, p=P):
    pool.add(range(len(x)), x)
    pool.label(FIRST, DIGITS[FIRST])
    if p is not None:
        pool.push(range(len(x)), "m", p)
    return pool


def accuracy(rows):
    return LogisticRegression(C=30, max_iter=500).fit(X[rows], DIGITS[rows]).score(X, DIGITS)


def test_the_first_batch_finds_every_class_and_says_why(any_pool):
    batch = data.fill(any_pool(), X).select(20, seed=0)
    assert set(DIGITS[batch.ids]) == set(range(10))
    assert "cover the pool" in batch.notes[0]


@pytest.mark.parametrize("even", [P * 0 + 0.1, np.eye(10)[DIGITS]], ids=["uniform", "certain"])
def test_a_model_that_is_equally_sure_of_everything_is_passed_over(new_pool, even):
    bare, ignored = (data.fill(new_pool(), X, p).select(9, seed=0) for p in (None, even))
    assert bare.ids.tolist() == ignored.ids.tolist()


def test_samples_that_came_after_the_model_are_not_left_out_once_they_are_most(pool):
    labeled(pool, X[:300], P[:300]).add(range(300, len(X)), X[300:])
    batch = pool.select(10)
    assert (batch.model, batch.unscored) == ("proxy", 0)


@pytest.mark.parametrize("p", [P, None], ids=["a model", "labels alone"])
def test_beats_the_best_of_ten_random_batches(pool, p):
    batch = labeled(pool, p=p).select(30, seed=0)
    drawn = [np.random.default_rng(seed).choice(range(40, len(X)), 30, False) for seed in range(10)]
    assert accuracy([*FIRST, *batch.ids]) > max(accuracy([*FIRST, *rows]) for rows in drawn)
    assert batch.model == ("proxy" if p is None else "m")


def test_a_model_far_behind_the_labels_gives_way_to_the_proxy_unless_it_is_named(pool):
    labeled(pool)
    for expected in ("m", "m", "proxy"):
        batch = pool.select(15, seed=0)
        assert batch.model == expected
        pool.label(batch.ids, DIGITS[batch.ids])
    assert "30 of the 70 labels came after model 'm'" in batch.notes[0]
    named = pool.select(15, model="m")
    assert (named.model, "older than the latest labels" in named.notes[-1]) == ("m", True)


def test_a_model_of_one_class_does_not_keep_it_there(pool):
    pool.add(range(len(X)), X)
    pool.label([0, 10], [0, 0])
    pool.push(range(len(X)), "m", np.ones((len(X), 1)))
    assert len(set(DIGITS[pool.select(12, seed=0).ids]) - {0}) >= 7


@pytest.mark.parametrize("change", ["scaled and shifted", "overconfident"])
def test_units_and_confidence_do_not_matter(new_pool, change):
    x, p = (
        (X * 1000 + 5000, P)
        if change != "overconfident"
        else (X, P**5 / (P**5).sum(1, keepdims=True))
    )
    plain, changed = (labeled(new_pool(), *arrays).select(20).ids for arrays in ((X, P), (x, p)))
    assert len(np.intersect1d(plain, changed)) >= 19


@pytest.mark.parametrize("with_model", [False, True])
def test_masses_of_copies_and_far_outliers_get_few_picks(pool, with_model):
    rng = np.random.default_rng(0)
    copies = X[100] + 1e-4 * rng.normal(size=(15_000, 64)) * (np.arange(15_000) % 2)[:, None]
    x = np.vstack([X, copies, 1e4 * rng.normal(size=(100, 64))])
    p = np.vstack([P, np.full((15_100, 10), 0.1)])  # the model is least sure of all those
    picks = (labeled(pool, x, p) if with_model else data.fill(pool, x)).select(20, seed=0).ids
    assert (picks >= len(X)).sum() <= 2
    assert len(set(DIGITS[picks[picks < len(X)]])) >= 8


def test_an_open_batch_is_not_repeated_from_near_twins(pool):
    twins = X + 0.02 * data.vectors("normal", *X.shape)
    labeled(pool, np.vstack([X, twins]), np.vstack([P, P]))
    first, second = pool.select(20), pool.select(20)
    assert not set(first.ids % len(X)) & set(second.ids % len(X))


def test_a_large_batch_of_wide_vectors_goes_by_regions(new_sharded_pool, monkeypatch):
    monkeypatch.setattr(auto_coverage, "_ONE_REGION", 500)
    batch = labeled(new_sharded_pool(), np.tile(X, 17)).select(100, seed=0)
    assert (len(set(batch.ids)), set(DIGITS[batch.ids])) == (100, set(range(10)))
    assert "region" in batch.notes[-1]


def test_sampling_the_labels_is_noted(local_pool, monkeypatch):
    monkeypatch.setattr(auto_coverage, "_MOST_COVERING", 20)
    pool = data.fill(local_pool, data.vectors("normal", 99, 4), labeled=range(30))
    assert "20 of the 30 labeled samples stood for them all" in pool.select(5).notes
