"""Fairness, worst slices, model comparison and requirements."""
