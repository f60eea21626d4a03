"""Hacohen et al. 2022, "Active Learning on a Budget".

Clusters the pool into as many clusters as there are labeled, pending and wanted samples. It visits
them by fewest labeled or pending, then largest, and takes the sample of least mean distance to its
20 nearest neighbours in the cluster. The score is that distance, so here lower is more typical.

Cost: sample x clusters distances for each of up to 20 iterations.
"""

from dataclasses import dataclass

import numpy as np
import torch

from shortlist_index.arrays import Floats, places_within, positions_by_value, spread
from shortlist_index.centres import Centres
from shortlist_index.device import CPU
from shortlist_index.points import Points
from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.clusters import clusters_of
from shortlist_server.strategies.needs import EMBEDDINGS
from shortlist_server.strategies.snapshot import Snapshot

_MOST_MEMBERS = 5000
_GATHERED_NUMBERS = 1 << 23


@dataclass(frozen=True)
class Options:
    neighbours: int = bounded(20, 1, 256)
    sample: int = bounded(10_000, 100, 1_000_000)


@strategy("typiclust", EMBEDDINGS)
def typiclust(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """The most typical sample of each large cluster that has no label."""
    space = snapshot.embeddings
    covered = np.union1d(snapshot.labeled_with("embeddings", space), snapshot.pending_with(space))
    count = len(covered) + size
    free = snapshot.sample(rng, max(options.sample, 5 * size, min(5 * count, 100_000)))
    rows = np.union1d(free, covered)
    groups, is_free = clusters_of(snapshot, rows, count, rng), np.isin(rows, free)
    sizes, taken = np.bincount(groups), np.bincount(groups, ~is_free)

    # A cluster's n-th pick comes when it has as few labels, with its picks, as any other.
    slots = groups[is_free]
    visits = slots[np.lexsort((slots, -sizes[slots], taken[slots] + places_within(slots)))[:size]]
    by_group, starts = np.argsort(groups, kind="stable"), np.cumsum(sizes) - sizes
    picks, scores = np.empty(size, np.int64), np.empty(size)
    clusters = []
    for turns in positions_by_value(visits):
        group = visits[turns[0]]
        members = by_group[starts[group] : starts[group] + sizes[group]]
        asked = spread(members[is_free[members]], max(_MOST_MEMBERS, len(turns)))
        others = np.union1d(asked, spread(members, _MOST_MEMBERS))
        if len(others) < len(members):
            snapshot.note(f"a large cluster was represented by {_MOST_MEMBERS:,} of its samples")
        clusters.append((turns, asked, others))

    # Many small clusters are gathered at once, so that no pick waits for a shard or a GPU.
    ends = np.cumsum([len(others) for _, _, others in clusters])
    for some in positions_by_value(ends * space.width // _GATHERED_NUMBERS):
        gathered = np.sort(np.concatenate([clusters[number][2] for number in some]))
        points = snapshot.compute.take(space, rows[gathered]).to(CPU)
        for turns, asked, others in (clusters[number] for number in some):
            snapshot.compute.check()
            own = points[np.searchsorted(gathered, others)]
            distances = _mean_distances(own, options.neighbours)[np.searchsorted(others, asked)]
            best = np.argsort(distances, kind="stable")[: len(turns)]
            picks[turns], scores[turns] = rows[asked[best]], distances[best]
    return picks, scores


def _mean_distances(points: Points, neighbours: int) -> Floats:
    k, centres = min(neighbours + 1, len(points)), Centres(points, origin=points.vectors[0])
    distances = torch.sqrt(centres.distances(points, centres.nearest(points, k))).sort(1).values
    return (distances.sum(1) / max(1, k - 1)).cpu().numpy()  # one of the k is itself, at 0
