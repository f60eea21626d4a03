"""The names of the gRPC metadata that a client sends."""

REQUEST_ID = "x-request-id"
PROGRESS = "shortlist-progress"
