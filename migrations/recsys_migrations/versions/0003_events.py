"""One table for ratings and events, and one for what was deleted. Each old rating gets its scale."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from recsys_meta.data.user_index import normal_id

revision = "0003"
down_revision = "0002"

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
BATCH = 20_000

Scale = tuple[float, float, float] | None  # lowest, highest, liked from


def required(kind: Any, *names: str) -> Iterator[sa.Column]:
    return (sa.Column(name, kind, nullable=False) for name in names)


def optional(kind: Any, *names: str) -> Iterator[sa.Column]:
    return (sa.Column(name, kind) for name in names)


def upgrade() -> None:
    events = op.create_table(
        "events",
        sa.Column("id", SERIAL, primary_key=True),
        *required(sa.String, "dataset", "user_id", "item_id"),
        *required(sa.Double, "rating", "timestamp", "received_at"),
        *optional(sa.Double, "scale_low", "scale_high", "liked_from", "amount"),
        *optional(sa.String, "event"),
        *required(sa.Boolean, "timed"),
        *required(sa.LargeBinary, "identity"),
        sqlite_autoincrement=True,
    )
    deletions = op.create_table(
        "deletions",
        sa.Column("id", SERIAL, primary_key=True),
        *required(sa.String, "dataset", "user_id"),
        *optional(sa.String, "item_id"),
        *optional(sa.Double, "since", "until"),
        *required(sa.Boolean, "in_log"),
        sqlite_autoincrement=True,
    )
    connection, old = op.get_bind(), sa.MetaData()
    old.reflect(connection, only=["ratings", "erased_users", "datasets", "model_versions"])
    ratings, scales = old.tables["ratings"], _scales(connection, old)
    in_order = sa.select(ratings).order_by(ratings.c.timestamp, ratings.c.user_id, ratings.c.item_id)
    for rows in connection.execute(in_order.execution_options(yield_per=BATCH)).partitions():
        connection.execute(events.insert(), [_event(row, scales[row.dataset]) for row in rows])
    for dataset, user_id in connection.execute(sa.select(old.tables["erased_users"])).all():
        connection.execute(
            deletions.insert(), {"dataset": dataset, "user_id": normal_id(user_id), "in_log": True}
        )
    op.drop_table("ratings")
    op.drop_table("erased_users")
    op.create_index("ix_events_user", "events", ["dataset", "user_id", "id"])
    op.create_index("ix_events_time", "events", ["dataset", "timestamp"])
    op.create_index("ix_events_identity", "events", ["identity"])
    op.create_index("ix_deletions_user", "deletions", ["dataset", "user_id", "id"])
    op.create_index("ix_deletions_in_log", "deletions", ["in_log"])


def _scales(connection: sa.Connection, old: sa.MetaData) -> dict[str, list[tuple[datetime, Scale]]]:
    """By dataset, the scales that a rating may have been checked against, and since when, likeliest first.

    The server asked a model before a dataset. If all are deleted, the ratings' own range stands in.
    """
    ratings, versions, datasets = (old.tables[name].c for name in ("ratings", "model_versions", "datasets"))
    scales: dict[str, list[tuple[datetime, Scale]]] = {}
    for name, made, scale in [
        (versions.dataset, versions.created_at, versions.card[("dataset", "scale")]),
        (datasets.name, datasets.created_at, datasets.manifest["scale"]),
    ]:
        for dataset, since, found in connection.execute(sa.select(name, made, scale).order_by(made.desc())):
            ends = found and (found["levels"][0], found["levels"][-1], found["liked_from"])
            scales.setdefault(dataset, []).append((since, ends))
    ranges = sa.select(ratings.dataset, sa.func.min(ratings.rating), sa.func.max(ratings.rating))
    for dataset, low, high in connection.execute(ranges.group_by(ratings.dataset)):
        own = None if low == high == 1 else (min(low, 1), max(high, 5), 0.8 * max(high, 5))
        scales.setdefault(dataset, []).append((datetime.max, own))
    return scales


def _event(row: Any, scales: list[tuple[datetime, Scale]]) -> dict[str, Any]:
    fitting = (each for each in scales if (each[1] or (1, 1))[0] <= row.rating <= (each[1] or (1, 1))[1])
    scale = min(fitting, key=lambda each: each[0] > row.timestamp)[1]
    user_id, item_id, time = (
        normal_id(row.user_id),
        normal_id(row.item_id),
        row.timestamp.replace(tzinfo=UTC).timestamp(),
    )
    identity = "\0".join([row.dataset, user_id, item_id, "rating"])
    return {
        "dataset": row.dataset,
        "user_id": user_id,
        "item_id": item_id,
        "rating": row.rating,
        **dict(zip(["scale_low", "scale_high", "liked_from"], scale or [None] * 3, strict=True)),
        "timestamp": time,
        "received_at": time,
        "timed": False,
        "identity": hashlib.blake2b(identity.encode(), digest_size=16).digest(),
    }
