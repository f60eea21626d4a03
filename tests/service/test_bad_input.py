"""Each mistake gets an error that names its cause, and changes nothing."""

import numpy as np
import pytest

import shortlist
from support import data

HALVES = [[0.5, 0.5]]
LATE_NAN = np.vstack([np.ones((400_000, 2)), [[np.nan, 1]]])

MISTAKES = {
    r"^add: embeddings has 3 numbers a row, but the pool has 2": lambda p: p.add([9], [[1, 2, 3]]),
    r"^add: embeddings has 1 rows, but there are 2 ids": lambda p: p.add([8, 9], [[1, 2]]),
    r"shape \(2,\); expected \(rows, dimensions\)": lambda p: p.add([8, 9], [1, 2]),
    r"rows of different lengths": lambda p: p.add([8, 9], [[1, 2], [1]]),
    r"expected a dense array of numbers": lambda p: p.add([9], [["a", "b"]]),
    r"at least one number a row": lambda p: p.add([9], np.zeros((1, 0))),
    r"dimensions of embeddings is 20,000": lambda p: p.add([9], np.ones((1, 20_000))),
    r"no direction.*id 9": lambda p: p.add([9], [[0, 0]]),
    r"first: id 400000, value nan": lambda p: p.add(np.arange(len(LATE_NAN)), LATE_NAN),
    r"more than once \(first: 9\)": lambda p: p.add([9, 8, 9]),
    r"ids are strings .* but the pool's are integers": lambda p: p.add(["9"]),
    r"ids must hold values of one type": lambda p: p.add([8, "9"]),
    r"below 2\*\*63": lambda p: p.add(np.array([2**63], np.uint64)),
    r"ids are floats": lambda p: p.add([1.5]),
    r"ids has 1 missing values": lambda p: p.add([9, None]),
    r"expected a list or array": lambda p: p.add("abc"),
    r"'big' holds strings, but in the pool it holds integers": lambda p: p.add(
        [9], None, {"big": ["x"]}
    ),
    r"too large for them": lambda p: p.add([9], None, {"big": [0.5]}),
    r"holds struct": lambda p: p.add([9], None, {"nested": [{"a": 1}]}),
    r"limit is 1,048,576": lambda p: p.add([9], None, {"text": ["x" * 2_000_000]}),
    r"limit is 67,108,864": lambda p: p.add([9], None, {"text": ["x" * 70_000_000]}),
    r"entries in metadata is 300": lambda p: p.add([9], None, {str(n): [n] for n in range(300)}),
    r"^push: 1 of 2 probability rows do not sum to 1 \(first: id 1, sum 4.2\). For logits": (
        lambda p: p.push([0, 1], "n", [[0.5, 0.5], [4, 0.2]])
    ),
    r"outside 0 to 1": lambda p: p.push([0], "n", [[1.5, -0.5]]),
    r"pass both columns": lambda p: p.push([0], "n", [0.5]),
    r"column of zeros": lambda p: p.push([0], "n", logits=[[0.5]]),
    r"pass members=1": lambda p: p.push([0], "n", [HALVES]),
    r"expected \(rows, 3, classes\)": lambda p: p.push([0], "n", HALVES, members=3),
    r"both probabilities and logits": lambda p: p.push([0], "n", HALVES, logits=HALVES),
    r"classes has 3 names": lambda p: p.push([0], "n", HALVES, classes=[1, 2, 3]),
    r"a name twice": lambda p: p.push([0], "n", HALVES, classes=[1, 1]),
    r"not one of the model's classes": lambda p: p.push([0], "n", HALVES, predicted=[5]),
    r"ids but no array": lambda p: p.push([0], "n"),
    r"no rows for the model": lambda p: p.push([], "m", if_exists="replace"),
    r"not in the pool \(first: 77\)": lambda p: p.push([77], "n", HALVES),
    r"more than once \(first: 1\)": lambda p: p.push([1, 1], "n", HALVES * 2),
    r"'m' exists. Pass if_exists": lambda p: p.push([0], "m", HALVES),
    r"classes \[0, 1\]. Match them": lambda p: p.push([0], "m", [[1, 0, 0]], if_exists="append"),
    r"if_exists is 'skip'": lambda p: p.push([0], "m", HALVES, if_exists="skip"),
    r"'proxy' is reserved": lambda p: p.push([0], "proxy", HALVES),
    r"part is \(2, 2\)": lambda p: p.push([0], "n", HALVES, part=(2, 2)),
    r"^label: 1 of 2 ids are not in the pool": lambda p: p.label([1, 77], [0, 0]),
    r"all integers or all strings": lambda p: p.label([1], ["cat"]),
    r"must be integers or strings": lambda p: p.label([1], [0.5]),
    r"id 1 has two labels": lambda p: p.label([1, 1], [0, 1]),
    r'task="multilabel"': lambda p: p.label([1], [[0, 1]]),
    r"^exclude: .*not in the pool": lambda p: p.exclude([1, 77]),
    r"^delete: .*not in the pool": lambda p: p.delete([1, 77]),
    r"no model 'nope'": lambda p: p.delete_model("nope"),
    r"budget is -1": lambda p: p.set_budget(-1),
    r"Did you mean 'k_center'": lambda p: p.select(1, "kcenter"),
    r"no model 'mm'. Did you mean 'm'": lambda p: p.select(1, model="mm"),
    r"backend is 'gpu'; expected 'auto' or": lambda p: p.select(1, "cal", backend="gpu"),
    r"beta is 2.5; expected a whole number from 1 to 50": lambda p: p.select(
        1, "diverse_kmeans", beta=2.5
    ),
    r"NaN or infinite": lambda p: p.select(1, "diverse_kmeans", beta=float("nan")),
    r"size is 0.5; expected a whole number": lambda p: p.select(0.5),
    r"seed is -1": lambda p: p.select(1, seed=-1),
    r"expires_in is 0": lambda p: p.select(1, expires_in=0),
    r"name has 300 characters": lambda p: p.select(1, name="n" * 300),
    r"^select: .*not in the pool": lambda p: p.select(1, among=[77]),
    r"where names 'bigg'.*Did you mean 'big'": lambda p: p.select(1, where=[("bigg", "=", 1)]),
    r"an operator is 'like'": lambda p: p.select(1, where=[("big", "like", 1)]),
    r"holds integers, with \['1'\]": lambda p: p.select(1, where=[("big", "in", ["1"])]),
    r"expected a list of \(field": lambda p: p.select(1, where="big > 1"),
    r"state is 'done'": lambda p: p.samples("done"),
    r"no batch 'nope'": lambda p: p.samples(batch="nope"),
    r"vectors has 3 dimensions": lambda p: p.search([[1, 2, 3]]),
    r"first: row 0, value nan": lambda p: p.search([[np.nan, 1]]),
    r"either vectors= or ids=": lambda p: p.search(),
    r"k is 0": lambda p: p.search(ids=[0], k=0),
    r"searched by ids=": lambda p: p.search([[1, 2]], space="gradients"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_is_named_and_changes_nothing(new_pool, message):
    pool = new_pool(budget=5, metric="cosine")
    pool.add([0, 1, 2], [[1, 0], [0, 1], [1, 1]], {"big": [1, 2, 2**62 + 1]})
    pool.push([0, 1, 2], "m", HALVES * 3)
    pool.label([0], [1])
    before = data.everything(pool)
    with pytest.raises(shortlist.ShortlistError, match=message) as raised:
        MISTAKES[message](pool)
    assert not isinstance(raised.value, shortlist.ServerError)
    assert data.everything(pool) == before
