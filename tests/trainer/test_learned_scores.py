"""Loss prediction, VAAL, MAL and the tracker, each really trained."""

import copy

import pytest
import torch
from scipy.stats import spearmanr
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from shortlist import torch as st
from support.networks import network, train, two_blobs


def test_predicted_loss_ranks_true_loss():
    module = network()
    head = st.LossPrediction({module[1]: 32, module[4]: 32})

    def losses():
        x, y = two_blobs(256, spread=0.7)
        return cross_entropy(module(x), y, reduction="none")

    def both():
        each = losses()
        return each.mean() + st.pairwise_loss(head(), each)

    def correlation():
        with torch.no_grad():
            return spearmanr(losses(), head()).statistic

    assert abs(correlation()) < 0.6
    train([*module.parameters(), *head.parameters()], both)
    copy.deepcopy(module)  # as a snapshot would, while the taps hold part of a graph
    assert correlation() > 0.8


def test_pairwise_loss_by_hand():
    predicted, losses = (
        torch.tensor([3.0, 0.5, 1.0, 0.0, 9.0]),
        torch.tensor([2.0, 1.0, 1.0, 2.0, 0.0]),
    )
    assert st.pairwise_loss(predicted, losses) == pytest.approx((0 + 1.5) / 2)


def with_an_unlabeled_cluster(each=100):
    """Labeled samples, unlabeled ones like them, and unlabeled ones elsewhere."""
    x, y = two_blobs(3 * each)
    x[2 * each :] = 0.3 * torch.randn(each, 2) + torch.tensor([0.0, 2.0])
    return 3 * x, y


def loader(x):
    return DataLoader(st.WithIds(TensorDataset(x)), 100)


def test_vaal_prefers_a_cluster_that_has_no_labels(pool):
    x, _ = with_an_unlabeled_cluster()
    vaal = st.VAAL(2, latent=4, lr=1e-3)
    losses = [vaal.step(x[:100], x[100:])[0] for _ in range(100)]
    assert losses[-1] < losses[0] / 2
    pool.add(range(300))
    pool.push(range(100, 300), "m", scores={"labeled": vaal(x[100:])})
    assert (pool.select(60, "score", largest=False).ids >= 200).all()
    assert vaal(x[200:]).mean() < 0.2 < 0.5 < vaal(x[100:200]).mean()


def test_mal_prefers_a_cluster_that_has_no_labels(pool):
    x, y = with_an_unlabeled_cluster(600)
    mal = st.MAL(network(classes=16), width=16, classes=2)
    train(mal.parameters(), lambda: mal.loss(x[:600], y[:600], x[600:]), lr=1e-3)
    assert (mal(x[600:1200]).argmax(1) == y[600:1200]).float().mean() > 0.95
    pool.add(range(1800))
    pool.label(range(600), y[:600])
    scores = {"labeled": lambda step: mal.labeled_probability(step.embeddings)}
    st.push_outputs(pool, mal, loader(x), "m", scores=scores)
    assert (pool.select(200, "mal").ids >= 1200).mean() > 0.8


def test_mals_classifier_raises_the_entropy_that_its_encoder_lowers():
    (x, y), mal = two_blobs(), st.MAL(nn.Linear(2, 4), 4, 2, temperature=1, entropy_weight=1)
    without = copy.deepcopy(mal)
    without._entropy_weight = 0
    parts = [(m.encoder.weight, m.classifier.weight) for m in (mal, without)]
    full, rest = (
        torch.autograd.grad(m.loss(x, y, x), p) for m, p in zip((mal, without), parts, strict=True)
    )
    entropy = torch.autograd.grad(torch.special.entr(mal(x).softmax(1)).sum(1).mean(), parts[0])
    torch.testing.assert_close((full[0] - rest[0], full[1] - rest[1]), (entropy[0], -entropy[1]))


def test_mislabeled_samples_are_forgotten_most(pool):
    x, y = two_blobs(200)
    x, noisy = torch.cat([x, 0.3 * torch.randn(200, 8)], 1), torch.cat([1 - y[:10], y[10:]])
    module, tracker, epochs = network(0.2, inputs=10), st.Tracker(200), []
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(60):
        for rows in torch.randperm(200).split(20):
            logits = module(x[rows])
            tracker.minibatch(rows, logits, noisy[rows])
            optimizer.zero_grad()
            cross_entropy(logits, noisy[rows]).backward()
            optimizer.step()
        epochs.append(module(x).detach())
        tracker.epoch(torch.arange(200), epochs[-1])
    assert (tracker.forgetting().topk(10).indices < 10).sum() >= 7
    assert not tracker.unforgettable[:10].any()
    assert tracker.unforgettable[10:].float().mean() > 0.3

    pool.add(range(200))
    pool.push(range(200), "epochs", logits=torch.stack(epochs, 1), members=60)
    batch = pool.select(200, "label_dispersion")
    assert batch.scores == pytest.approx(tracker.dispersion()[batch.ids].tolist(), abs=1e-6)
    pool.label(range(200), noisy)
    assert (pool.forgetting()["id"].to_numpy()[:10] < 10).sum() >= 7


def test_the_tracker_counts_only_right_to_wrong():
    tracker = st.Tracker(4)
    for step in ([1, 0, 0], [0, 0, 1], [1, 0, 1], [0, 0, 1]):
        tracker.minibatch(torch.arange(3), torch.eye(2)[step], torch.ones(3).long())
    assert tracker.forgetting().tolist() == [2, 3, 0, 0]
    assert tracker.unforgettable.tolist() == [False, False, True, False]
