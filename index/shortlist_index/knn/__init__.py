"""Nearest-neighbour search over stored rows: by brute force, quantised, or on an IVF index."""

from shortlist_index.knn.brute_force import Neighbours
from shortlist_index.knn.neighbour_scores import choose_method, top_by_neighbours
from shortlist_index.knn.search import knn_search
