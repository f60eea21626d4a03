import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import cross_entropy

import shortlist
from shortlist import torch as st
from support import reference
from support.networks import network, train, two_blobs


def independent(x, y):
    committee = st.Ensemble.independent(network)
    train(committee.parameters(), lambda: st.committee_loss(committee(x), y))
    return committee


def snapshots(x, y):
    module = network()
    optimizer = torch.optim.Adam(module.parameters(), 0.05)
    committee = st.SnapshotEnsemble(optimizer, cycle_steps=60, keep=4)
    for rows in torch.randint(len(x), (300, 8)):
        optimizer.zero_grad()
        cross_entropy(module(x[rows]), y[rows]).backward()
        optimizer.step()
        committee.step(module)
    assert committee.members == 4
    return committee


def diversity_encouraging(x, y):
    module = network(0.3)
    train(module.parameters(), lambda: cross_entropy(module(x), y), steps=5)
    committee = st.Ensemble.diversity_encouraging(module)
    train(committee.parameters(), lambda: st.committee_loss(committee(x), y))
    return committee


def split_head(x, y):
    committee = st.SplitHead(network()[:-1].requires_grad_(False), lambda: nn.Linear(32, 2))
    weights = st.bootstrap_weights(len(x), 5)
    train(committee.heads.parameters(), lambda: st.committee_loss(committee(x), y, weights), lr=0.1)
    return committee


def ensemble_with_dropout(x, y):
    committee = st.MCDropout(diversity_encouraging(x, y), passes=3)
    assert committee.members == 15
    return committee


def bayes_by_backprop(x, y):
    module = st.bayesian(network())
    train(
        module.parameters(),
        lambda: st.bayes_loss(module, cross_entropy(module(x), y, reduction="sum"), 20),
        400,
    )
    return st.BayesDraws(module, draws=20)


@pytest.mark.parametrize(
    "make",
    [
        independent,
        snapshots,
        diversity_encouraging,
        split_head,
        ensemble_with_dropout,
        bayes_by_backprop,
    ],
)
def test_learns_the_data_and_disagrees_more_away_from_it(make):
    x, y = two_blobs()
    committee = make(x, y).eval()
    away = torch.randn(200, 2) * 0.5 + torch.tensor([[0.0, 6.0], [0.0, -6.0]]).repeat(100, 1)
    with torch.no_grad():
        near, far = (committee(points).softmax(2) for points in (x, away))
    assert near.shape == (200, committee.members, 2)
    assert (near.mean(1).argmax(1) == y).float().mean() > 0.98
    assert reference.bald(far.numpy()).mean() > 3 * reference.bald(near.numpy()).mean() > 0


@pytest.mark.parametrize("kind", ["dropout", "bayes"])
def test_a_member_is_one_network_for_every_sample_and_minibatch(kind):
    module = nn.Sequential(nn.BatchNorm1d(2), network(0.5))
    committee = st.MCDropout(module) if kind == "dropout" else st.BayesDraws(st.bayesian(module))
    x, state = two_blobs(20)[0], torch.get_rng_state()
    whole = committee(x)
    torch.testing.assert_close(
        torch.cat([committee(x[:7]), committee(x[7:].flip(0)).flip(0)]), whole
    )
    assert whole.std(1).min() > 1e-4
    assert module.training
    assert module[0].num_batches_tracked == 0
    assert (torch.get_rng_state() == state).all()


def test_masks_drop_their_share_independently_and_ignore_padding():
    masks = st.MCDropout(nn.Dropout(0.3), passes=20)(torch.ones(1, 5000))[0]
    assert masks.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (masks == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert (torch.corrcoef(masks) - torch.eye(20)).abs().max() < 0.06
    attention = st.MCDropout(nn.Sequential(nn.Dropout(0.5), nn.Flatten()), passes=1)
    short, long = (attention(torch.ones(1, 2, n, n)).view(2, n, n) for n in (3, 5))
    assert (short == long[:, :3, :3]).all()


def test_a_module_without_dropout_or_bayesian_layers_is_refused():
    with pytest.raises(shortlist.InvalidInput, match=r"needs an nn\.Dropout"):
        st.MCDropout(network(0.0))
    with pytest.raises(shortlist.InvalidInput, match="no Bayesian layer"):
        st.BayesDraws(network())


def test_the_kl_term_is_that_of_two_gaussians_shared_among_minibatches():
    layer = st.bayesian(nn.Conv2d(2, 3, 2), prior_std=0.5, initial_std=0.1).eval()
    means = torch.cat([layer.weight.flatten(), layer.bias])
    expected = kl_divergence(Normal(means, 0.1), Normal(0, 0.5)).sum()
    torch.testing.assert_close(st.bayes_loss(layer, torch.tensor(2.0), 4), 2 + expected / 4)
