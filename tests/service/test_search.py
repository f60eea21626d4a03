import numpy as np
import pytest

from shortlist_index.knn import search
from support import data, reference
from support.data import column


def found(table, k=10):
    return table["id"].to_numpy().reshape(-1, k)


def index_of(table):
    return table.schema.metadata[b"index"].decode()


@pytest.mark.parametrize("shape", data.SHAPES)
def test_a_small_pool_is_searched_exactly(any_pool, shape):
    x = data.vectors(shape, 3200, 48)
    table = data.fill(any_pool(), x[:3000]).search(x[3000:])
    assert index_of(table) == "flat"
    assert (found(table) == reference.neighbours(x[3000:], x[:3000], 10)).all()


def test_by_id_skips_itself_the_excluded_and_the_filtered(new_pool):
    pool = new_pool(metric="cosine")
    pool.add(list("abcde"), [[1, 0], [2, 0], [3, 0], [3, 4], [0, 1]], {"n": [0, 0, 0, 0, 1]})
    pool.exclude(["b"])
    table = pool.search(ids=["a"], where=[("n", "=", 0)])
    assert column(table, "id") == ["c", "d"]
    assert column(table, "similarity") == pytest.approx([1, 0.6])
    assert len(pool.search(ids=["a"], among=[])) == len(pool.search(ids=[])) == 0


def test_derived_gradients_are_swept(any_pool):
    x, p = data.vectors("normal", 900, 5), data.probabilities(900, 4)
    table = data.fill(any_pool(), x, p).search(ids=range(50), space="gradients")
    gradients = reference.gradients(x, p)
    assert index_of(table) == "sweep"
    assert (found(table) == reference.neighbours(gradients[:50], gradients, 11)[:, 1:]).all()


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        ("embeddings", "far from the origin"),
        ("embeddings", "tight clusters"),
        ("gradients", "outliers"),
    ],
)
@pytest.mark.faiss
def test_a_large_pool_is_searched_on_ivf_with_filters_and_later_writes(pool, space, shape):
    x = data.vectors(shape, 120_200, 15)
    queries, x, ids = x[:200], x[200:], np.arange(120_000)
    side = x[:, 0] > np.median(x[:, 0])

    def write(rows):
        pool.add(rows, x[rows] if space == "embeddings" else None, {"side": side[rows]})
        if space == "gradients":
            pool.push(rows, "m", gradient_embeddings=x[rows], if_exists="append")

    def recall(rows, index="ivf", **options):
        table = pool.search(queries, space=space, **options)
        assert index_of(table) == index
        assert np.isin(found(table), rows).all()
        truth = rows[np.argpartition(reference.squared(queries, x[rows]), 10)[:, :10]]
        return (truth[:, :, None] == found(table)[:, None]).any(2).mean()

    early = ids[:110_000]
    write(early)
    assert recall(early) >= 0.95
    assert recall(early[side[early]], where=[("side", "=", True)]) >= 0.95
    x[:200] = queries
    write(np.concatenate([ids[:200], ids[110_000:]]))
    assert recall(ids) >= 0.95
    assert (found(pool.search(queries, k=1, space=space), 1)[:, 0] == ids[:200]).all()
    assert recall(ids, "flat", exact=True) == 1


@pytest.mark.faiss
def test_ivf_serves_queries_whose_surroundings_are_filtered_out_or_empty(local_pool, monkeypatch):
    monkeypatch.setattr(search, "FLAT_ROWS", 1000)
    rng = np.random.default_rng(0)
    group, topic = rng.integers(10, size=20_000), rng.integers(20, size=20_000)
    x = 2 * rng.normal(size=(10, 16))[group] + rng.normal(size=(10, 20, 16))[group, topic]
    x = np.float32(x + 0.3 * rng.normal(size=x.shape))
    local_pool.add(range(20_000), x, {"group": group})

    def recall(queries, k=10, **options):
        rough, exact = (local_pool.search(queries, k=k, exact=e, **options) for e in (False, True))
        assert (index_of(rough), len(rough)) == ("ivf", k * len(queries))
        return np.mean(
            [np.isin(*pair) for pair in zip(found(exact, k), found(rough, k), strict=True)]
        )

    hidden = x[group == 0][:20]
    assert recall(np.vstack([x[:400], hidden]), where=[("group", "!=", 0)]) >= 0.97
    assert recall(3 * rng.normal(size=(50, 16))) >= 0.97
    assert recall(x[:20], k=1000) >= 0.97
    local_pool.exclude(np.flatnonzero(group == 0))
    assert recall(hidden) >= 0.97
