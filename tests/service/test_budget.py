"""States, labels, batches and what each costs."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist_server.acquisition.declaration import Strategy
from support import data
from support.data import column
from support.servers import eventually


@pytest.fixture
def pool(new_pool):
    pool = new_pool(budget=10)
    pool.add(range(20))
    return pool


def hand_out(pool, ids, **options):
    return pool.select(len(ids), "random", among=ids, **options)


def left(pool):
    return pool.status().budget_left


def test_the_budget_cuts_a_batch_short(pool):
    assert pool.select(7).budget_left == 3
    batch = pool.select(7)
    assert (len(batch), batch.budget_left) == (3, 0)
    assert "budget had 3 left" in batch.shortfall
    assert len(pool.select(1)) == 0
    pool.set_budget(4)
    assert (len(pool.select(1)), left(pool)) == (0, -6)
    pool.set_budget(None)
    assert (len(pool.select(99)), left(pool)) == (10, None)


def test_a_dry_run_changes_nothing(pool):
    before = data.everything(pool)
    batch = pool.select(3, dry_run=True, name="trial")
    assert (len(batch), batch.name, batch.budget_left) == (3, None, 10)
    assert data.everything(pool) == before


def test_a_name_returns_the_same_batch_and_charges_once(pool):
    first = pool.select(4, name="round", where=[("id", "<", 15)])
    pool.label(first.ids, [1] * 4)
    pool.delete(first.ids[:1])
    again, record = pool.select(4, name="round", where=[("id", "<", 15)]), pool.batch("round")
    assert (again.table, again.seed, again.notes) == (first.table[1:], first.seed, first.notes)
    assert (record.table, record.shortfall) == (first.table, None)
    assert left(pool) == 6


@pytest.mark.parametrize(
    "change",
    [
        {"size": 3},
        {"strategy": "random"},
        {"seed": 1},
        {"among": [1, 2]},
        {"where": [("id", ">", 1)]},
        {"expires_in": 5},
        {"model": "m"},
    ],
)
def test_a_name_with_other_arguments_is_refused(pool, change):
    pool.select(2, name="round")
    with pytest.raises(shortlist.Conflict, match=f"another {next(iter(change))}"):
        pool.select(**{"size": 2, "name": "round"} | change)


def test_release_refunds_and_a_late_label_is_charged_again_even_past_the_budget(pool):
    hand_out(pool, [0, 1])
    assert (pool.release([0, 1, 5]), pool.release([0, 1]), left(pool)) == (2, 0, 10)
    hand_out(pool, range(1, 11))
    pool.label([0, 1, 19], [7, 7, 7])
    assert left(pool) == -1
    pool.unlabel([0])
    pool.label([0], [8])
    assert left(pool) == -1


def test_expiry_refunds_what_is_still_pending(pool):
    hand_out(pool, [0, 1, 2], expires_in=1)
    hand_out(pool, [3])
    pool.label([0], ["kept"])
    eventually(lambda: left(pool) == 8)
    assert column(pool.samples("pending"), "id") == [3]
    pool.label([1], ["late"])
    assert left(pool) == 7


def test_an_old_expiry_does_not_touch_a_new_batch(pool):
    hand_out(pool, [0], expires_in=0.2, name="old")
    pool.release([0])
    hand_out(pool, [0], name="new")
    time.sleep(0.3)
    assert column(pool.samples("pending", batch="new"), "id") == [0]
    assert len(pool.samples(batch="old")) == 0


def test_exclude_unlabel_and_delete_refund_nothing(pool):
    hand_out(pool, [0, 1, 2])
    pool.label([1], [5])
    assert (pool.exclude([0, 9]), pool.unlabel([1, 3]), pool.delete([2])) == (2, 1, 1)
    assert (pool.release([0, 9]), left(pool), pool.status().available) == (2, 7, 19)


def test_an_excluded_sample_keeps_its_label_out_of_sight(pool):
    pool.label([0], ["early"])
    pool.exclude([0, 1])
    pool.label([1], ["late"])
    assert len(pool.labels()) == 0
    assert column(pool.samples("excluded"), "label") == ["early", "late"]
    pool.release([0, 1])
    assert column(pool.labels(), "label") == ["early", "late"]


def test_labels_change_only_with_overwrite(pool):
    hand_out(pool, [3], name="b")
    pool.label([3, 1], [0, 1])
    before = pool.labels()
    assert (column(before, "id"), column(before, "batch")) == ([1, 3], [None, "b"])
    assert pool.label([3, 1], [0, 1]) == 0
    with pytest.raises(shortlist.Conflict, match=r"id 3 has 0, got 2.*overwrite=True"):
        pool.label([4, 3], [2, 2])
    assert pool.labels() == before
    pool.label([3], [2], overwrite=True)
    assert column(pool.labels(), "label") == [1, 2]


@pytest.mark.parametrize(
    ("labels", "kept"),
    [
        (["a", "", None], "a"),
        (["a", "  ", float("nan")], "a"),
        ([0, "", None], 0),
        (np.array([2.0, np.nan, np.nan]), 2),
        (pd.Series([2, None, None], dtype="Int64"), 2),
        (pd.Series(["a", None, ""], dtype="category"), "a"),
    ],
)
def test_blanks_leave_a_sample_as_it_is(pool, labels, kept):
    hand_out(pool, [1])
    assert pool.label([0, 1, 2], labels) == 1
    assert column(pool.samples(), "state")[:3] == ["labeled", "pending", "available"]
    assert column(pool.labels(), "label") == [kept]


def test_multilabel_labels_are_sets_and_may_be_empty(new_pool):
    pool = new_pool(task="multilabel")
    pool.add([1, 2, 3])
    pool.label([1, 2, 3], [["b", "a", "b"], [], None])
    assert pool.label([1], [["a", "b"]]) == 0
    assert column(pool.labels(), "label") == [["a", "b"], []]


def test_batches_show_their_progress(pool):
    hand_out(pool, [0, 1, 2], name="first", seed=4)
    pool.label([1], [0])
    (row,) = pool.batches().to_pylist()
    assert [row[key] for key in ("name", "seed", "size", "pending", "labeled")] == [
        "first",
        4,
        3,
        2,
        1,
    ]


def test_concurrent_callers_never_share_a_sample_or_overspend(new_pool):
    pool = data.fill(
        new_pool(budget=333), data.vectors("normal", 600, 4), data.probabilities(600, 3)
    )
    strategies = ["margin", "k_center", "random", "badge"]

    def work(number):
        batch = pool.select(7, strategies[number % 4], name=f"b{number // 8}-{number % 4}")
        pool.add([1000 + number])
        pool.label(batch.ids[:3], [0] * len(batch.ids[:3]))
        return batch.name, tuple(batch.ids)

    with ThreadPoolExecutor(16) as callers:
        batches = set(callers.map(work, range(120)))
    handed = [sample for _, ids in batches for sample in ids]
    assert (len(batches), len(handed), len(set(handed)), left(pool)) == (60, 333, 333, 0)


def test_a_pick_labeled_during_the_selection_is_replaced(new_sharded_pool, monkeypatch):
    pool, select = new_sharded_pool(budget=5), Strategy.select
    pool.add([1, 2, 3])
    pool.push([1, 2, 3], "m", scores={"s": [3, 2, 1]})

    def interrupted(*arguments):
        pool.label([1], [0])  # also shows that no lock is held while computing
        return select(*arguments)

    monkeypatch.setattr(Strategy, "select", interrupted)
    assert (pool.select(2, "score").ids.tolist(), left(pool)) == ([2, 3], 3)
