"""The public `.clf` namespaces: signatures and docstrings."""
