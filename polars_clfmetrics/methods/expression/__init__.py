"""Metrics as scalar aggregations, for any context in which Polars evaluates expressions."""
