import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import shortlist
from shortlist_server.acquisition import proxy
from support import data, reference
from support.data import column

Y = np.arange(900) % 3
X = np.float32(3 * np.eye(3, 6)[Y] + data.vectors("normal", 900, 6))


def predictions(pool):
    return column(pool.pseudo_labels(delta=99, model="proxy"), "label")


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e6, 1e9)])
def test_equals_logistic_regression_on_embeddings_of_any_scale(any_pool, scale, offset):
    pool = data.fill(any_pool(), X * scale + offset, labeled=range(90))
    centred = X - np.median(X, axis=0)
    features = np.c_[centred / np.median(np.linalg.norm(centred, axis=1)), np.ones(900)]
    plain = LogisticRegression(C=30, fit_intercept=False, tol=1e-8).fit(features[:90], Y[:90])
    expected = reference.margin(plain.predict_proba(features[90:]))
    np.testing.assert_allclose(data.scores_of(pool, "margin", model="proxy"), expected, atol=0.01)


def test_one_label_for_each_class_is_enough(pool):
    data.fill(pool, X).label([0, 1, 2], ["a", "b", "c"])
    assert np.mean(predictions(pool) == np.array(["a", "b", "c"])[Y[3:]]) > 0.8


def test_with_one_class_it_asks_about_the_others(pool):
    batch = data.fill(pool, X, labeled=[0, 3, 6]).select(30, "margin", model="proxy")
    assert (Y[batch.ids] != 0).all()
    assert "one class" in batch.notes[0]
    assert set(predictions(pool)) == {0}


def test_with_no_labels_only_auto_goes_on(pool):
    data.fill(pool, X)
    with pytest.raises(shortlist.MissingInput, match="no labels to learn from"):
        pool.select(1, "margin", model="proxy")
    assert len(pool.select(3, model="proxy")) == 3


def test_multilabel(new_pool):
    pool, sets = (
        data.fill(new_pool(task="multilabel"), X),
        [np.flatnonzero(r > 1.5).tolist() for r in X[:, :3]],
    )
    pool.label(range(300), sets[:300])
    assert np.mean([a == b for a, b in zip(predictions(pool), sets[300:], strict=True)]) > 0.9


def test_starts_from_the_last_recorded_batch(new_sharded_pool, monkeypatch):
    fit, runs = proxy.fit_logistic, []

    def watched(features, targets, start, *rest):
        runs.append((start, fit(features, targets, start, *rest)))
        return runs[-1][1]

    monkeypatch.setattr(proxy, "fit_logistic", watched)
    pool = data.fill(new_sharded_pool(), X, labeled=[1, 2, 4, 5])
    pool.select(5, "margin", model="proxy", dry_run=True)
    assert pool.select(5, "margin", model="proxy").model == "proxy"
    pool.label([0], [0], overwrite=True)
    pool.select(5, "margin", model="proxy")
    assert not runs[1][0].any()
    assert not runs[2][0][0].any()  # the new class
    assert (runs[2][0][1:] == runs[1][1]).all()


@pytest.mark.parametrize("size", [1e4, 1e12])
def test_a_labeled_outlier_does_not_spoil_it(pool, size):
    x = X.copy()
    x[[5, 500]] *= size
    data.fill(pool, x, labeled=range(60))
    assert np.mean(predictions(pool) == Y[60:]) > 0.9
    assert len(pool.select(10, model="proxy")) == 10
