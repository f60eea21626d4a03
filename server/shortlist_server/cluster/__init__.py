"""Shards as Ray actors. Only `shortlist serve --ray` and its actors import this.

It exports nothing, so that an actor can tune its process before `host` loads torch.
"""
