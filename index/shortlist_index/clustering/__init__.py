"""k-means, from its seeding to its hierarchical form."""

from shortlist_index.clustering.assignment import approximation, assign, cluster, cluster_all
from shortlist_index.clustering.hierarchical import balanced_sample
from shortlist_index.clustering.kmeans_seeding import kmeans_plus_plus
from shortlist_index.clustering.lloyd import kmeans
from shortlist_index.clustering.medoids import representatives
from shortlist_index.clustering.regions import Regions, needs_regions
