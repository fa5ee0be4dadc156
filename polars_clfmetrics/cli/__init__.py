"""The `clfmetrics` command."""
