"""The column names that the tables inside a call use. The prefixes collide with nothing."""

# A slice key, until the result is named.
KEY = "by:"
# Whether a value is usable: true, false, or null if it is missing.
OK = "ok:"
# An expression that many columns read, computed once.
SHARED = "shared:"
# A label column as class codes.
CODE = "code:"
# A column of `cluster`.
CLUSTER = "cluster:"
# The number of each row's cluster: by the first column, by the second, and by both.
CLUSTER_IDS = ("cluster id:0", "cluster id:1", "cluster id:both")
# The number of a cell, by which its spilled rows know it.
CELL = "cell:"
# How many rows the command merged into each as it read them.
ROWS = "rows:"
# Which class a row stands for, where each row is counted once for every class.
CLASS = "class"

# What adds up when rows merge into a cell: their number, their weights and the squares of those.
WEIGHTS = ("weight", "weight_sq")
MEASURES = ("n", *WEIGHTS)
# What follows the slice keys in a stored table of counts.
COUNTS_COLUMNS = ("y_true", "y_pred", *MEASURES)
