"""`monitor`: the windows of a time column, and each metric in each of them."""
