"""Hacohen et al. 2022, "Active Learning on a Budget".

Clusters the pool into as many clusters as there are labeled, pending and wanted samples. It visits
them by fewest labeled or pending, then largest, and takes the sample of least mean distance to its
20 nearest neighbours in the cluster. The score is that distance, so here lower is more typical.

Cost: sample x clusters distances for each of up to 20 iterations.
"""

from dataclasses import dataclass

import numpy as np
import torch

from shortlist_index.backend import CPU, Floats, fixed_sample, places_within, positions_by_value
from shortlist_index.distance import ExactKnn
from shortlist_index.sharding import Ranked
from shortlist_index.vectors import Points
from shortlist_server.acquisition import (
    EMBEDDINGS,
    JobContext,
    PoolView,
    bounded,
    clusters_of,
    labeled_with,
    pending_with,
    sample_of,
    strategy,
)

_MOST_MEMBERS = 5000
_GATHERED_NUMBERS = 1 << 23


@dataclass(frozen=True)
class Options:
    neighbours: int = bounded(20, 1, 256)
    sample: int = bounded(10_000, 100, 1_000_000)


@strategy("typiclust", EMBEDDINGS)
def typiclust(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The most typical sample of each large cluster that has no label."""
    space = view.embeddings
    covered = np.union1d(
        labeled_with(job, view, "embeddings", space), pending_with(job, view, space)
    )
    count = len(covered) + size
    free = sample_of(job, view, max(options.sample, 5 * size, min(5 * count, 100_000)))
    rows = np.union1d(free, covered)
    groups, is_free = clusters_of(job, view, rows, count), np.isin(rows, free)
    sizes, taken = np.bincount(groups), np.bincount(groups, ~is_free)

    # The cluster with the fewest labels and picks so far gives the next pick.
    slots = groups[is_free]
    visits = slots[np.lexsort((slots, -sizes[slots], taken[slots] + places_within(slots)))[:size]]
    by_group, starts = np.argsort(groups, kind="stable"), np.cumsum(sizes) - sizes
    picks, scores = np.empty(size, np.int64), np.empty(size)
    clusters = []
    for turns in positions_by_value(visits):
        group = visits[turns[0]]
        members = by_group[starts[group] : starts[group] + sizes[group]]
        asked = fixed_sample(members[is_free[members]], max(_MOST_MEMBERS, len(turns)))
        others = np.union1d(asked, fixed_sample(members, _MOST_MEMBERS))
        if len(others) < len(members):
            job.note(f"a large cluster was represented by {_MOST_MEMBERS:,} of its samples")
        clusters.append((turns, asked, others))

    # Many small clusters are gathered at once, so that no pick waits for a shard or a GPU.
    ends = np.cumsum([len(others) for _, _, others in clusters])
    for some in positions_by_value(ends * space.width // _GATHERED_NUMBERS):
        gathered = np.sort(np.concatenate([clusters[number][2] for number in some]))
        points = job.compute.take(space, rows[gathered]).to(CPU)
        for turns, asked, others in (clusters[number] for number in some):
            job.compute.check()
            cluster_points = points[np.searchsorted(gathered, others)]
            distances = _mean_distances(cluster_points, options.neighbours)[
                np.searchsorted(others, asked)
            ]
            best = np.argsort(distances, kind="stable")[: len(turns)]
            picks[turns], scores[turns] = rows[asked[best]], distances[best]
    return picks, scores


def _mean_distances(points: Points, neighbours: int) -> Floats:
    k, centres = min(neighbours + 1, len(points)), ExactKnn(points, origin=points.vectors[0])
    distances = torch.sqrt(centres.distances(points, centres.nearest(points, k))).sort(1).values
    return (distances.sum(1) / max(1, k - 1)).cpu().numpy()  # one of the k is itself, at 0
