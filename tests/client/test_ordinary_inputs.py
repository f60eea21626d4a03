"""What users pass without a second thought is stored as they meant it."""

import io
import math
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import shortlist
from shortlist.transport import upload
from support.data import column

Y = np.array([[0, 0, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0]])
INDICATORS = {
    "integers": Y,
    "booleans": Y.astype(bool),
    "floats": Y.astype("f4"),
    "torch": torch.tensor(Y),
    "sparse": csr_array(Y),
    "pandas": pd.DataFrame(Y),
    "polars": pl.Series(Y),
    "arrow": pa.FixedSizeListArray.from_arrays(Y.ravel(), 4),
}


@pytest.fixture
def tags(new_pool):
    pool = new_pool(task="multilabel")
    pool.add(range(3))
    return pool


@pytest.mark.parametrize("kind", INDICATORS)
def test_a_matrix_of_0_and_1_holds_indicators(tags, kind):
    tags.label(range(3), INDICATORS[kind])
    assert column(tags.labels(), "label") == [[2], [1, 3], []]


def test_a_frames_columns_or_classes_name_the_indicators(tags):
    tags.label(range(3), pd.DataFrame(Y, columns=list("abcd")))
    assert column(tags.labels(), "label") == [["c"], ["b", "d"], []]
    tags.push(range(3), "first", predicted=Y, classes=list("abcd"))
    tags.push(range(3), "second", predicted=Y[:, ::-1], classes=list("dcba"))
    assert column(tags.forgetting(["first", "second"]), "unforgettable") == [True] * 3


def test_nested_lists_are_classes_and_other_matrices_are_refused(tags):
    for wrong in (Y * 2, Y / 2, np.where(Y, "a", "b")):
        with pytest.raises(shortlist.InvalidInput, match="must hold 0 or 1"):
            tags.label(range(3), wrong)
    tags.label(range(3), [[0, 1], [1, 0], [1, 1]])
    assert column(tags.labels(), "label") == [[0, 1], [0, 1], [1]]


def test_a_set_has_no_order_to_name_columns_by(pool):
    pool.add([1])
    with pytest.raises(shortlist.InvalidInput, match="classes is a set"):
        pool.push([1], "m", [[0.1, 0.9]], classes={"cat", "dog"})


RECORD = st.fixed_dictionaries(
    {},
    optional={
        "text": st.none() | st.text("ab", max_size=2),
        "n": st.none() | st.integers(0, 3) | st.just(0.5),
        "tags": st.none() | st.lists(st.integers(0, 2), max_size=2),
    },
)


@given(st.lists(st.dictionaries(st.integers(0, 6), RECORD, min_size=1), max_size=4), st.booleans())
def test_records_change_only_the_fields_that_they_have(service, writes, in_batches):
    pool, expected = service.create_pool("records"), {}
    try:
        for write in writes:
            if in_batches:
                pool.add_batches(([id], [[id]], [record]) for id, record in write.items())
            else:
                pool.add(list(write), [[id] for id in write], list(write.values()))
            for id, record in write.items():
                expected[id] = expected.get(id, {}) | record
        for row in pool.samples().to_pylist():
            record = expected.pop(row["id"])
            assert all(row.get(name) == record.get(name) for name in ("text", "n", "tags"))
            assert column(pool.search([row["id"]], k=1), "id") == [row["id"]]
        assert not expected
    finally:
        service.delete_pool("records")


def test_records_keep_fields_across_chunks_and_in_a_stream(pool, monkeypatch):
    monkeypatch.setattr(upload, "CHUNK_BYTES", 100)
    pool.add(range(50), metadata={"a": range(50), "b": ["old"] * 50})
    pool.add(range(50), metadata=[{"b": "new"} if n % 7 else {"a": None} for n in range(50)])
    pool.stream("s", 1).offer([1, 2], scores=[1, 1], metadata=[{"a": -1}, {"b": "s"}])
    assert column(pool.samples(), "a") == [None, -1, *(n if n % 7 else None for n in range(2, 50))]
    assert column(pool.samples(), "b")[:8] == ["old", "new", "s", *["new"] * 4, "old"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_column_of_blanks_has_no_type(new_pool, order):
    frames = [pd.read_csv(io.StringIO(f"n,note\n1,{text}\n")) for text in ("", "hi")][::order]
    apart, together = new_pool(), new_pool()
    for id, frame in enumerate(frames):
        apart.add([id], None, frame)
    together.add_batches(([id], None, frame) for id, frame in enumerate(frames))
    assert column(apart.samples(), "note") == [None, "hi"][::order]
    assert together.samples() == apart.samples()
    with pytest.raises(shortlist.InvalidInput, match="earlier in this write it holds strings"):
        together.add_batches([([5], None, {"x": ["a"]}), ([6], None, {"x": [1]})])


def test_categories_of_polars(pool):
    names = pl.Series(["b", None, "a"], dtype=pl.Categorical)
    lists = pl.Series([["b"], [], None], dtype=pl.List(pl.Categorical))
    pool.add(range(3), metadata=pl.DataFrame({"c": names, "l": lists}))
    pool.label(range(3), pl.concat([names[:1], names[1:]]).cast(pl.Enum(["a", "b"])))
    found = pool.samples().to_pydict()
    assert found["c"] == found["label"] == ["b", None, "a"]
    assert found["l"] == [["b"], [], None]


@pytest.mark.parametrize(
    "one_column", [pd.DataFrame, pl.DataFrame, pa.table, lambda own: np.array([own["x"]]).T]
)
def test_a_frame_of_one_column_is_that_column(pool, one_column):
    ids = one_column({"x": [5, 6]})
    pool.add(ids)
    pool.label(ids, one_column({"x": ["a", "b"]}))
    assert column(pool.samples(among=ids), "label") == ["a", "b"]
    with pytest.raises(shortlist.InvalidInput, match="a frame of 2 columns"):
        pool.label(ids, pd.DataFrame({"x": [1, 2], "y": [1, 2]}))


@pytest.mark.parametrize(
    "kind", [list, np.array, pd.Series, lambda ids: pa.array([id.bytes for id in ids], pa.uuid())]
)
def test_uuids_are_their_usual_text(pool, kind):
    ids = [uuid.UUID(int=number) for number in (0, 1 << 100)]
    pool.add(kind(ids))
    pool.label([str(ids[1])], [1])
    assert column(pool.samples(where=[("id", "=", ids[1])]), "label") == [1]
    assert column(pool.samples(), "id") == list(map(str, ids))


@pytest.mark.parametrize("seconds", [math.inf, 1e30])
def test_an_endless_timeout_is_none(pool, seconds):
    pool.add([1], [[1.0]])
    pool.push([1], "m", [[1.0]], timeout=seconds)
    assert len(pool.clusters(1, timeout=seconds)) == 1
    assert len(pool.select(1, timeout=seconds, expires_in=math.inf)) == 1


@pytest.mark.parametrize(("names", "classes"), [([1, 0], None), (["dog", "cat"], ["cat", "dog"])])
def test_a_frame_of_probabilities_goes_by_its_column_names(pool, names, classes):
    pool.add([1])
    pool.push([1], "m", pd.DataFrame([[1.0, 0.0]], columns=names), classes=classes)
    assert column(pool.pseudo_labels(), "label") == names[:1]
