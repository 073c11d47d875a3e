"""Experiments and their exposures, the archives of old events, and the settings that a version was given."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "experiments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("dataset", sa.String, nullable=False),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("arms", sa.JSON, nullable=False),
        sa.Column("goal", sa.String),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("stopped_at", sa.DateTime),
        sa.Column("final_result", sa.JSON),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "exposures",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("experiment_id", sa.Integer, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("shard", sa.Integer, nullable=False),
        sa.Column("arm", sa.Integer, nullable=False),
        sa.Column("shown_at", sa.Double, nullable=False),
        sa.Column("item_ids", sa.String, nullable=False),
    )
    op.create_index("ix_exposures_shard", "exposures", ["experiment_id", "shard"])
    op.create_table(
        "archives",
        sa.Column("dataset", sa.String, primary_key=True),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("events", sa.BigInteger, nullable=False),
        sa.Column("last_event", sa.BigInteger, nullable=False),
        sa.Column("last_deletion", sa.BigInteger, nullable=False),
    )
    op.add_column("model_versions", sa.Column("settings", sa.JSON))
