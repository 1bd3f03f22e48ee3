"""A review that names a replaced run is checked against the verdicts that this run had."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("replaced_runs", sa.Column("verdicts", sa.LargeBinary))
