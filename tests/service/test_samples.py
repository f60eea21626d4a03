"""Pools, `add`, metadata and filters."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import shortlist
from support import data
from support.data import column

FRAME = pd.DataFrame(
    {
        "lang": ["en", "de", None, "en", "fr"],
        "year": [2019, 2020, 2021, 2022, 2023],
        "rating": [0.5, None, 2.0, 3.5, 1.0],
        "ok": [True, False, True, True, False],
        "day": [dt.date(2024, 1, n) for n in range(1, 6)],
    }
)


def test_pools_are_created_once_listed_and_deleted(service):
    service.create_pool("../odd; name'", budget=3, metric="cosine").add([1])
    assert service.create_pool("../odd; name'", budget=9, metric="cosine").status().budget == 3
    with pytest.raises(shortlist.Conflict, match="metric='cosine'"):
        service.create_pool("../odd; name'")
    assert [pool.name for pool in service.pools()] == ["../odd; name'"]
    service.delete_pool("../odd; name'")
    with pytest.raises(shortlist.NotFound, match="no pool"):
        service.pool("../odd; name'")


def test_an_update_keeps_what_it_leaves_out(pool):
    pool.add(["a", "b"], [[0], [10]], {"text": ["x", "y"], "n": [1, 2]})
    pool.label(["b"], [1])
    pool.add(["c", "b"], metadata={"text": ["z", None]})
    pool.add(["a"], [[20]], {"n": [1.5]})
    assert pool.samples().drop_columns("batch").to_pydict() == {
        "id": ["a", "b", "c"],
        "state": ["available", "labeled", "available"],
        "label": [None, 1, None],
        "n": [1.5, 2, None],
        "text": ["x", None, "z"],
    }
    assert column(pool.search([[0]]), "distance") == [10, 20]


@pytest.mark.parametrize("ids", [[-(2**63), 2**63 - 1, 0], ["007", "7", "é\0\n"]])
def test_a_deleted_id_comes_back_as_a_new_sample(pool, ids):
    pool.add(ids, metadata={"n": [1, 2, 3]})
    pool.label(ids[:1], ["old"])
    pool.push(ids, "m", scores={"s": [1, 2, 3]})
    pool.delete(ids[:1])
    with pytest.raises(shortlist.NotFound):
        pool.label(ids[:1], ["new"])
    pool.add(ids[:1])
    assert pool.samples().select(["id", "label", "n"]).to_pylist()[-1] == {
        "id": ids[0],
        "label": None,
        "n": None,
    }
    assert pool.select(3, "score").unscored == 1


def test_metadata_comes_back_as_it_went_and_never_hides_a_results_own_column(pool):
    fields = {
        "score": [7],
        "state": ["Ohio"],
        "tags": [["a", "b"]],
        "at": [dt.datetime(2024, 5, 1, 12, tzinfo=dt.UTC)],
        "local": [dt.datetime(2024, 5, 1, 12)],
    }
    pool.add([1], metadata=fields)
    picked = pool.select(1, where=[("state", "=", "Ohio")]).table.to_pydict()
    assert picked == {"id": [1], **fields, "score": [0], "metadata.score": [7]}
    assert column(pool.samples(), "metadata.state") == ["Ohio"]


@pytest.mark.parametrize(
    "where",
    [
        [("lang", "=", "en"), ("year", ">=", 2020)],
        [("lang", "!=", "en")],
        [("lang", "in", ["de", "fr"])],
        [("lang", "not in", {"de"})],
        [("year", "in", [])],
        [("year", "<", 2020.5)],
        [("rating", "<=", 2), ("ok", "==", True)],
        [("rating", "in", [1, 2])],
        [("day", ">", dt.date(2024, 1, 3))],
        [[("lang", "=", "de")], [("year", ">", 2021), ("ok", "=", True)]],
    ],
)
def test_where_agrees_with_pyarrow(pool, tmp_path, where):
    pool.add(range(5), metadata=FRAME)
    FRAME.assign(id=range(5)).to_parquet(tmp_path / "t.parquet")
    expected = column(pq.read_table(tmp_path / "t.parquet", filters=where), "id")
    assert column(pool.samples(where=where), "id") == expected
    assert sorted(pool.select(5, where=where).ids) == expected


def test_where_takes_dates_as_text_and_none_for_missing(pool):
    pool.add(range(5), metadata=FRAME)
    assert column(pool.samples(where=[("day", ">=", "2024-01-05")]), "id") == [4]
    assert column(pool.samples(where=[("lang", "=", None)]), "id") == [2]


def test_many_overlapping_writes_read_back_as_the_newest_of_each(pool):
    rng, expected = np.random.default_rng(0), np.zeros(6000, int)
    pool.add(range(6000))
    for step in range(1, 7):  # too few to be merged
        ids = rng.choice(6000, 900, replace=False)
        pool.add(ids, metadata={"step": [step] * 900})
        expected[ids] = step
    assert pool.samples()["step"].fill_null(0).to_pylist() == expected.tolist()


def test_large_and_uneven_rows_go_in_and_out_whole(pool):
    ids = [f"id-{n}" for n in np.random.default_rng(0).permutation(150_000)]
    texts = ["x" * 900_000] * 90 + [""] * (len(ids) - 90)
    pool.add(ids, metadata={"text": texts})
    pool.label(ids[::-1], np.arange(len(ids)))
    listed = pool.samples()
    assert (column(listed, "id"), column(listed, "text")) == (ids, texts)
    assert column(pool.labels(), "label") == list(range(len(ids)))[::-1]


def test_an_empty_pool_answers_everything(pool):
    assert (pool.add([]), pool.label([], []), pool.exclude([])) == (0, 0, 0)
    assert data.everything(pool)[1:] == ([], [], [], [])
    assert pool.select(1).ids.tolist() == []
    assert pool.labels().column_names == ["id", "label", "batch", "labeled_at"]
