"""Pseudo-labels and forgetting events."""

import numpy as np
import pytest

import shortlist
from support import data, reference
from support.data import column


def test_the_threshold_of_pseudo_labels_decays_and_nothing_is_stored(any_pool):
    pool, p = any_pool(), [[0.99, 0.01], [0.001, 0.999], [0.6, 0.4], [1, 0], [1, 0], [1, 0]]
    pool.add(range(6))
    pool.push(range(6), "m", p, classes=["z", "a"])
    pool.label([4], ["a"])
    pool.exclude([5])
    before = data.everything(pool)
    table = pool.pseudo_labels(delta=0.06, decay=0.01)
    assert (column(table, "id"), column(table, "label")) == ([0, 1, 3], ["z", "a", "z"])
    assert column(table, "entropy") == pytest.approx(reference.entropy(p)[[0, 1, 3]], abs=1e-6)
    assert column(pool.pseudo_labels(0.06, 0.01, round=1), "id") == [1, 3]
    assert column(pool.pseudo_labels(0.06, 0.01, round=7), "id") == []
    assert data.everything(pool) == before


EPOCHS = {"steady": "aaaaa", "late": "bbbaa", "twice": "ababa", "never": "bbcbb", "once": "baabb"}


@pytest.mark.parametrize("as_members", [False, True])
def test_forgetting_counts_only_right_to_wrong(any_pool, as_members):
    pool, ids = any_pool(), [*EPOCHS, "unlabeled"]
    rows = [list(history) for history in (*EPOCHS.values(), "aaaaa")]
    pool.add(ids)
    pool.label(list(EPOCHS), ["a"] * 5)
    if as_members:
        pool.push(ids, "all", predicted=rows, members=5)
    for epoch in range(0 if as_members else 5):
        pool.push(ids, f"e{epoch}", predicted=[row[epoch] for row in rows])
    assert pool.forgetting(None if as_members else [f"e{n}" for n in range(5)]).to_pydict() == {
        "id": ["never", "twice", "once", "steady", "late"],
        "label": ["a"] * 5,
        "events": [0, 2, 1, 0, 0],
        "learned": [False, True, True, True, True],
        "unforgettable": [False, False, False, True, True],
    }


def test_a_multilabel_prediction_is_right_only_as_a_whole(new_pool):
    pool = new_pool(task="multilabel")
    pool.add([1, 2])
    pool.label([1, 2], [["a", "b"], []])
    pool.push([1, 2], "first", [[0.9, 0.8], [0.1, 0.2]], classes=["a", "b"])
    pool.push([1, 2], "second", predicted=[["a"], []])
    assert column(pool.forgetting(["first", "second"]), "events") == [1, 0]


def test_classes_that_cannot_be_the_labels_are_refused(pool):
    pool.add([1])
    pool.label([1], ["cat"])
    pool.push([1], "m", [[[1, 0], [0, 1]]], members=2)
    with pytest.raises(shortlist.InvalidInput, match="without classes="):
        pool.forgetting()


@pytest.mark.parametrize("labels", [["cat", "dog"], [1, 2]])
def test_a_call_that_needs_the_names_of_the_classes_asks_for_them(pool, labels):
    pool.add(range(4), np.eye(4))
    pool.label([0, 1], labels)
    for name in "ab":
        pool.push(range(4), name, [[1.0, 0.0]] * 4)
    assert len(pool.select(1, "bald", ["a", "b"], dry_run=True)) == 1  # this needs no names
    for call in (
        pool.pseudo_labels,
        lambda: pool.forgetting(["a", "b"]),
        lambda: pool.select(1, "bald", ["a", "proxy"]),
    ):
        with pytest.raises(shortlist.InvalidInput, match="pushed without classes="):
            call()
    pool.push(range(4), "named", [[1.0, 0.0]] * 4, classes=labels)
    assert column(pool.pseudo_labels(), "label") == [labels[0]] * 2


def test_named_classes_may_lack_a_label_but_must_be_of_its_type(pool):
    pool.add(range(4))
    pool.label([0, 1], [0, 2])
    pool.push(range(4), "m", [[1.0, 0.0]] * 4, classes=[0, 1])
    pool.label([2], [1])
    table = pool.pseudo_labels()
    assert column(table, "label") == [0]
    assert b"older than the latest labels" in table.schema.metadata[b"note"]
    pool.push(range(4), "text", [[1.0, 0.0]] * 4, classes=["0", "1"])
    with pytest.raises(shortlist.InvalidInput, match="classes= that name the labels"):
        pool.pseudo_labels()
