"""A sample has one holder, and a batch answers only for what is still its own."""

import time

import numpy as np
import pytest

import shortlist
from shortlist_server.pools.jobs import selection
from support import data, reference
from support.data import column

X, P = data.vectors("normal", 200, 4), data.probabilities(200, 3)


@pytest.fixture
def pool(new_pool):
    return data.fill(new_pool(budget=20), X, P)


def costs(pool):
    listed = pool.batches()
    assert sum(column(listed, "cost")) == pool.status().budget - pool.status().budget_left
    return list(zip(column(listed, "cost"), column(listed, "refunded"), strict=True))


def test_an_expired_batch_does_not_return_what_another_now_holds(pool):
    first = pool.select(10, "margin", name="first", expires_in=0.3)
    pool.label(first.ids[:2], [1, 1])
    time.sleep(0.35)
    assert pool.select(5, "margin", name="second").ids.tolist() == first.ids[2:7].tolist()
    again = pool.select(10, "margin", name="first", expires_in=0.3)
    assert again.table == first.table[:2]
    assert "3 expired or were released or unlabeled, 5 went to another batch" in again.shortfall
    assert (pool.release(batch="first"), costs(pool)) == (0, [(2, 8), (5, 0)])
    pool.label(first.ids[9:], [1], batch="first")  # late, and so charged again
    assert costs(pool) == [(3, 7), (5, 0)]
    assert pool.batch("first").table == first.table


def test_a_loop_runs_again_after_its_samples_were_deleted_or_excluded(pool):
    def loop():
        batch = pool.select(6, name="round", seed=0)
        pool.label(batch.ids, batch.ids % 2, batch=batch.name)
        return batch

    first = pool.select(6, name="round", seed=0)
    pool.exclude(first.ids[:1])
    loop()
    pool.delete(first.ids[1:2])
    pool.exclude(first.ids[2:3])
    before, again = data.everything(pool), loop()
    assert (again.ids.tolist(), data.everything(pool)) == (first.ids[2:].tolist(), before)
    assert "1 were excluded, 1 were deleted" in again.shortfall


def test_an_empty_batch_leaves_its_name_free(service, new_pool):
    pool = new_pool(budget=0)
    assert len(pool.select(5, name="b")) == 0
    pool.add(range(9))
    empty = pool.select(5, name="b")
    assert (len(empty), pool.label(empty.ids, [], batch=empty.name)) == (0, 0)
    with pytest.warns(UserWarning, match="exists with budget=0, so budget=7 was ignored"):
        service.create_pool(pool.name, budget=7)
    pool.set_budget(7)
    assert (len(pool.select(4, name="b")), column(pool.batches(), "name")) == (4, ["b"])


@pytest.mark.parametrize(("call", "state"), [("release", "available"), ("exclude", "excluded")])
def test_a_batch_releases_or_excludes_only_what_it_has_pending(pool, call, state):
    def states():
        return column(pool.samples(among=range(6)), "state")

    pool.select(5, "random", among=range(5), name="b")
    pool.label([0], [1])
    pool.exclude([1])
    pool.release([2])
    pool.select(2, "random", among=[2, 5], name="other")
    assert getattr(pool, call)([], batch="b") == 0
    assert getattr(pool, call)([0, 1, 2, 3], batch="b") == getattr(pool, call)(batch="b") == 1
    assert states() == ["labeled", "excluded", "pending", state, state, "pending"]
    assert costs(pool) == [(2, 3) if call == "release" else (4, 1), (2, 0)]
    with pytest.raises(shortlist.NotFound, match="no batch 'c'"):
        getattr(pool, call)(batch="c")
    with pytest.raises(shortlist.InvalidInput, match="ids is None"):
        getattr(pool, call)()


def test_labels_for_a_batch_must_be_for_its_samples(pool):
    pool.select(3, "random", among=[50, 60, 70], name="b")
    before = data.everything(pool)
    with pytest.raises(shortlist.InvalidInput, match=r"not hand out 2 of these 3 .*first: id 1"):
        pool.label([50, 1, 2], [1, 1, None], batch="b")
    assert data.everything(pool) == before
    assert pool.label([50, 60], [1, 2], batch="b") == 2


def test_a_repeated_offer_does_not_claim_what_a_batch_has_taken(pool):
    stream = pool.stream("live", rate=1)
    assert stream.offer([1, 2, 3], scores=[1, 2, 3]).tolist() == [True] * 3
    pool.label([3], [0], batch="live")
    pool.release([1], batch="live")
    pool.select(1, "random", among=[1])
    assert stream.offer([1, 2, 3], scores=[1, 2, 3]).tolist() == [False, True, True]
    assert costs(pool) == [(2, 1), (1, 0)]


def test_the_order_of_a_list_of_values_is_no_part_of_a_batchs_arguments(pool):
    def select(values, among):
        return pool.select(3, where=[("id", "in", values)], among=among, name="b").table

    assert select([1, 2, 3, 4], [1, 2, 3, 9]) == select([4, 3, 2, 1], [9, 3, 1, 2])
    with pytest.raises(shortlist.Conflict, match="another where"):
        select([1, 2, 3], [1, 2, 3, 9])


def test_picks_that_other_writes_take_are_replaced_and_the_rest_kept(local_pool, monkeypatch):
    pool, sizes, find = data.fill(local_pool, X, labeled=[0]), [], selection.find_strategy

    class Raced:
        """Has two of the first picks labeled as soon as they are made, and one of the next."""

        parse = find("k_center").parse

        def select(self, job, view, size, options):
            picks = find("k_center").select(job, view, size, options)
            sizes.append(size)
            pool.label(picks.rows[: 3 - len(sizes)], [1] * (3 - len(sizes)))
            return picks

    monkeypatch.setattr(selection, "find_strategy", lambda _: Raced())
    batch, greedy = pool.select(50, "k_center"), reference.k_center(X, [0], 53)[0]
    assert batch.ids.tolist() == np.delete(greedy, [0, 1, 50]).tolist()
    assert (batch.shortfall, len(sizes), sizes[1] < 15) == (None, 2, True)
    assert "other writes took some picks" in batch.notes[0]
