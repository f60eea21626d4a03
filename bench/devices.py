"""Each strategy and curation call on the GPU, and the main strategies on that machine's CPU."""

import numpy as np
import torch

from measure import header, row
from session import session
from workload import Workload

# k_center is first, so its first call also sends the embeddings and loads the kernels.
COMPARED = ("k_center", "cal", "badge", "margin", "auto")


def run(w: Workload, device: str) -> None:
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    header("On the GPU", "First call", "Next round")
    picked = {}
    with session(w, SHORTLIST_DEVICE=device) as served:
        for name in dict.fromkeys([*COMPARED, *served.strategies]):
            first, later = served.rounds(name, 2)
            assert not any("ran on the CPU" in note for note in first.result.notes)
            picked[name] = first.result.ids
            row(f"`{name}`", first.seconds, later.seconds)
        for name, argument in (
            ("search", w.x[:1000]),
            ("clusters", 1000),
            ("curate", len(w.x) // 10),
            ("duplicates", 0.95),
        ):
            row(f"`{name}`", served.timed(getattr(served.pool, name), argument).seconds, None)

    header("On its CPU", "First call", "Picks in common")
    with session(w) as served:
        for name in COMPARED:
            (first,) = served.rounds(name, 1)
            row(f"`{name}`", first.seconds, np.isin(first.result.ids, picked[name]).sum())
