"""The baseline."""

import numpy as np

from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import NoOptions, strategy
from shortlist_server.strategies.snapshot import Snapshot


@strategy("random")
def random(snapshot: Snapshot, size: int, rng: np.random.Generator, options: NoOptions) -> Ranked:
    """A uniform draw. Every score is 0."""
    return rng.choice(snapshot.candidates, size, replace=False), np.zeros(size)
