"""The trainer's side: small parts for your own `nn.Module`, `DataLoader` and loop."""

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
