"""Alembic migrations. `recsys_store.database.Database` applies them when it opens."""
