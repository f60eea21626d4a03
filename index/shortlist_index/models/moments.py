"""Means, variances and radii of points. Gradient embeddings stay in their two factors."""

import math

import torch
from torch import Tensor

from shortlist_index.backend import Ints, device_tiles, largest
from shortlist_index.sharding import Compute, Ranked, ShardTask, merge_ranked
from shortlist_index.vectors import Points, Space


def farthest_from_mean(compute: Compute, space: Space, rows: Ints, count: int) -> Ints:
    with compute.on_shards(rows, space) as job:
        mean = sum(total.cpu() for total in job.sweep(_total)) / len(rows)
        return merge_ranked(job.sweep(_farthest, torch.as_tensor(mean), count), count)[0]


def total_variance(points: Points) -> float:
    """The mean squared distance from the mean."""
    return float(points.vectors.double().var(0, correction=0).sum())


def typical_radius(points: Points) -> float:
    """The median Euclidean distance from the median, which an outlier cannot move. Never 0."""
    offsets = (points.vectors - points.vectors.median(0).values).double()
    radius = float(torch.linalg.vector_norm(offsets, dim=1).median())
    return radius or math.sqrt(total_variance(points)) or 1.0


def _factors(task: ShardTask[Space], rows: Ints) -> tuple[Tensor, Tensor]:
    points = task.source.points(rows, task.device)
    ones = points.vectors.new_ones(len(points), 1)
    return (
        ones if points.residuals is None else points.residuals
    ).double(), points.vectors.double()


def _total(task: ShardTask[Space]) -> Tensor:
    total = torch.zeros((), dtype=torch.float64)
    for tile in device_tiles(task.device, len(task.rows), task.source.width):
        task.check()
        residuals, vectors = _factors(task, task.rows[tile])
        total = total + residuals.T @ vectors
    return total


def _farthest(task: ShardTask[Space], mean: Tensor, count: int) -> Ranked:
    """Scores are distances less the mean's own squared length."""
    mean = mean.to(task.device)

    def score(rows: Ints) -> Tensor:
        residuals, vectors = _factors(task, rows)
        lengths = residuals.square().sum(1) * vectors.square().sum(1)
        return lengths - 2 * (residuals * (vectors @ mean.T)).sum(1)

    scores = task.by_tiles(score, task.rows, task.source.width)
    best = largest(scores, count)
    return task.rows[best], scores[best]
