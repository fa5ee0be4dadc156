"""From reduced rows to the values of metrics in each slice."""
