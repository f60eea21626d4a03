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
    """A committee of separate networks.

    Train its `networks` one by one, or all at once with `committee_loss`.

    Args:
        networks: Modules that take the same inputs and predict the same classes. One that is
            itself a committee adds all its members.

    Example:
        >>> ensemble = Ensemble.independent(lambda: nn.Linear(4, 3), members=5)
        >>> ensemble(x).shape
        torch.Size([20, 5, 3])
        >>> committee_loss(ensemble(x), y).backward()
    """

    def __init__(self, networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        """The networks, in the order of their logits."""

    @staticmethod
    def independent(make: Callable[[], nn.Module], members: int = 5, seed: int = 0) -> "Ensemble":
        """Makes networks that start from different random weights.

        Args:
            make: A function that returns a new network each time.
            members: How many to make, 5 by default.
            seed: Decides their weights, 0 by default. The CPU's global random state is restored.

        Returns:
            The untrained ensemble.

        Raises:
            InvalidInput: `members` is below 2.
        """
        check_count(members, "members", 2)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return Ensemble(make() for _ in range(members))

    @staticmethod
    def diversity_encouraging(module: nn.Module, members: int = 5) -> "Ensemble":
        """Copies a briefly trained network. Its dropout drives the copies apart as they train on.

        Args:
            module: A network with dropout layers. It is left as it is.
            members: How many copies, 5 by default.

        Returns:
            The ensemble, to train further with dropout on.

        Raises:
            InvalidInput: The module has no dropout layer, or `members` is below 2.
        """
        check_count(members, "members", 2)
        dropout_layers(module)
        return Ensemble(copy.deepcopy(module) for _ in range(members))

    @property
    def members(self) -> int:
        return sum(map(members_of, self.networks))

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """Runs every network on the same inputs.

        Args:
            *args: Passed to each network.
            **kwargs: Passed to each network.

        Returns:
            Logits of shape (rows, members, classes).

        Raises:
            InvalidInput: There are no networks yet.
        """
        if not self.networks:
            raise InvalidInput("the ensemble has no members yet. Train for at least one cycle.")
        return stack_members([network(*args, **kwargs) for network in self.networks])


class SnapshotEnsemble(Ensemble):
    """An `Ensemble` of copies of one network, taken during its training (Huang et al. 2017).

    It runs the learning rate through cosine cycles, so use no other scheduler. At the end of each
    cycle it takes a copy, called a snapshot. Call it, or push it, like any other `Ensemble`.

    Args:
        optimizer: The network's optimiser.
        cycle_steps: How many steps of the optimiser make one cycle.
        keep: How many of the latest snapshots are the members, 10 by default.

    Raises:
        InvalidInput: `cycle_steps` is below 1, or `keep` below 2.

    Example:
        >>> optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
        >>> ensemble = SnapshotEnsemble(optimizer, cycle_steps=5)
        >>> for _ in range(15):
        ...     optimizer.zero_grad()
        ...     nn.functional.cross_entropy(network(x), y).backward()
        ...     _ = optimizer.step()
        ...     ensemble.step(network)
        >>> ensemble.members
        3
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
        """Call this after each step of the optimiser. It sets the learning rate for the next.

        Args:
            module: The network being trained. It is copied if this step ends a cycle.
        """
        self._schedule.step()
        if self._schedule.T_cur == 0:
            snapshot = copy.deepcopy(module).requires_grad_(False)
            snapshot.zero_grad()
            self.networks = self.networks.append(snapshot)[-self._keep :]


class SplitHead(Committee):
    """A committee of several heads on one shared network, the trunk.

    Train it with `committee_loss`. On a frozen trunk, linear heads all converge to the same one,
    unless you pass that loss `bootstrap_weights`.

    Args:
        trunk: A module from inputs to features.
        make_head: A function that returns a new module from features to logits.
        members: How many heads, 5 by default.
        seed: Decides the heads' first weights, 0 by default.

    Raises:
        InvalidInput: `members` is below 2.

    Example:
        >>> committee = SplitHead(network[:2], lambda: nn.Linear(8, 3), members=4)
        >>> weights, rows = bootstrap_weights(len(x), members=4), torch.arange(10)
        >>> committee_loss(committee(x[rows]), y[rows], weights[rows]).backward()
    """

    def __init__(
        self, trunk: nn.Module, make_head: Callable[[], nn.Module], members: int = 5, seed: int = 0
    ) -> None:
        super().__init__()
        self.trunk = trunk
        """The shared network."""
        self.heads = Ensemble.independent(make_head, members, seed)
        """The heads, as an `Ensemble`."""

    @property
    def members(self) -> int:
        return self.heads.members

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """Runs the trunk once, and every head on its output.

        Args:
            *args: Passed to the trunk.
            **kwargs: Passed to the trunk.

        Returns:
            Logits of shape (rows, members, classes).
        """
        return self.heads.forward(self.trunk(*args, **kwargs))


def committee_loss(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """The loss that trains every member of a committee as it would learn alone.

    Args:
        logits: (rows, members, classes), from the committee.
        targets: (rows,) class numbers, or for multilabel (rows, classes) of 0 and 1.
        weights: (rows, members), how much each sample counts for each member. The default is 1.

    Returns:
        A scalar: the sum over the members of their mean cross-entropy.
    """
    if targets.ndim == 2:
        wanted = targets[:, None].expand_as(logits).to(logits.dtype)
        each = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(2)
    else:
        wanted = targets[:, None].expand(logits.shape[:2])
        each = functional.cross_entropy(logits.transpose(1, 2), wanted, reduction="none")
    return (each if weights is None else each * weights).mean(0).sum()


def bootstrap_weights(samples: int, members: int, seed: int = 0) -> Tensor:
    """Weights for `committee_loss` that give each member its own resampling of the training set.

    Each member draws `samples` times, with replacement.

    Args:
        samples: The size of the training set.
        members: The size of the committee.
        seed: Decides the draws, 0 by default.

    Returns:
        (samples, members): how often each member drew each sample. Index it by a minibatch's rows.
    """
    draws = torch.randint(
        samples, (samples, members), generator=torch.Generator().manual_seed(seed)
    )
    return torch.zeros(samples, members).scatter_add_(0, draws, torch.ones(samples, members))
