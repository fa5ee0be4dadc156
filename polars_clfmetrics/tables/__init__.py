"""From counts to tables of label metrics."""
