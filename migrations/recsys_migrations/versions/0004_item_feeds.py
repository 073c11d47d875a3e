"""Item changes get their times, and each dataset its attributes and filter. Old changes date from now."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("item_changes", sa.Column("times", sa.JSON))
    op.add_column("item_changes", sa.Column("listed_at", sa.Double))
    op.create_index("ix_item_changes_revision", "item_changes", ["dataset", "revision", "item_id"])
    op.execute(sa.table("item_changes", sa.column("listed_at")).update().values(listed_at=time.time()))
    op.create_table(
        "catalogues",
        sa.Column("dataset", sa.String, primary_key=True),
        sa.Column("attributes", sa.JSON, nullable=False),
        sa.Column("filter", sa.JSON),
        sa.Column("revision", sa.Integer, nullable=False),
    )
    op.execute(
        "INSERT INTO catalogues (dataset, attributes, revision) "
        "SELECT dataset, '{}', max(revision) FROM item_changes GROUP BY dataset"
    )
