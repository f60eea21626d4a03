"""Small statistical models: logistic regression, whitening, means and variances."""

from shortlist_index.models.logistic import LogisticPredictions, as_features, fit_logistic
from shortlist_index.models.moments import farthest_from_mean, total_variance, typical_radius
from shortlist_index.models.whitening import Whitening
