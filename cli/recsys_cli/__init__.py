"""The `recsys-meta` command line."""
