"""gRPC: each handler decodes a request, calls one function of `pools`, and encodes."""
