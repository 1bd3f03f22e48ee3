"""Which agents run inside which, so that a restart does not forget whose crash a sub-agent's spans are."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "nestings",
        sa.Column("key", Text, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("last_at", sa.Double, nullable=False),
    )
