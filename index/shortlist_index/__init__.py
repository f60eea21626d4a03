"""Geometry: vector spaces, shards, neighbours, FAISS indexes, and the algorithms built on them.

A *row* is a sample's vector or probabilities, and is known here only by its *ordinal*: its number
within its pool. Arithmetic is torch's, on the shard's device, and bookkeeping by row is NumPy's.
"Distance" means squared Euclidean distance unless it says otherwise.

Each package imports only from those below it:

    selection, dedup
    clustering, knn, models
    distance
    sharding
    vectors
    backend
"""
