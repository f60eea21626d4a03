import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from shortlist import torch as st
from shortlist.torch import gradients
from support import reference
from support.networks import network


def by_autograd(module, row, label):
    loss = cross_entropy(module(row[None]), torch.tensor([label]))
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, module.parameters())])


@pytest.mark.parametrize("held", [1, 1 << 26])
def test_equal_one_backward_pass_for_each_sample(monkeypatch, held):
    monkeypatch.setattr(gradients, "_HELD_NUMBERS", held)
    module, x = network(0.5, classes=3), torch.randn(7, 2)
    lengths, embeddings = (
        st.expected_gradient_length(module, x),
        st.gradient_embeddings(module, {"input": x}),
    )
    assert module.training
    for row, p, length, embedding in zip(
        x, module.eval()(x).softmax(1), lengths, embeddings, strict=True
    ):
        each = [by_autograd(module, row, label) for label in range(3)]
        torch.testing.assert_close(length, p @ torch.stack(each).norm(dim=1))
        torch.testing.assert_close(embedding, each[p.argmax()])


def test_the_last_layers_are_the_ones_that_the_server_derives():
    module, x = network(classes=3), torch.randn(9, 2)
    found = st.gradient_embeddings(module, x, parameters=[module[-1].weight])
    with torch.no_grad():
        expected = reference.gradients(module[:-1](x).numpy(), module(x).softmax(1).numpy())
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_projection_keeps_distances_across_calls():
    module, x = network(classes=3), torch.randn(40, 2)
    small = torch.cat([st.gradient_embeddings(module, half, dimensions=256) for half in x.chunk(2)])
    ratios = torch.pdist(small) / torch.pdist(st.gradient_embeddings(module, x))
    assert small.shape == (40, 256)
    assert 0.7 < ratios.min() < ratios.max() < 1.3
