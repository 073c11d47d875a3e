"""Alembic migrations. `models.database.Database` applies them when it opens."""
