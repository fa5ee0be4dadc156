"""The evidence that metrics are computed from. It knows formulas, and no metric."""
