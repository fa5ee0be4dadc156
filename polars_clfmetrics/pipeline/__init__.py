"""From a source's rows to a result table, in the same way for every method."""
