"""CSV and JSON, as people really save them."""
