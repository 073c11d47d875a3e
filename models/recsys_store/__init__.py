"""The database tables and their queries."""
