import numpy as np
import pytest

import shortlist
from support import data, reference

P = data.probabilities(400, 5, 4)
X = data.vectors("normal", 400, 3)
SCORES = [
    "vote_entropy",
    "consensus_entropy",
    "bald",
    "committee_kl",
    "variation_ratio",
    "mean_std",
]


@pytest.mark.parametrize("name", SCORES)
def test_equals_its_definition_as_one_push_or_a_list_of_models(any_pool, name):
    pool, expected = data.fill(any_pool(), X, P), getattr(reference, name)(P)
    np.testing.assert_allclose(data.scores_of(pool, name), expected, atol=1e-6)
    pool.push(range(400), "a", P[:, :3], members=3)
    pool.push(range(400), "b", P[:, 3, ::-1], classes=[3, 2, 1, 0])
    pool.push(range(400), "c", logits=np.log(P[:, 4]))
    np.testing.assert_allclose(data.scores_of(pool, name, model=list("abc")), expected, atol=1e-6)


@pytest.mark.parametrize("name", SCORES)
def test_a_multilabel_score_is_the_mean_over_labels(new_pool, name):
    p = np.sqrt(P)
    each = [getattr(reference, name)(np.stack([1 - own, own], 2)) for own in p.transpose(2, 0, 1)]
    pool = data.fill(new_pool(task="multilabel"), X, p)
    np.testing.assert_allclose(data.scores_of(pool, name), np.mean(each, 0), atol=1e-6)


def test_variation_ratio_breaks_ties_by_consensus_entropy(pool):
    expected = np.lexsort((-reference.consensus_entropy(P), -reference.variation_ratio(P).round(6)))
    assert (
        data.fill(pool, X, P).select(150, "variation_ratio").ids.tolist() == expected[:150].tolist()
    )


def test_label_dispersion_from_predicted_labels_alone(pool):
    pool.add(range(400))
    names = np.array(["w", "x", "y", "z"])[P.argmax(2)]
    pool.push(range(400), "early", predicted=names[:, :4], members=4)
    pool.push(range(400), "last", P[:, 4], classes=list("wxyz"))
    scores = data.scores_of(pool, "label_dispersion", model=["early", "last"])
    np.testing.assert_allclose(scores, reference.variation_ratio(P))
    with pytest.raises(shortlist.MissingInput, match="model 'early' has none"):
        pool.select(1, "bald", model=["early", "last"])


def test_one_model_is_not_a_committee(pool):
    with pytest.raises(shortlist.MissingInput, match="members=T"):
        data.fill(pool, X, P[:, 0]).select(1, "bald")


def test_batch_bald_equals_exhaustive_enumeration(any_pool):
    p = data.probabilities(40, 8, 3)
    batch = data.fill(any_pool(), X[:40], p).select(6, "batch_bald")
    picks, gains = reference.greedy(
        lambda rows: reference.mutual_information(p[rows]), range(40), 6
    )
    assert batch.ids.tolist() == picks
    np.testing.assert_allclose(batch.scores, gains, atol=1e-6)


def test_sampled_configurations_estimate_the_same_information(pool):
    p = data.probabilities(40, 8, 3, sharpness=0.8)
    batch = data.fill(pool, X[:40], p).select(11, "batch_bald", seed=0, configurations=2000)
    assert batch.scores.sum() == pytest.approx(reference.mutual_information(p[batch.ids]), rel=0.02)


@pytest.mark.parametrize("size", [3, 25])
def test_batch_bald_passes_over_the_copies_that_bald_picks(pool, size):
    data.fill(pool, X, np.repeat(data.probabilities(100, 10, 4, sharpness=8), 4, axis=0))
    originals = {
        name: len(set(pool.select(size, name, seed=0, dry_run=True).ids // 4))
        for name in ("bald", "batch_bald")
    }
    assert originals == {"bald": -(-size // 4), "batch_bald": size}
