"""Visitors are merged into customers. Experiments keep users' arms, and get a placement and a metric."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "aliases",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("dataset", sa.String, nullable=False),
        sa.Column("alias", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_aliases_alias", "aliases", ["dataset", "alias"], unique=True)
    op.create_index("ix_aliases_user", "aliases", ["dataset", "user_id"])

    op.create_table(
        "entrants",
        sa.Column("experiment_id", sa.Integer, primary_key=True),
        sa.Column("user_id", sa.String, primary_key=True),
        sa.Column("arm", sa.Integer, nullable=False),
        sa.Column("entered_at", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute("""INSERT INTO entrants (experiment_id, user_id, arm, entered_at)
        SELECT experiment_id, user_id, min(arm), min(shown_at) FROM exposures
        GROUP BY experiment_id, user_id""")

    op.add_column("experiments", sa.Column("placement", sa.String))
    op.add_column("experiments", sa.Column("metric", sa.String, nullable=False, server_default="conversion"))
