"""Geometry: vector spaces, shards, neighbours, FAISS indexes, and the algorithms built on them.

Rows are known here only by their ordinals. Arithmetic is torch's, on the shard's device;
bookkeeping by row is NumPy's. "Distance" means squared Euclidean distance unless it says otherwise.
"""
