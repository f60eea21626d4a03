"""What is on disk: immutable Arrow segments, and a SQLite ledger that lists them."""
