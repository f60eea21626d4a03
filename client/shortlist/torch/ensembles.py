"""Committees of networks. Each gives logits of shape (rows, members, classes)."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shortlist import InvalidInput
from shortlist.inputs import check_count
from shortlist.torch.calling import Committee, members_of, stack_members
from shortlist.torch.dropout import dropout_layers


class Ensemble(Committee):
    """Train its `networks` one by one, or all at once with `committee_loss`."""

    def __init__(self, networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    @staticmethod
    def independent(make: Callable[[], nn.Module], members: int = 5, seed: int = 0) -> "Ensemble":
        """Each made under its own seed. The global random state is left as it was."""
        check_count(members, "members", 2)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return Ensemble(make() for _ in range(members))

    @staticmethod
    def diversity_encouraging(module: nn.Module, members: int = 5) -> "Ensemble":
        """Copies of a briefly trained network, which its dropout drives apart as they train on."""
        check_count(members, "members", 2)
        dropout_layers(module)
        return Ensemble(copy.deepcopy(module) for _ in range(members))

    @property
    def members(self) -> int:
        return sum(map(members_of, self.networks))

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        if not self.networks:
            raise InvalidInput("the ensemble has no members yet. Train for at least one cycle.")
        return stack_members([network(*args, **kwargs) for network in self.networks])


class SnapshotEnsemble(Ensemble):
    """Huang et al. 2017: a member at the end of each cycle of the learning rate.

    Call `step(module)` after each step of the optimiser. It also steps a cosine schedule with warm
    restarts, so use no other scheduler. The latest `keep` snapshots are the members.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, cycle_steps: int, keep: int = 10) -> None:
        super().__init__([])
        check_count(cycle_steps, "cycle_steps", 1)
        check_count(keep, "keep", 2)
        self._schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(
            optimizer, cycle_steps
        )
        self._keep = keep

    def step(self, module: nn.Module) -> None:
        self._schedule.step()
        if self._schedule.T_cur == 0:
            snapshot = copy.deepcopy(module).requires_grad_(False)
            snapshot.zero_grad()
            self.networks = self.networks.append(snapshot)[-self._keep :]


class SplitHead(Committee):
    """One trunk and several heads. On a frozen trunk, train with `bootstrap_weights`."""

    def __init__(
        self, trunk: nn.Module, make_head: Callable[[], nn.Module], members: int = 5, seed: int = 0
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.heads = Ensemble.independent(make_head, members, seed)

    @property
    def members(self) -> int:
        return self.heads.members

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.heads.forward(self.trunk(*args, **kwargs))


def committee_loss(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """The sum of the members' mean cross-entropies, so that each learns as it would alone.

    `targets` are classes, or (rows, classes) of 0 and 1 for multilabel. `weights` are (rows,
    members).
    """
    if targets.ndim == 2:
        wanted = targets[:, None].expand_as(logits).to(logits.dtype)
        each = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(2)
    else:
        wanted = targets[:, None].expand(logits.shape[:2])
        each = functional.cross_entropy(logits.transpose(1, 2), wanted, reduction="none")
    return (each if weights is None else each * weights).mean(0).sum()


def bootstrap_weights(samples: int, members: int, seed: int = 0) -> Tensor:
    """(samples, members): how often each member drew each sample. Index it by the minibatch."""
    draws = torch.randint(
        samples, (samples, members), generator=torch.Generator().manual_seed(seed)
    )
    return torch.zeros(samples, members).scatter_add_(0, draws, torch.ones(samples, members))
