"""What the coverage strategies share: from rows to a full batch, at any size."""

from collections.abc import Callable

import numpy as np

from shortlist_index.arrays import Floats, Ints, largest
from shortlist_index.coverage import cover
from shortlist_index.kernels import Shape
from shortlist_index.points import Points
from shortlist_index.ranking import Ranked
from shortlist_index.regions import Regions
from shortlist_server.strategies.snapshot import Snapshot

_MOST_CANDIDATES = 40_000
_HELD_NUMBERS = 1 << 26


def cover_rows(
    snapshot: Snapshot,
    rows: Ints,
    priority: Floats,
    population: Ints,
    weights: Floats | None,
    covering: Points,
    shape: Shape,
    size: int,
    rng: np.random.Generator,
    transform: Callable[[Points], Points] = lambda points: points,
) -> Ranked:
    """`size` of ascending `rows` that cover `population`, and their gains.

    Once everything is covered, the rest are those of highest `priority`, with a gain of 0.
    """
    compute, space = snapshot.compute, snapshot.embeddings
    if size > 1 and len(rows) > min(_MOST_CANDIDATES, _HELD_NUMBERS // space.width):
        snapshot.note("a batch this large is picked one region at a time")
        regions = Regions(compute, space, rows, np.ones(len(rows)), rng)
        of_population, of_covering = regions.of_rows(population), regions.of_points(covering)
        parts = [
            cover_rows(
                snapshot,
                rows[inside],
                priority[inside],
                population[of_population == number],
                None if weights is None else weights[of_population == number],
                covering[np.flatnonzero(of_covering == number)],
                shape,
                share,
                rng,
                transform,
            )
            for number, inside, share in regions.shares(size)
        ]
        picks, gains = (np.concatenate(side) for side in zip(*parts, strict=True))
        return picks[largest(gains, size)], gains[largest(gains, size)]

    places, gains = rows[:0], np.zeros(0)
    if len(population):
        candidates = transform(compute.take(space, rows))
        covered = candidates if population is rows else transform(compute.take(space, population))
        places, gains = cover(
            candidates, covered, shape, size, transform(covering), compute.check, weights
        )
    if len(places) < size:
        snapshot.note("everything was covered before the batch was full; picks of gain 0 fill it")
        rest = np.setdiff1d(np.arange(len(rows)), places)
        places = np.concatenate([places, rest[largest(priority[rest], size - len(places))]])
    return rows[places], np.pad(gains, (0, size - len(gains)))
