"""What one job works with, apart from the pool."""

from dataclasses import dataclass

import numpy as np

from shortlist_index.backend import has_faiss
from shortlist_index.sharding import Compute


@dataclass(frozen=True)
class JobContext:
    """A *job* is the arithmetic of one call. Each attempt at it gets a new context."""

    compute: Compute
    """Runs work on the shards, ends the job when it is cancelled, and takes its progress."""
    rng: np.random.Generator
    notes: list[str]
    """What the result must tell its caller, such as an approximation."""

    def note(self, *texts: str) -> None:
        self.notes.extend(text for text in texts if text not in self.notes)

    def check_backend(self, backend: str) -> None:
        if backend == "faiss" and not has_faiss():
            self.note("this server runs without FAISS, so torch found the same neighbours")
