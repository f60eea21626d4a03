"""Parts for a PyTorch training job, to use with your own `nn.Module`, `DataLoader` and loop.

| To | Use |
|---|---|
| Push a network's outputs | `push_outputs`, `WithIds`, `Step` |
| Make a committee | `MCDropout`, `Ensemble`, `SnapshotEnsemble`, `SplitHead`, `BayesDraws` |
| Train one | `committee_loss`, `bootstrap_weights`, `bayesian`, `bayes_loss`, `kl_divergence` |
| Learn a score | `LossPrediction`, `pairwise_loss`, `VAAL`, `MAL` |
| Measure gradients | `expected_gradient_length`, `gradient_embeddings` |
| Watch training | `Tracker` |

A committee is a module that makes several predictions for each sample, one for each of its members.
Its logits are (rows, members, classes). Strategies such as "bald" pick where the members disagree.

Example:
    The other examples each go on from this one.

    >>> import shortlist, torch
    >>> from shortlist.torch import *
    >>> from torch import nn
    >>> from torch.utils.data import DataLoader, TensorDataset
    >>> x, y = torch.randn(20, 4), torch.arange(20) % 3
    >>> network = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3))
    >>> service = shortlist.open("shortlist-data")
    >>> pool = service.create_pool("points")
    >>> pool.add(range(20))
    20
    >>> loader = DataLoader(WithIds(TensorDataset(x)), batch_size=8)
    >>> push_outputs(pool, network, loader, "round-1")
    >>> len(pool.select(5, "badge"))
    5
"""

from shortlist.torch.bayes import BayesDraws, bayes_loss, bayesian, kl_divergence
from shortlist.torch.dropout import MCDropout
from shortlist.torch.ensembles import (
    Ensemble,
    SnapshotEnsemble,
    SplitHead,
    bootstrap_weights,
    committee_loss,
)
from shortlist.torch.gradients import expected_gradient_length, gradient_embeddings
from shortlist.torch.inference import Step, WithIds, push_outputs
from shortlist.torch.loss_prediction import LossPrediction, pairwise_loss
from shortlist.torch.mal import MAL
from shortlist.torch.tracker import Tracker
from shortlist.torch.vaal import VAAL

__all__ = [
    "MAL",
    "VAAL",
    "BayesDraws",
    "Ensemble",
    "LossPrediction",
    "MCDropout",
    "SnapshotEnsemble",
    "SplitHead",
    "Step",
    "Tracker",
    "WithIds",
    "bayes_loss",
    "bayesian",
    "bootstrap_weights",
    "committee_loss",
    "expected_gradient_length",
    "gradient_embeddings",
    "kl_divergence",
    "pairwise_loss",
    "push_outputs",
]
