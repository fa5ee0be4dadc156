"""The columns of a call, by their roles, and the checks on them."""
