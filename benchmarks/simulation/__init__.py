"""Seeded simulations of the statistical promises. Run `python -m benchmarks.simulation`."""

from benchmarks.simulation import alerts, clusters, decisions, groups, labels, scores, searches  # noqa: F401
