"""What the client and the server must agree on: how data and errors travel, limits and file names.

Both import its modules by name, as in `wire.limits`, so it exports nothing itself.
"""
