"""What the coverage strategies share: from rows to a full batch, at any size."""

from dataclasses import replace

import numpy as np

from shortlist_index.backend import HELD_NUMBERS, Floats, Ints, largest
from shortlist_index.clustering import Regions
from shortlist_index.distance import KernelFunction
from shortlist_index.selection import facility_location
from shortlist_index.sharding import Ranked, Ties
from shortlist_index.vectors import Points, PointSource
from shortlist_server.acquisition.context import JobContext

_MOST_CANDIDATES = 40_000


def cover_rows(
    job: JobContext,
    space: PointSource,
    candidates: Ranked,
    population: tuple[Ints, Floats | None],
    covering: Points,
    similarity: KernelFunction,
    size: int,
    one_region: int | None = None,
) -> Ranked:
    """Picks `size` candidates by greedy facility location, and returns them with their gains.

    Args:
        job: Runs the arithmetic, and takes notes of any approximation.
        space: Where the points of rows come from.
        candidates: Ascending rows, and the scores by which they fill the batch if all is covered.
        population: The ascending rows to cover, and their weights.
        covering: Points that count as picked already.
        similarity: How well a pick covers a row at some distance.
        size: How many to pick.
        one_region: More candidates than this, or than 40,000, are split into regions.
    """
    compute, (rows, priority), (covered, weights) = job.compute, candidates, population
    if size > 1 and len(rows) > min(one_region or _MOST_CANDIDATES, HELD_NUMBERS // space.width):
        job.note("a batch this large is picked one region at a time")
        same = covered is rows
        regions = Regions(compute, space, rows, job.rng, weights if same else None)
        of_covered, parts = regions.of_each if same else regions.of_rows(covered), []
        for region in regions.split(size, covering):
            here = of_covered == region.number
            part = (
                region.rows if same else covered[here],
                None if weights is None else weights[here],
            )
            inside = (region.rows, priority[region.places]), part, region.fixed
            within = replace(job, compute=region.compute)
            parts.append(cover_rows(within, space, *inside, similarity, region.share, one_region))
        picks, gains = (np.concatenate(side) for side in zip(*parts, strict=True))
        return picks[largest(gains, size)], gains[largest(gains, size)]

    places, gains, ties = rows[:0], np.zeros(0), Ties.of(job.rng)
    if len(covered):
        points = compute.take(space, rows)
        others = points if covered is rows else compute.take(space, covered)
        places, gains = facility_location(
            compute, points, others, similarity, size, covering, ties, weights
        )
    if len(places) < size:
        job.note("everything was covered before the batch was full; picks of gain 0 fill it")
        rest = np.setdiff1d(np.arange(len(rows)), places)
        places = np.concatenate([places, rest[ties.largest(priority[rest], size - len(places))]])
    return rows[places], np.pad(gains, (0, size - len(gains)))
