"""For browsers: the secret that signs their tokens, their allowances, and events that are private."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("state", sa.Column("token_secret", sa.String, nullable=False, server_default=""))
    op.execute(
        sa.table("state", sa.column("token_secret")).update().values(token_secret=secrets.token_hex(32))
    )
    for table in "events", "credits":
        op.add_column(table, sa.Column("is_private", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "allowances",
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("client", sa.LargeBinary, primary_key=True),
        sa.Column("spent", sa.String, nullable=False),
    )
