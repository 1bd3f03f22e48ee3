"""Workers tell each other since when the cluster has been reading without a break."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("replay_marks", sa.Column("listening_since", sa.Double))
