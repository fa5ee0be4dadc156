"""From rows to a small table of counts. Nothing here knows a metric."""
