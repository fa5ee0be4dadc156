"""Metrics, curves and calibration for scores."""
