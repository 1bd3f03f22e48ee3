"""Runs and scores say which of their names were counted as `__other__`, so that they leave the same total."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

AGENT = ("service_name", "environment", "agent")


def upgrade() -> None:
    for table in ("run_entries", "scores"):
        op.add_column(table, sa.Column("pooled", sa.SmallInteger))
    _mark(1, "agent", {name: name for name in AGENT})
    counted_as = {name: f"CASE WHEN pooled = 1 THEN '__other__' ELSE {name} END" for name in AGENT}
    _mark(2, "version", counted_as | {"version": "version"})


def _mark(flag: int, capped: str, names: dict[str, str]) -> None:
    """Marks the runs that their own total has no room for. Which ones was not kept, so it takes the first."""
    bind = op.get_bind()
    if not bind.scalar(sa.text(f"SELECT count(*) FROM run_totals WHERE {capped} = '__other__'")):
        return
    seconds = "floor(at)::bigint" if bind.dialect.name == "postgresql" else "CAST(at AS INTEGER)"
    names = names | {"status": "status", "hour": f"{seconds} / 3600 * 3600"}
    key, cells = ", ".join(names), ", ".join(f"{value} AS {name}" for name, value in names.items())
    op.execute(
        f"UPDATE run_entries SET pooled = coalesce(pooled, 0) + {flag} WHERE seq IN (SELECT seq FROM"
        f" (SELECT *, row_number() OVER (PARTITION BY {key} ORDER BY seq DESC) AS place"
        f" FROM (SELECT seq, {cells} FROM run_entries) AS named) AS ranked"
        f" LEFT JOIN (SELECT {key}, sum(runs) AS runs FROM run_totals GROUP BY {key}) AS own USING ({key})"
        " WHERE place > coalesce(runs, 0))"
    )
