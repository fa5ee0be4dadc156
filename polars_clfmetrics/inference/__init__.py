"""Intervals and tests. A `Design` says how the rows were drawn, and all else follows from it."""
