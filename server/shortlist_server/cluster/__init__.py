"""Shards as Ray actors. Only `shortlist serve --ray` and its actors import this."""
