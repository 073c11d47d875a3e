"""The folders that are being written or removed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "loose_folders",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("discarded", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
