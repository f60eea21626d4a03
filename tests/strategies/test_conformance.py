"""What holds for every strategy in the registry."""

import numpy as np
import pytest

import shortlist
from shortlist_server.strategies import STRATEGIES
from support import data

ROWS = 240
IDS = np.arange(ROWS) * 7 + 1000
LABELED = IDS[::12]
X = data.vectors("normal", ROWS, 6)
P = data.probabilities(ROWS, 3, 4)
SCORES = np.random.default_rng(0).random(ROWS)

pytestmark = pytest.mark.parametrize("strategy", STRATEGIES)


def push(pool, rows=slice(None), p=P, scores=SCORES, **options):
    pool.push(IDS[rows], "m", p[rows], members=3, scores={"s": scores[rows]}, **options)


def stocked(pool, x=X, p=P, scores=SCORES):
    pool.add(IDS, x, {"even": np.arange(ROWS) % 2 == 0})
    lists = pool.task == "multilabel"
    pool.label(LABELED, [[n % 4] if lists else n % 4 for n in range(len(LABELED))])
    push(pool, p=p, scores=scores)
    return pool


def picks(pool, strategy, size=12, **options):
    return pool.select(size, strategy, seed=5, dry_run=True, **options).ids.tolist()


def test_picks_distinct_available_samples_and_charges_for_them(any_pool, strategy):
    pool = stocked(any_pool(budget=100))
    pool.exclude(IDS[1:30])
    pool.delete(IDS[31:35])
    first, second = pool.select(20, strategy), pool.select(20, strategy)
    chosen = {*first.ids, *second.ids}
    assert len(chosen) == 40
    assert chosen <= set(IDS) - {*LABELED, *IDS[1:30], *IDS[31:35]}
    assert set(data.column(pool.samples("pending"), "id")) == chosen
    assert (second.budget_left, second.shortfall, second.strategy) == (60, None, strategy)
    assert not np.isnan(second.scores).any()


def test_the_same_seed_gives_the_same_batch_however_the_data_arrived(
    new_pool, new_sharded_pool, strategy
):
    split = new_pool()
    for rows in np.array_split(np.arange(ROWS), 11):
        split.add(IDS[rows], X[rows] + 1)
    shuffled = np.random.default_rng(1).permutation(ROWS)
    split.add(IDS[shuffled], X[shuffled])
    split.label(LABELED[::-1], [n % 4 for n in range(len(LABELED))][::-1])
    for rows in np.array_split(shuffled, 5):
        push(split, rows, if_exists="append")
    expected = picks(stocked(new_pool()), strategy)
    assert picks(split, strategy) == expected
    assert picks(stocked(new_sharded_pool()), strategy) == expected


def test_a_reported_seed_repeats_the_batch(pool, strategy):
    trial = stocked(pool).select(9, strategy, dry_run=True)
    assert pool.select(9, strategy, seed=trial.seed).ids.tolist() == trial.ids.tolist()


def test_where_and_among_narrow_the_candidates(any_pool, strategy):
    chosen = picks(stocked(any_pool()), strategy, where=[("even", "=", False)], among=IDS[100:150])
    assert len(set(chosen)) == 12
    assert set(chosen) <= set(IDS[101:150:2])


def test_takes_what_is_left_and_then_nothing(any_pool, strategy):
    pool = stocked(any_pool(budget=50))
    batch = pool.select(5, strategy, among=IDS[:4])
    assert sorted(batch.ids) == IDS[1:4].tolist()
    assert "3 of 5" in batch.shortfall
    empty = pool.select(1, strategy, among=IDS[:4])
    assert (len(empty), empty.budget_left) == (0, 47)
    assert "0 samples were available" in empty.shortfall


@pytest.mark.parametrize("certain", [False, True])
def test_equal_rows_still_give_distinct_picks(any_pool, strategy, certain):
    row = [1, 0, 0, 0] if certain else [0.4, 0.3, 0.2, 0.1]
    pool = stocked(any_pool(), np.ones_like(X), np.broadcast_to(row, P.shape), np.zeros(ROWS))
    batch = pool.select(30, strategy)
    assert len(set(batch.ids)) == 30
    assert np.isfinite(batch.scores).all()


def test_samples_without_its_arrays_are_counted_and_left_out(pool, strategy):
    stocked(pool).add([1, 2, 3])
    batch = pool.select(ROWS + 3, strategy)
    lacking = 0 if strategy == "random" else 3
    assert (batch.unscored, len(batch)) == (lacking, ROWS - len(LABELED) + 3 - lacking)


def test_a_pool_of_bare_ids_works_or_names_the_remedy(service, pool, strategy):
    pool.add(IDS)
    if service.strategies()[strategy].needs:
        with pytest.raises(shortlist.MissingInput, match=r"needs .*(add|push)\("):
            pool.select(3, strategy)
    else:
        assert len(pool.select(3, strategy)) == 3


def test_a_multilabel_pool_works_or_is_refused_by_name(service, new_pool, strategy):
    pool = stocked(new_pool(task="multilabel", metric="cosine"), p=np.sqrt(P))
    if service.strategies()[strategy].multilabel:
        assert len(set(picks(pool, strategy))) == 12
    else:
        with pytest.raises(shortlist.InvalidInput, match="multilabel"):
            picks(pool, strategy)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_the_scale_of_embeddings_does_not_matter(new_pool, strategy, scale):
    assert picks(stocked(new_pool(), X * scale), strategy) == picks(stocked(new_pool()), strategy)


def test_an_unknown_option_is_refused(pool, strategy):
    with pytest.raises(shortlist.InvalidInput, match="has no option 'colour'"):
        pool.select(1, strategy, colour="red")
