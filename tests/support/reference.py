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
    """Nearest first. Of equal ones, the earliest."""
    distances = squared(queries, x)
    if k < len(x):  # sorting is far quicker once all beyond the k-th are equal
        distances[distances > np.partition(distances, k - 1)[:, [k - 1]]] = np.inf
    return np.argsort(distances, kind="stable")[:, :k]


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


def vote_shares(p):
    return np.eye(p.shape[2])[p.argmax(2)].mean(1)


def vote_entropy(p):
    return entropy(np.sort(vote_shares(p)))


def consensus_entropy(p):
    return entropy(np.float64(p).mean(1))


def bald(p):
    return consensus_entropy(p) - entropy(p).mean(1)


def committee_kl(p):
    p = np.float64(p)
    return (p * np.log(p / p.mean(1, keepdims=True))).sum(2).mean(1)


def variation_ratio(p):
    return 1 - vote_shares(p).max(1)


def mean_std(p):
    return np.float64(p).std(1).mean(1)


def egl(x, p):
    lengths = [
        np.linalg.norm(np.einsum("ic,id->icd", np.float64(p) - label, x), axis=(1, 2))
        for label in np.eye(p.shape[1])
    ]
    return (p * np.transpose(lengths)).sum(1)


def mutual_information(p):
    """Between the labels of some samples, (samples, members, classes), and the member."""
    joint = np.ones((p.shape[1], 1))
    for sample in np.float64(p):
        joint = np.einsum("tm,tk->tmk", joint, sample).reshape(len(joint), -1)
    return entropy(joint.mean(0)) - entropy(p).mean(1).sum()


def greedy(value, candidates, size):
    """The picks that each raise `value` of the list of picks most, and by how much."""
    picks, gains = [], []
    for _ in range(size):
        rest = [row for row in candidates if row not in picks]
        raised = [value([*picks, row]) - value(picks) for row in rest]
        picks.append(rest[np.argmax(raised)])
        gains.append(max(raised))
    return picks, gains


def coverage(similarities, covered=0.0, weights=1.0):
    """The value of picks, given each one's row of similarities to the population."""
    return lambda picks: (
        weights * np.maximum(similarities[picks].max(0, initial=0), covered)
    ).sum()


def mcpal(x, p, labeled, gamma):
    alpha = np.exp(-gamma * squared(x, x[labeled])).sum(1, keepdims=True) * p + 1
    total = alpha.sum(1)
    after = sum(
        alpha[:, label] / total * (alpha + step).max(1) / (total + 1)
        for label, step in enumerate(np.eye(p.shape[1]))
    )
    return after - alpha.max(1) / total
