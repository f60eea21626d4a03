"""Agreement with scikit-activeml, where it follows the papers."""

import numpy as np
import pytest

from support import data

oracle = pytest.importorskip("skactiveml.pool")  # `make test-gpu` may run without it
ParzenWindowClassifier = pytest.importorskip("skactiveml.classifier").ParzenWindowClassifier

X = np.float64(data.vectors("normal", 200, 3))
Y = np.where(np.arange(200) < 40, np.arange(200) % 3, np.nan)
COMMITTEE = data.probabilities(200, 5, 3)


@pytest.fixture
def parzen():
    return ParzenWindowClassifier(classes=[0, 1, 2], metric_dict={"gamma": 0.7}).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "options", "strategy"),
    [
        ("least_confidence", {}, oracle.UncertaintySampling("least_confident")),
        ("margin", {}, oracle.UncertaintySampling("margin_sampling")),
        ("entropy", {}, oracle.UncertaintySampling("entropy")),
        ("cal", {}, oracle.ContrastiveAL(nearest_neighbors_dict={"n_neighbors": 10})),
        ("probabilistic_al", {"gamma": 0.7}, oracle.ProbabilisticAL()),
    ],
)
def test_single_model_scores(pool, parzen, name, options, strategy):
    theirs = strategy.query(X, Y, parzen, return_utilities=True)[1][0, 40:]
    data.fill(pool, X, parzen.predict_proba(X), range(40))
    np.testing.assert_allclose(data.scores_of(pool, name, **options), theirs, rtol=1e-4, atol=1e-6)


def test_committee_scores(pool):
    members, votes = np.float64(COMMITTEE).transpose(1, 0, 2), COMMITTEE.argmax(2)
    data.fill(pool, X, COMMITTEE)
    for name, theirs in (
        ("bald", oracle.average_kl_divergence(members)),
        ("vote_entropy", oracle.vote_entropy(votes, [0, 1, 2])),
        ("variation_ratio", oracle.variation_ratios(votes)),
    ):
        np.testing.assert_allclose(data.scores_of(pool, name), theirs, atol=1e-6, err_msg=name)


def test_k_center(pool):
    batch = data.fill(pool, X, labeled=range(40)).select(30, "k_center")
    assert batch.ids.tolist() == oracle.CoreSet().query(X, Y, batch_size=30).tolist()
