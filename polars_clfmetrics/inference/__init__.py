"""Intervals and tests. No other layer knows whether rows are independent."""
