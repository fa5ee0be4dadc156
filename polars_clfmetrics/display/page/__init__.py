"""The HTML report. It lays out the results of the public methods, and computes no metric."""
