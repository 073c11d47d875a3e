"""Placements, with each change to them."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "placement_changes",
        sa.Column("dataset", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True),
        sa.Column("recipe", sa.String),
        sa.Column("model", sa.String),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("undone_by", sa.Integer),
        sa.Column("is_latest", sa.Boolean, nullable=False, index=True),
        sa.Column("is_in_file", sa.Boolean, nullable=False),
        sa.Column("changed_at", sa.DateTime, nullable=False),
    )
