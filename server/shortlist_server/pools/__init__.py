"""The rules of each call.

`jobs`, `writes` and `queries` are the three kinds of call, and all stand on `state`.
"""
