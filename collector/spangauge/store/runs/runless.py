"""The services whose spans yield no run. Workers note them; the pages and the monitor read them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from spangauge.store.db.database import Database, chunks, fetch_at_once
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import runs, service_traffic
from spangauge.store.db.turns import try_turn
from spangauge.traces.assemble.runless import ADVICE, ORDINARY, Runless

ROWS_PER_OUTCOME = 500
"""The latest stay. Each outcome has its own room, so that web services cannot crowd out an agent."""
RECENT_S = 3600.0
STRAY_TRACES = 20
"""A service that has given runs is reported once this many traces in a row have given none."""

_RUN = "run"
_COLUMNS = ("service_name", "outcome", "traces", "last_at")
_ADD = (
    "(service_name, outcome) DO UPDATE "
    "SET traces = service_traffic.traces + excluded.traces, last_at = excluded.last_at"
)


class RunlessService(NamedTuple):
    service_name: str
    reason: Runless
    traces: int
    last_at: float
    is_fault: bool
    """Its spans look like an agent's, or the store has no run from anyone."""

    @property
    def advice(self) -> str:
        return ADVICE[self.reason]


class RunlessServices:
    def __init__(self, database: Database) -> None:
        self._database = database

    def note(
        self, runless: Mapping[tuple[str, Runless], int], with_runs: Collection[str], now: float
    ) -> bool:
        """Adds traces that gave no run, and forgets those of the services `with_runs`.

        Returns False, and changes nothing, while another process is noting its own.
        """
        rows: list[tuple[str, str, int, float]] = [(service, _RUN, 0, now) for service in with_runs]
        rows += [(*key, count, now) for key, count in runless.items() if key[0] not in with_runs]
        table, column = service_traffic, service_traffic.c
        with self._database.ingesting() as connection:
            if not try_turn(connection, "traffic"):
                return False
            for services in chunks(list(with_runs)):
                connection.execute(table.delete().where(column.service_name.in_(services)))
            insert_rows(connection, table, _COLUMNS, rows, _ADD)
            for outcome in {row[1] for row in rows}:
                is_alike = column.outcome == outcome
                latest = sa.select(column.service_name).where(is_alike).order_by(column.last_at.desc())
                kept = latest.limit(ROWS_PER_OUTCOME).correlate(None)
                connection.execute(table.delete().where(is_alike, column.service_name.not_in(kept)))
        return True

    def since(self, since: float) -> list[RunlessService]:
        """The services that have sent a trace with no run since then. Those that look like agents lead."""
        with self._database.reading() as connection:
            rows = fetch_at_once(connection, service_traffic.select())
            with_runs = {service for service, outcome, _, _ in rows if outcome == _RUN}
            has_runs = bool(with_runs or connection.scalar(sa.select(sa.exists().select_from(runs))))
        found = [
            RunlessService(service, reason, traces, last_at, reason not in ORDINARY or not has_runs)
            for service, reason, traces, last_at in rows
            if reason in ADVICE and last_at >= since
            if service not in with_runs or (reason not in ORDINARY and traces >= STRAY_TRACES)
        ]
        return sorted(found, key=lambda each: (each.reason in ORDINARY, -each.traces, each.service_name))
