"""Whose embeddings a call reads, and which model each array comes from."""

import numpy as np
import pytest

import shortlist
from support import data, reference
from support.data import column

X, HIDDEN = data.vectors("normal", 300, 8), data.vectors("tight clusters", 300, 8, seed=1)
P, IDS = data.probabilities(300, 3), np.arange(300)
READS = {
    "search": lambda pool, **model: pool.search(X[:20], k=3, **model),
    "duplicates": lambda pool, **model: pool.duplicates(0.9, **model),
    "clusters": lambda pool, **model: pool.clusters(5, **model),
    "curate": lambda pool, **model: pool.curate(40, **model),
    "map": lambda pool, **model: pool.map(**model),
}


def source(table):
    return table.schema.metadata[b"embedding_source"].decode()


@pytest.mark.parametrize("call", READS)
def test_search_and_curation_read_the_pools_own_unless_a_model_is_named(new_pool, call):
    pool, plain, read = data.fill(new_pool(), X), data.fill(new_pool(), HIDDEN), READS[call]
    before = read(pool)
    pool.push(IDS, "net", P, embeddings=HIDDEN)
    assert (read(pool), source(read(pool))) == (before, "")
    assert (read(pool, model="net"), source(read(pool, model="net"))) == (read(plain), "net")
    assert read(plain) != before


@pytest.mark.parametrize("call", READS)
def test_a_pool_without_embeddings_reads_the_newest_that_there_are(new_pool, call):
    pool = new_pool()
    pool.add(IDS)
    for name, arrays in (("old", {"embeddings": X}), ("new", {"embeddings": HIDDEN})):
        pool.push(IDS, name, **arrays)
    pool.push(IDS, "newest", P)
    found = READS[call](pool)
    assert (found, source(found)) == (READS[call](data.fill(new_pool(), HIDDEN)), "new")


def test_a_named_model_without_embeddings_is_not_passed_over_in_silence(pool):
    table = data.fill(pool, X, P).clusters(3, model="m")
    assert (source(table), table.schema.metadata[b"note"]) == ("", b"model 'm' was not used")


def test_both_pools_give_the_same_kind_of_embeddings_or_the_call_is_refused(new_pool):
    train, test, bare = data.fill(new_pool(), X), data.fill(new_pool(), X[:30]), new_pool()
    train.push(IDS, "net", embeddings=X[::-1])
    assert column(train.duplicates(0.999, against=test), "id") == list(range(30))
    with pytest.raises(shortlist.NotFound, match="no model 'net'"):
        train.duplicates(0.999, against=test, model="net")
    test.push(range(30), "net", P[:30])
    with pytest.raises(shortlist.InvalidInput, match="from model 'net', and the other's from add"):
        train.duplicates(0.999, against=test, model="net")

    bare.add(range(30))
    bare.push(range(29), "net", embeddings=X[:29])
    with pytest.raises(shortlist.InvalidInput, match="from add, and the other's from model 'net'"):
        train.duplicates(0.999, against=bare)
    found = train.duplicates(0.999, against=bare, model="net")
    assert column(found, "id") == list(range(271, 300))
    assert b"1 samples of the other pool lack" in found.schema.metadata[b"note"]


@pytest.mark.parametrize("strategy", ["k_center", "badge", "auto"])
def test_select_reads_the_newest_models_unless_asked_for_the_pools(new_pool, strategy):
    def picks(pool, **options):
        batch = pool.select(10, strategy, seed=0, dry_run=True, **options)
        return batch.ids.tolist(), batch.embedding_source

    pool, plain = data.fill(new_pool(), X, labeled=[0]), data.fill(new_pool(), X, P, [0])
    pool.push(IDS, "net", P, embeddings=HIDDEN, gradient_embeddings=HIDDEN)
    assert picks(pool, embeddings="pool") == picks(plain) != picks(pool)
    assert (picks(plain)[1], picks(pool)[1]) == ("", "net")


def test_the_pools_embeddings_must_exist_and_belong_to_the_batchs_name(pool):
    pool.add(IDS)
    pool.push(IDS, "net", embeddings=X)
    with pytest.raises(shortlist.MissingInput, match="of the pool's own"):
        pool.select(1, embeddings="pool")
    with pytest.raises(shortlist.InvalidInput, match="expected 'pool'"):
        pool.select(1, embeddings="net")
    pool.select(1, name="b")
    assert pool.batch("b").embedding_source == "net"
    with pytest.raises(shortlist.Conflict, match="another embeddings"):
        pool.select(1, name="b", embeddings="pool")


@pytest.mark.parametrize("labeled", [[], range(9)])
@pytest.mark.parametrize("probabilities", [None, P[:30]])
def test_auto_sets_aside_a_model_that_lacks_most_candidates(new_pool, labeled, probabilities):
    pool, plain = (data.fill(new_pool(), X, labeled=labeled) for _ in range(2))
    pool.push(range(30), "net", probabilities, embeddings=HIDDEN[:30])
    batch, expected = (own.select(20, seed=0) for own in (pool, plain))
    assert (batch.table, batch.model) == (expected.table, "proxy" if labeled else None)
    assert (batch.unscored, batch.embedding_source) == (0, "")
    assert "set the model aside" in batch.notes[0]


@pytest.mark.parametrize("order", [1, -1])
def test_each_array_comes_from_the_models_that_have_it(new_pool, order):
    pool, plain = data.fill(new_pool(), X, labeled=[0]), data.fill(new_pool(), HIDDEN, P, [0])
    pool.push(IDS, "v2", embeddings=HIDDEN, scores={"u": X[:, 0]})
    pool.push(IDS, "clf", P, scores={"v": X[:, 1]})
    models = ["v2", "clf"][::order]
    for strategy in ("auto", "badge", "cal", "margin"):
        batch = pool.select(10, strategy, models, seed=0, dry_run=True)
        assert batch.table == plain.select(10, strategy, seed=0, dry_run=True).table
        assert (batch.model, "proxy" in str(batch.notes)) == (models, False)
    for place, score in enumerate("uv"):
        batch = pool.select(5, "score", models, among=IDS[1:], score=score, dry_run=True)
        assert batch.ids.tolist() == reference.top(X[:, place], 5, without=[0])[0].tolist()


def stale(pool):
    pool.push(IDS, "m", P, embeddings=X[::-1])
    pool.label(pool.select(30, "random", seed=0).ids, np.arange(30) % 3)


def two_with_embeddings(pool):
    pool.push(IDS, "a", P, embeddings=HIDDEN)
    pool.push(IDS, "b", P[::-1], embeddings=X[::-1])


@pytest.mark.parametrize("own_embeddings", [True, False])
@pytest.mark.parametrize(
    ("prepare", "strategy", "model"),
    [
        (stale, "auto", None),
        (stale, "margin", "proxy"),
        (lambda pool: pool.push(IDS, "v2", embeddings=X[::-1]), "auto", None),
        (lambda pool: pool.push(IDS, "v2", embeddings=X[::-1]), "auto", "v2"),
        (two_with_embeddings, "badge", ["a", "b"]),
        (two_with_embeddings, "k_center", "a"),
    ],
)
def test_passing_a_batchs_model_back_repeats_it(pool, own_embeddings, prepare, strategy, model):
    pool.add(IDS, X if own_embeddings else None)
    pool.label(range(6), np.arange(6) % 3)
    prepare(pool)
    first = pool.select(20, strategy, model, seed=1)
    pool.release(batch=first.name)
    again = pool.select(20, strategy, first.model, seed=1)
    assert (again.table, again.model) == (first.table, first.model)
    assert again.embedding_source == first.embedding_source


def test_auto_counts_imported_labels_against_a_model_that_cannot_have_seen_them(new_pool):
    def model_after_import(pool):
        pool.label(range(100, 200), IDS[100:200] % 3)
        return pool.select(5, dry_run=True).model

    assert model_after_import(data.fill(new_pool(), X, P)) == "m"  # they may be its training set
    trained = data.fill(new_pool(), X, labeled=range(9))
    trained.push(IDS, "m", P)
    assert model_after_import(trained) == "proxy"
    used = data.fill(new_pool(), X, P)
    used.select(1, among=[0])
    assert model_after_import(used) == "proxy"
