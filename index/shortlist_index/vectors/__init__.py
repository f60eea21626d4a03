"""Stored rows as vectors, probabilities and votes, and the definition of distance."""

from shortlist_index.vectors.matrices import Derived, Matrix, Stored, StoredMatrix
from shortlist_index.vectors.points import Points, distances, pick
from shortlist_index.vectors.probabilities import CommitteeModel, Probabilities, WithProbabilities
from shortlist_index.vectors.spaces import (
    AnySpace,
    Directions,
    HeldSpace,
    Magnitudes,
    PointSource,
    Space,
)
from shortlist_index.vectors.votes import Votes
