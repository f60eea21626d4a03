"""The rules: what each call does to a pool, with no knowledge of gRPC."""
