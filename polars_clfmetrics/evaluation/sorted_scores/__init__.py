"""The evidence for ranking metrics and curves: one class's rows, sorted by score."""
