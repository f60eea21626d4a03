"""Each strategy and curation call on the GPU, beside the same machine's CPU."""

from functools import partial

import numpy as np
import torch

from measure import Run, header, row
from session import session
from workload import Workload


def _measure(w: Workload, device: str) -> dict[str, list[Run]]:
    with session(w, SHORTLIST_DEVICE=device) as own:
        # First, so that its time includes sending the embeddings and loading the kernels.
        found = {name: own.rounds(name, 2) for name in dict.fromkeys(["k_center", *own.strategies])}
        for name, call in (
            ("search", partial(own.pool.search, w.x[:1000])),
            ("duplicates", partial(own.pool.duplicates, 0.95)),
            ("clusters", partial(own.pool.clusters, 1000)),
            ("curate", partial(own.pool.curate, len(w.x) // 10)),
        ):
            found[name] = [own.timed(call)]
        return found


def run(w: Workload, device: str) -> None:
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    gpu, cpu = _measure(w, device), _measure(w, "cpu")
    header("Job", "GPU: first", "next", "CPU: first", "next", "Ids in common")
    for name in gpu:
        both = [found[name] for found in (gpu, cpu)]
        seconds = ([*(run.seconds for run in runs), None][:2] for runs in both)
        ours, theirs = (getattr(runs[0].result, "table", runs[0].result)["id"] for runs in both)
        common = (
            "" if name == "clusters" else f"{np.isin(ours, theirs).mean():.0%}" if len(ours) else ""
        )
        row(f"`{name}`", *next(seconds), *next(seconds), common)
