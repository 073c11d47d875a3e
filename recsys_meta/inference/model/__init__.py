"""A trained method: its three steps, its item tables and its files."""
