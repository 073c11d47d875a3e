"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def key(name: str, kind: Any = sa.String, *rules: Any) -> sa.Column:
    return sa.Column(name, kind, *rules, primary_key=True)


def required(name: str, kind: Any = sa.String) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def upgrade() -> None:
    state = op.create_table(
        "state",
        key("id", sa.Integer),
        required("revision", sa.Integer),
        sa.Column("default_model", sa.String),
    )
    op.bulk_insert(state, [{"id": 1, "revision": 0}])
    op.create_table(
        "datasets",
        key("key"),
        required("name"),
        required("hash"),
        required("current", sa.Boolean),
        required("manifest", sa.JSON),
        required("created_at", sa.DateTime),
    )
    op.create_table(
        "models",
        key("name"),
        required("live_version", sa.Integer),
        sa.Column("previous_version", sa.Integer),
        required("last_version", sa.Integer),
        required("created_at", sa.DateTime),
    )
    op.create_table(
        "model_versions",
        key("name", sa.String, sa.ForeignKey("models.name", ondelete="CASCADE")),
        key("version", sa.Integer),
        required("key"),
        required("method"),
        required("dataset"),
        required("dataset_hash"),
        required("refitted", sa.Boolean),
        required("card", sa.JSON),
        required("created_at", sa.DateTime),
    )
    op.create_table(
        "reports",
        key("id", sa.Integer),
        required("kind"),
        required("status"),
        required("dataset"),
        sa.Column("model", sa.String),
        sa.Column("version", sa.Integer),
        sa.Column("report", sa.JSON),
        sa.Column("error", sa.String),
        sa.Column("worker", sa.String),
        required("created_at", sa.DateTime),
        sa.Column("finished_at", sa.DateTime),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_reports_status", "reports", ["status"])
    op.create_table(
        "ratings",
        key("dataset"),
        key("user_id"),
        key("item_id"),
        required("rating", sa.Double),
        required("timestamp", sa.DateTime),
    )
    op.create_table("erased_users", key("dataset"), key("user_id"))
    op.create_table(
        "item_changes",
        key("dataset"),
        key("item_id"),
        sa.Column("content", sa.JSON),
        required("withdrawn", sa.Boolean),
        required("revision", sa.Integer),
    )
    op.create_table("workers", key("id"), required("revision", sa.Integer), required("seen_at", sa.DateTime))
