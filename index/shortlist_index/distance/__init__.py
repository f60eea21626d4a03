"""Exact nearest centres, found by fast estimates whose error is bounded."""

from shortlist_index.distance.estimators import (
    FOLD,
    DistanceEstimator,
    Encoded,
    ProductEstimator,
    at_most,
    quick_argmin,
    quick_min,
)
from shortlist_index.distance.exact_knn import (
    Backend,
    ExactKnn,
    distances_below,
    middle_of,
    origin_of,
    without_surplus_copies,
)
from shortlist_index.distance.faiss_estimator import GPU_MOST_RESULTS
from shortlist_index.distance.kernels import Ball, Kernel, KernelFunction, cosine, gaussian
from shortlist_index.distance.nearest_centre import (
    PIVOTED_CENTRES,
    PIVOTED_ROWS,
    NearestCentreBounds,
)
from shortlist_index.distance.pivots import PIVOTS
