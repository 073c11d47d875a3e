"""Deletions name events by id, archived events leave receipts, and no event is dated after its arrival.

Revisions get their times, by which a server knows that a backup was restored.
"""

import math
import time

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

LOWEST_ID = -(2**62)


def upgrade() -> None:
    op.create_table(
        "receipts", sa.Column("identity", sa.LargeBinary, primary_key=True), sqlite_with_rowid=False
    )
    op.create_table(
        "revisions",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("made_at", sa.Double, nullable=False),
    )
    op.execute("INSERT INTO revisions SELECT revision, 0 FROM state")
    _upgrade_events()
    _upgrade_archives()
    _upgrade_deletions()


def _upgrade_events() -> None:
    op.add_column("events", sa.Column("claimed_time", sa.Double))
    op.execute(
        "UPDATE events SET claimed_time = timestamp, timestamp = received_at WHERE timestamp > received_at"
    )
    # 0 or 1 stars had the identity of an event without any. SQLite joins bytes as text, hence the cast.
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    starred = "CAST(identity || '*' AS BLOB)" if is_sqlite else "identity || '*'::bytea"
    op.execute(
        f"UPDATE events SET identity = {starred} WHERE timed AND scale_low IS NOT NULL AND rating IN (0, 1)"
    )


def _upgrade_archives() -> None:
    """Their events came before any that is left in the database."""
    op.add_column("archives", sa.Column("received_by", sa.Double))
    following = (
        "SELECT min(received_at) FROM events WHERE dataset = archives.dataset AND id > archives.last_event"
    )
    op.execute(
        sa.text(f"UPDATE archives SET received_by = coalesce(({following}), :now)").bindparams(
            now=time.time()
        )
    )


def _upgrade_deletions() -> None:
    """An earlier deletion of an item or user covers all archived events, unless it has reached the file."""
    for name in "first_id", "last_id":
        op.add_column("deletions", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("deletions", sa.Column("event", sa.String))
    op.add_column("deletions", sa.Column("amount", sa.Double))
    op.add_column("deletions", sa.Column("made_at", sa.Double, nullable=False, server_default="0"))
    op.execute(sa.text("UPDATE deletions SET made_at = :now").bindparams(now=time.time()))
    covering = sa.text(f"""UPDATE deletions SET first_id = {LOWEST_ID}
        WHERE (item_id IS NULL OR since = :always)
        AND id > (SELECT last_deletion FROM archives WHERE dataset = deletions.dataset)""")
    op.execute(covering.bindparams(always=-math.inf))
