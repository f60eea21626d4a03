import time
from contextlib import nullcontext

import numpy as np
import pytest
from sklearn.cluster import KMeans

import shortlist
from shortlist.transport import connection
from shortlist_index.dedup import near_duplicates
from support import data, reference
from support.data import column


def with_twins(rows, seed=0):
    """Families of rows at cosines on both sides of 0.95, and of many lengths."""
    rng = np.random.default_rng(seed)
    x = data.vectors("normal", rows // 3, 24)[rng.integers(rows // 3, size=rows)]
    return np.float32((x + 0.17 * rng.normal(size=x.shape)) * rng.uniform(1, 9, (rows, 1)))


def greedy_drops(x, order, threshold):
    kept, drops, unit = [], {}, reference.unit(x)
    for row in order:
        twins = np.flatnonzero(unit[kept] @ unit[row] >= threshold)
        if len(twins):
            drops[row] = kept[twins[0]]
        else:
            kept.append(row)
    return drops


def pairs(table):
    return dict(zip(column(table, "id"), column(table, "duplicate_of"), strict=True))


@pytest.mark.parametrize("kind", ["families", "a slow drift"])
def test_equals_plain_greedy_and_keeps_labeled_samples_first(any_pool, kind):
    angles = np.random.default_rng(0).uniform(0, 0.004, 2400).cumsum()
    x = with_twins(2400) if kind == "families" else np.float32([np.cos(angles), np.sin(angles)]).T
    pool = data.fill(any_pool(), x, labeled=range(2300, 2400))
    pool.exclude(range(5))
    table = pool.duplicates(0.95)
    assert pairs(table) == greedy_drops(x, [*range(2300, 2400), *range(5, 2300)], 0.95)
    unit = reference.unit(x)
    cosines = (unit[table["id"]] * unit[table["duplicate_of"]]).sum(1)
    np.testing.assert_allclose(table["similarity"], cosines, atol=1e-6)


def test_cells_miss_few_twins_across_their_boundaries(new_sharded_pool, monkeypatch):
    monkeypatch.setattr(near_duplicates, "EXACT_PRODUCT", 0)
    x = with_twins(12_000)
    table = data.fill(new_sharded_pool(), x).duplicates(0.95)
    unit, kept = np.float32(reference.unit(x)), np.setdiff1d(range(len(x)), table["id"])
    had, have = (((own @ own.T >= 0.95).sum(1) > 1).sum() for own in (unit, unit[kept]))
    assert table.schema.metadata[b"index"] == b"cells"
    assert b"a few may be missed" in table.schema.metadata[b"note"]
    assert np.isin(table["duplicate_of"], kept).all()
    assert have <= 0.01 * had


def test_a_hundred_thousand_equal_rows_do_not_cost_their_square(new_sharded_pool, monkeypatch):
    compared, possible = [], near_duplicates._possible

    def counted(gauge, rows, askers, block, *rest):
        compared.append(len(askers) * len(block))
        return possible(gauge, rows, askers, block, *rest)

    monkeypatch.setattr(near_duplicates, "_possible", counted)
    x = np.vstack([[[1, 0.5], [1, 0.25]], np.tile([1, 0], (100_000, 1))])  # a chain leads to them
    found = pairs(data.fill(new_sharded_pool(), x).duplicates(0.95))
    assert found == {1: 0} | dict.fromkeys(range(3, 100_002), 2)
    assert sum(compared) < 500 * len(x)


def test_against_finds_leaks_with_filters(new_pool):
    x, train, test = with_twins(900), new_pool(), new_pool()
    train.add(range(600), x[:600], {"odd": np.arange(600) % 2 == 1})
    test.add([f"t{n}" for n in range(300)], x[600:])
    cosines = reference.unit(x[:600]) @ reference.unit(x[600:]).T
    leaks = {n: f"t{cosines[n].argmax()}" for n in range(1, 600, 2) if cosines[n].max() >= 0.95}
    assert pairs(train.duplicates(0.95, test, where=[("odd", "=", True)])) == leaks
    assert len(leaks) > 50


@pytest.mark.parametrize(("rows", "offset"), [(3000, 0), (60_000, 0), (60_000, 1e4)])
def test_clusters_are_as_tight_as_scikit_learns(any_pool, rows, offset):
    x = data.vectors("normal", rows, 6) + np.float32(offset)
    pool = data.fill(any_pool(), x)
    table = pool.clusters(40, seed=1)
    x, groups = np.float64(x), table["cluster"].to_numpy()
    inertia = sum(x[groups == n].var(0).sum() * (groups == n).sum() for n in range(40))
    assert inertia < 1.03 * KMeans(40, random_state=0, max_iter=25).fit(x).inertia_
    assert (column(table, "id"), pool.clusters(40, seed=1)) == (list(range(rows)), table)


def test_curate_evens_out_a_long_tail(any_pool):
    kinds = np.repeat(np.arange(6), [4000, 1000, 400, 200, 100, 60])
    x = 8 * np.eye(6)[kinds] + data.vectors("normal", len(kinds), 6)
    pool = data.fill(any_pool(), x)
    kept = pool.curate(300)["id"].to_numpy()
    assert len(set(kept)) == 300
    assert (
        reference.entropy(np.bincount(kinds[kept]) / 300)
        > reference.entropy(np.bincount(kinds) / len(x)) + 0.4
    )
    assert column(pool.curate(9, among=[4, 2]), "id") == [2, 4]


@pytest.mark.parametrize("rows", [0, 1, 50])
def test_few_or_equal_rows(pool, rows):
    data.fill(pool, np.zeros((50, 3)))
    among = range(rows)
    assert len(pool.duplicates(1, among=among)) == max(0, rows - 1)
    assert len(pool.clusters(1, among=among)) == len(pool.map(among=among)) == rows
    assert len(pool.curate(20, among=among)) == min(rows, 20)


def test_a_job_reports_progress_and_stops_when_cancelled(new_sharded_pool, monkeypatch):
    blocks, possible, steps = [], near_duplicates._possible, []
    monkeypatch.setattr(connection, "progress", lambda *_: nullcontext(steps.append))
    monkeypatch.setattr(near_duplicates, "EXACT_PRODUCT", 0)

    def slow(*arguments):
        blocks.append(time.sleep(0.2))
        return possible(*arguments)

    monkeypatch.setattr(near_duplicates, "_possible", slow)
    pool = data.fill(new_sharded_pool(), data.vectors("normal", 30_000, 32))
    with pytest.raises(shortlist.Timeout):
        pool.duplicates(0.95, timeout=2)
    time.sleep(0.5)
    done = len(blocks)
    time.sleep(0.6)
    assert len(blocks) == done < 50  # of 60
    assert 0 < sum(steps) < 100


def test_mistakes_are_named(new_pool):
    pool, other = data.fill(new_pool(), np.eye(3)), data.fill(new_pool(), np.eye(2))
    for call, message in (
        (lambda: pool.duplicates(95), "expected a cosine"),
        (lambda: pool.duplicates(0.9, other), "3 and 2 dimensions"),
        (lambda: pool.duplicates(0.9, pool), "the pool itself"),
        (lambda: pool.clusters(4), "k is 4; expected 1 to 3"),
        (lambda: pool.curate(1, "best"), "expected 'balanced'"),
    ):
        with pytest.raises(shortlist.InvalidInput, match=message):
            call()


def test_clusters_say_when_they_come_from_a_sample(new_pool):
    for rows, note in ((500, None), (60_000, b"the centroids came from a random 50,000 samples")):
        table = data.fill(new_pool(), data.vectors("normal", rows, 2)).clusters(3)
        assert table.schema.metadata.get(b"note") == note
