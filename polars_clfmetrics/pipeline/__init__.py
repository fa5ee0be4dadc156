"""The road from a source's rows to a result table, which every method takes."""
