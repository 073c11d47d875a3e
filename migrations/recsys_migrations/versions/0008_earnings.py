"""Impressions get a table of their own. Served lists are recorded, and credited with what they earn."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("events", sa.Column("list_id", sa.String))
    op.add_column("events", sa.Column("order_id", sa.String))
    op.add_column("events", sa.Column("revenue", sa.Double))

    op.create_table(
        "served_lists",
        sa.Column("id", sa.String, primary_key=True),
        *_required(sa.String, "dataset", "placement"),
        sa.Column("user_id", sa.String),
        sa.Column("shard", sa.Integer, index=True),
        sa.Column("arm", sa.String),
        *_required(sa.String, "item_ids", "new_positions"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "impressions",
        sa.Column("id", SERIAL, primary_key=True),
        *_required(sa.String, "dataset", "user_id", "event", "item_ids"),
        *_required(sa.Double, "timestamp", "received_at"),
        *_required(sa.LargeBinary, "identity"),
        sa.Index("ix_impressions_user", "dataset", "user_id"),
        sa.Index("ix_impressions_identity", "identity", "received_at"),
    )
    op.create_table(
        "credits",
        sa.Column("id", SERIAL, primary_key=True),
        *_required(sa.String, "dataset", "user_id", "item_id", "action", "list_id", "placement"),
        *_required(sa.Integer, "position", "day"),
        *_required(sa.Boolean, "is_new"),
        sa.Column("order_id", sa.String),
        *_required(sa.Double, "quantity", "revenue", "timestamp", "received_at"),
        *_required(sa.LargeBinary, "identity"),
        sa.Index("ix_credits_user", "dataset", "user_id", "received_at"),
    )
    op.create_table(
        "tallies",
        *_required(sa.Integer, "day"),
        *_required(sa.String, "dataset", "placement", "facet", "value"),
        *_required(sa.BigInteger, "lists", "impressions", "clicks", "orders"),
        *_required(sa.Double, "revenue"),
        sa.PrimaryKeyConstraint("day", "dataset", "placement", "facet", "value"),
        sqlite_with_rowid=False,
    )
    for figure in "revenue", "clicks":
        has_any = sa.text(f"{figure} > 0")
        columns = ["day", "dataset", "placement", "facet", "value", figure]
        op.create_index(
            f"ix_tallies_{figure}", "tallies", columns, sqlite_where=has_any, postgresql_where=has_any
        )
    op.create_table(
        "item_totals",
        *_required(sa.String, "dataset", "item_id"),
        *_required(sa.BigInteger, "impressions", "clicks"),
        sa.Column("changed_at", sa.Double, nullable=False, index=True),
        sa.PrimaryKeyConstraint("dataset", "item_id"),
        sqlite_with_rowid=False,
    )


def _required(column_type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, column_type, nullable=False) for name in names]
