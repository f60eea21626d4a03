from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import shortlist
from shortlist import torch as st
from support import data, reference
from support.data import column
from support.networks import network, two_blobs


class HeadFirst(nn.Module):
    """Takes keywords and returns a mapping, as a Hugging Face model does."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 3)
        self.body = nn.Sequential(
            nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.BatchNorm1d(8)
        )

    def forward(self, values, mask):
        return OrderedDict(loss=None, logits=self.head(self.body(values * mask)))


def loader(*tensors):
    return DataLoader(st.WithIds(TensorDataset(*tensors)), batch_size=64, shuffle=True)


@pytest.mark.parametrize(("autocast", "tolerance"), [(None, 1e-5), (torch.bfloat16, 0.03)])
def test_pushes_logits_and_the_last_layers_input_and_restores_each_mode(pool, autocast, tolerance):
    x, module = two_blobs()[0], HeadFirst()
    module.body[1].eval()
    items = [
        {"id": f"{n:03}", "values": x[n], "mask": torch.ones(2), "labels": 0} for n in range(200)
    ]
    pool.add([item["id"] for item in items])
    st.push_outputs(pool, module, DataLoader(items, 64), "m", autocast=autocast)

    assert [layer.training for layer in module.body] == [True, False, True, True]
    assert not any(layer._forward_pre_hooks for layer in module.modules())
    with torch.no_grad():
        hidden = module.eval().body(x)
        expected = reference.egl(hidden.numpy(), module.head(hidden).softmax(1).numpy())
    np.testing.assert_allclose(data.scores_of(pool, "egl"), expected, rtol=tolerance)


def test_pushes_a_committee_with_scores_and_gradients(pool):
    (x, y), module = two_blobs(), network(0.3)
    committee = st.MCDropout(module, passes=4)
    pool.add(range(200))
    st.push_outputs(
        pool,
        committee,
        loader(x, y),
        "m",
        scores={"first": lambda step: step.inputs[:, 0]},
        gradient_embeddings=lambda step: st.gradient_embeddings(module, step.inputs, dimensions=8),
    )
    expected = reference.bald(committee(x).softmax(2).detach().numpy())
    np.testing.assert_allclose(data.scores_of(pool, "bald"), expected, atol=1e-6)
    np.testing.assert_allclose(data.scores_of(pool, "score"), x[:, 0])
    nearest = pool.search(
        st.gradient_embeddings(module, x[:5], dimensions=8), k=1, space="gradients"
    )
    assert column(nearest, "id") == [0, 1, 2, 3, 4]


def test_a_lone_logit_is_two_classes(pool):
    x, module = two_blobs()[0], network(classes=1)
    pool.add(range(200))
    pool.label([0, 1], ["no", "yes"])
    st.push_outputs(pool, module, loader(x), "m", embeddings=False)
    pool.unlabel([0, 1])
    p = module(x)[:, 0].sigmoid().detach().numpy()
    np.testing.assert_allclose(
        data.scores_of(pool, "least_confidence"), np.minimum(p, 1 - p), atol=1e-6
    )


def test_mistakes_are_named_and_publish_nothing(pool):
    x, y = two_blobs()
    pool.add(range(200))
    with pytest.raises(shortlist.InvalidInput, match="WithIds"):
        st.push_outputs(pool, network(), DataLoader(TensorDataset(x, y), 8), "m")
    with pytest.raises(shortlist.InvalidInput, match="embeddings=LAYER"):
        st.push_outputs(pool, nn.Identity(), loader(x), "m")
    module = network(inputs=3)
    with pytest.raises(RuntimeError):
        st.push_outputs(pool, module, loader(x), "m")
    assert module.training
    assert len(pool.models()) == 0


def test_a_regression_head_is_not_taken_for_a_logit(pool):
    x, module = two_blobs()[0], network(classes=1)
    pool.add(range(200))
    for labels in ([], [3, 50, 700]):
        pool.label(range(len(labels)), labels)
        with pytest.raises(shortlist.InvalidInput, match="one output"):
            st.push_outputs(pool, module, loader(x), "m")
    scores = {"value": lambda step: step.logits[:, 0]}
    st.push_outputs(pool, module, loader(x), "m", logits=False, scores=scores)
    st.push_outputs(pool, module, loader(x), "binary", classes=[3, 50], embeddings=False)
    assert column(pool.models(), "arrays") == [["embeddings", "scores.value"], ["probabilities"]]
    np.testing.assert_allclose(
        data.scores_of(pool, "score", model="m"), module(x)[3:, 0].detach(), atol=1e-6
    )


@pytest.fixture
def process_group(tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def compiled(module):
    return torch.compile(module, backend="eager")


WRAPPERS = {
    "compiled": compiled,
    "compiled in place": lambda module: module.compile(backend="eager") or module,
    "compiled inside DDP": lambda module: nn.parallel.DistributedDataParallel(compiled(module)),
    "DDP compiled": lambda module: compiled(nn.parallel.DistributedDataParallel(module)),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_compiled_module_that_has_already_run(pool, process_group, wrapper):
    module = HeadFirst()
    inputs = {"values": torch.randn(64, 2), "mask": torch.ones(64, 2)}
    pool.add(range(64))
    batches = [{"id": torch.arange(64), **inputs}]
    st.push_outputs(pool, module, batches, "plain")
    wrapped = WRAPPERS[wrapper](module).eval()
    with torch.no_grad():
        wrapped(**inputs)
    st.push_outputs(pool, wrapped, batches, "wrapped")
    assert pool.search(ids=[0], model="wrapped") == pool.search(ids=[0], model="plain")


def test_a_module_that_ends_in_a_softmax_gives_the_same_probabilities(pool):
    x, module = two_blobs()[0], network(classes=3)
    pool.add(range(200))
    st.push_outputs(pool, module, loader(x), "logits")
    st.push_outputs(pool, nn.Sequential(module, nn.Softmax(1)), loader(x), "softmax")
    np.testing.assert_allclose(
        *(data.scores_of(pool, "margin", model=name) for name in ("logits", "softmax")), atol=1e-6
    )
