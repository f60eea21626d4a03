"""The baseline."""

import numpy as np

from shortlist_index.sharding import Ranked
from shortlist_server.acquisition import JobContext, NoOptions, PoolView, strategy


@strategy("random")
def random(job: JobContext, view: PoolView, size: int, options: NoOptions) -> Ranked:
    """A uniform draw. Every score is 0."""
    return job.rng.choice(view.candidates, size, replace=False), np.zeros(size)
