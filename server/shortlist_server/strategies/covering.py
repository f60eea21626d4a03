"""What the coverage strategies share: from rows to a full batch, at any size."""

import numpy as np

from shortlist_index.arrays import HELD_NUMBERS, Floats, Ints, largest
from shortlist_index.coverage import cover
from shortlist_index.kernels import Shape
from shortlist_index.points import Points
from shortlist_index.ranking import Ranked, Ties
from shortlist_index.regions import Regions
from shortlist_index.spaces import PointSource
from shortlist_server.strategies.snapshot import Snapshot

_MOST_CANDIDATES = 40_000


def cover_rows(
    snapshot: Snapshot,
    space: PointSource,
    candidates: Ranked,
    population: tuple[Ints, Floats | None],
    covering: Points,
    shape: Shape,
    size: int,
    rng: np.random.Generator,
    one_region: int = 0,
) -> Ranked:
    """`size` candidates that cover the weighted population, and their gains. Rows ascend.

    Once everything is covered, the rest are the candidates of highest score, with a gain of 0.
    More than `one_region` candidates are split into regions.
    """
    compute, (rows, priority), (covered, weights) = snapshot.compute, candidates, population
    if size > 1 and len(rows) > min(one_region or _MOST_CANDIDATES, HELD_NUMBERS // space.width):
        snapshot.note("a batch this large is picked one region at a time")
        same = covered is rows
        regions = Regions(
            compute,
            space,
            rows,
            weights if same and weights is not None else np.ones(len(rows)),
            rng,
        )
        of_covered = regions.region if same else regions.of_rows(covered)
        of_covering, parts = regions.of_points(covering), []
        for number, inside, share in regions.shares(size):
            own, near = rows[inside], covering[np.flatnonzero(of_covering == number)]
            here = of_covered == number
            part = own if same else covered[here], None if weights is None else weights[here]
            parts.append(
                cover_rows(
                    snapshot,
                    space,
                    (own, priority[inside]),
                    part,
                    near,
                    shape,
                    share,
                    rng,
                    one_region,
                )
            )
        picks, gains = (np.concatenate(side) for side in zip(*parts, strict=True))
        return picks[largest(gains, size)], gains[largest(gains, size)]

    places, gains, ties = rows[:0], np.zeros(0), Ties.of(rng)
    if len(covered):
        points = compute.take(space, rows)
        others = points if covered is rows else compute.take(space, covered)
        places, gains = cover(points, others, shape, size, covering, compute.check, ties, weights)
    if len(places) < size:
        snapshot.note("everything was covered before the batch was full; picks of gain 0 fill it")
        rest = np.setdiff1d(np.arange(len(rows)), places)
        places = np.concatenate([places, rest[ties.largest(priority[rest], size - len(places))]])
    return rows[places], np.pad(gains, (0, size - len(gains)))
