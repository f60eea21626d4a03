import numpy as np
import pytest

import shortlist
from support import data, reference


@pytest.mark.parametrize("name", ["least_confidence", "margin", "entropy"])
def test_equals_its_definition(any_pool, name):
    p = np.tile(data.probabilities(700, 6), (3, 1))
    pool = data.fill(any_pool(), data.vectors("normal", len(p), 2), p, labeled=[4, 5])
    pool.select(1, name, among=range(50), dry_run=True)  # caches some of the scores
    batch = pool.select(100, name)
    picks, scores = reference.top(getattr(reference, name)(p), 100, without=[4, 5])
    assert (batch.ids % 700).tolist() == (picks % 700).tolist()  # rows 700 apart are equal
    assert len(set(batch.ids)) == 100
    np.testing.assert_allclose(batch.scores, scores, rtol=1e-12)


def test_a_replaced_model_is_not_served_from_a_cache(pool):
    pool.add([1, 2])
    for rows, expected in (([[0.5, 0.5], [1, 0]], 1), ([[1, 0], [0.5, 0.5]], 2)):
        pool.push([1, 2], "m", rows, if_exists="replace")
        assert pool.select(1, "margin", dry_run=True).ids[0] == expected


def test_models_are_averaged_by_the_names_of_their_classes(pool):
    pool.add([1])
    pool.push([1], "a", [[0.9, 0.1]], classes=["dog", "cat"])
    pool.push([1], "b", [[0.2, 0.3, 0.5]], classes=["cat", "dog", "ant"])
    batch = pool.select(1, "entropy", model=["a", "b"])
    assert batch.scores == pytest.approx([reference.entropy([0.6, 0.15, 0.25])])
    assert batch.model == ["a", "b"]


def test_a_multilabel_score_is_the_mean_over_labels(new_pool):
    pool = new_pool(task="multilabel")
    pool.add([1])
    pool.push([1], "m", logits=[[0.0, np.log(9)]])
    expected = {"least_confidence": 0.3, "margin": 0.6, "entropy": (0.6931 + 0.3251) / 2}
    for name, score in expected.items():
        assert pool.select(1, name, dry_run=True).scores == pytest.approx([score], abs=1e-4)


def test_a_pushed_score_is_ranked_either_way_in_full_precision(pool):
    pool.add(["a", "b", "c"])
    pool.push(["a", "b", "c"], "m", scores={"time": [2e9 + 1, 2e9 + 2, 2e9], "loss": [0, 0, 1]})
    assert pool.select(3, "score", score="time", dry_run=True).ids.tolist() == ["b", "a", "c"]
    lowest = pool.select(2, "score", score="time", largest=False, dry_run=True)
    assert (lowest.ids.tolist(), lowest.scores.tolist()) == (["c", "a"], [2e9, 2e9 + 1])
    with pytest.raises(shortlist.MissingInput, match=r"score=NAME.*loss, time"):
        pool.select(1, "score")
    with pytest.raises(shortlist.MissingInput, match="Did you mean 'loss'"):
        pool.select(1, "score", score="los")


def test_random_is_uniform(pool):
    pool.add(range(10))
    drawn = np.concatenate([pool.select(5, "random", seed=s, dry_run=True).ids for s in range(200)])
    assert np.abs(np.bincount(drawn) - 100).max() < 25
