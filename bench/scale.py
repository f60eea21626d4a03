"""From one million samples to ten, in float16. The labels and the batch stay as they are."""

from dataclasses import replace

import numpy as np
import torch

from measure import Run, header, row
from session import session
from workload import Workload, some, unit

STRATEGIES = ("margin", "badge", "k_center", "auto")


def _blended(w: Workload, times: int) -> Workload:
    """Each row is a real one, moved towards another. Both sizes are made so."""
    rng, step, count = np.random.default_rng(0), 10_000, len(w.x)
    x, p = (np.empty((times * count, a.shape[1]), np.float16) for a in (w.x, w.p))
    for start in range(0, len(x), step):
        base, others = slice(start % count, start % count + step), rng.integers(count, size=step)
        for out, real in ((x, w.x), (p, w.p)):
            mixed = torch.from_numpy(real[others]).lerp_(torch.from_numpy(real[base]), 0.7)
            mixed = torch.from_numpy(unit(mixed)) if out is x else mixed
            torch.from_numpy(out[start : start + step]).copy_(mixed)
    return replace(w, x=x, p=p, labeled=some(len(x), len(w.labeled)))


def _measure(w: Workload) -> dict[str, Run]:
    with session(w, filled=False) as served:
        runs = {"add": served.timed(served.add), "push": served.timed(served.push)}
        w.x = w.x[:0].copy()  # the client's copy has pushed the server's out of the page cache
        served.service.check()  # which reads it back in
        served.label()
        print(
            f"\n{len(served.ids):,} samples take {served.pool.status().bytes / 1e9:.2f} GB on disk."
        )
        return runs | {name: served.rounds(name, 1)[0] for name in STRATEGIES}


def run(w: Workload) -> None:
    one, ten = (_measure(_blended(w, times)) for times in (1, 10))
    header("Job", "1,000,000: seconds", "GB", "10,000,000: seconds", "GB", "Times as long")
    for name, small in one.items():
        large = ten[name]
        cells = small.seconds, small.peak_gb, large.seconds, large.peak_gb
        row(f"`{name}`", *cells, large.seconds / small.seconds)
