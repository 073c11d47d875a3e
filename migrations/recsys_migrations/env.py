"""Runs the migrations on the connection, and inside the transaction, that the caller gives."""

from alembic import context

context.configure(context.config.attributes["connection"])
context.run_migrations()
