"""Each method as its paper states it, in plain float64."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr


def squared(a, b):
    return cdist(np.float64(a), np.float64(b), "sqeuclidean")


def unit(x):
    return x / np.linalg.norm(np.float64(x), axis=1, keepdims=True)


def entropy(p):
    return entr(np.float64(p)).sum(-1)


def least_confidence(p):
    return 1 - np.float64(p).max(1)


def margin(p):
    ordered = np.sort(np.float64(p))
    return 1 - (ordered[:, -1] - ordered[:, -2])


def top(scores, size, without=()):
    order = np.argsort(-scores, kind="stable")
    picks = order[~np.isin(order, without)][:size]
    return picks, scores[picks]


def gradients(x, p):
    residuals = np.float64(p) - np.eye(p.shape[1])[p.argmax(1)]
    return np.einsum("ic,id->icd", residuals, x).reshape(len(x), -1)


def k_center(x, covered, size):
    x = np.float64(x)
    nearest = squared(x, x[covered]).min(1)
    nearest[covered] = -1
    picks, scores = [], []
    for _ in range(size):
        picks.append(pick := nearest.argmax())
        scores.append(np.sqrt(nearest[pick]))
        nearest = np.minimum(nearest, squared(x, x[[pick]])[:, 0])
        nearest[pick] = -1
    return np.array(picks), np.array(scores)


def neighbours(queries, x, k):
    return np.argsort(squared(queries, x), kind="stable")[:, :k]


def cal(x, p, labeled, k=10):
    p = np.float64(p)
    q = p[labeled][neighbours(x, x[labeled], k)]
    return np.sort((q * np.log(q / p[:, None])).sum(2)).mean(1)


def seeding_chances(x, centres, size, weights=1.0):
    """The chance of each sequence of k-means++ draws."""
    if not size:
        return {(): 1.0}
    mass = squared(x, x[list(centres)]).min(1) * weights
    return {
        (row, *rest): mass[row] / mass.sum() * chance
        for row in np.flatnonzero(mass).tolist()
        for rest, chance in seeding_chances(x, [*centres, row], size - 1, weights).items()
    }
