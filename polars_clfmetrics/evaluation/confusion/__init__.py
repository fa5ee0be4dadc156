"""The evidence for metrics of predicted labels: a confusion table."""
