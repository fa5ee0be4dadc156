"""`worst_slices`: the search among conditions on features, and its findings."""
