"""Copies an embedded store into an empty PostgreSQL, in one transaction."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from spangauge.base.errors import UserError
from spangauge.store.db.column_types import with_short_names
from spangauge.store.db.database import Database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import kept_runs, metadata, runs, text_pages, text_prints, unindexed_pages

ROWS_PER_BATCH = 500

_SET_SEQUENCE = sa.text("SELECT setval(pg_get_serial_sequence(:table, :column), :last)")


def copy_store(
    source: Database, target: Database, report: Callable[[int, int], None] = lambda *_: None
) -> dict[str, int]:
    """Returns the rows of each table. `report` is told how many rows are done, of how many."""
    tables = [each for each in metadata.sorted_tables if each not in {text_pages, text_prints}]
    # Holding the source's write lock keeps a backfill from changing it halfway.
    with source.writing() as reader:
        # This can take long, and the target ends a session that holds its lock in silence.
        counts = {
            each.name: reader.execute(sa.select(sa.func.count()).select_from(each)).scalar_one()
            for each in tables
        }
        done, total = 0, sum(counts.values())
        with target.writing() as writer:
            # A service that starts now has to wait, or it would take the store for empty and learn anew.
            writer.exec_driver_sql(f"LOCK TABLE {', '.join(counts)}")
            _check_empty(writer, target.name)
            for table in tables:
                for rows in reader.execute(table.select()).partitions(ROWS_PER_BATCH):
                    _copy_rows(writer, table, rows)
                    report(done := done + len(rows), total)
                _continue_ids(reader, writer, table)
                writer.exec_driver_sql(f"ANALYZE {table.name}")
            # The two databases index text differently, so the target does it anew.
            pages = [(page,) for page in reader.scalars(sa.select(text_pages.c.page))]
            insert_rows(writer, unindexed_pages, ("page",), pages)
    return counts


def _check_empty(writer: sa.Connection, name: str) -> None:
    used = {
        each for each in metadata.sorted_tables if writer.scalar(sa.select(sa.exists().select_from(each)))
    }
    if used:
        why = "it holds runs" if used & {runs, kept_runs} else "it holds no runs, but a service has used it"
        raise UserError(
            f"{name} is not empty: {why}. Nothing was copied. "
            "Copy into a new database, before any service starts on it."
        )


def _copy_rows(writer: sa.Connection, table: sa.Table, rows: Any) -> None:
    columns = tuple(table.columns.keys())
    names = ", ".join(f'"{name}"' for name in columns)
    driver: Any = writer.connection.driver_connection
    statement = f"COPY {table.name} ({names}) FROM STDIN"
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in with_short_names(table, columns, rows):
                copy.write_row(row)
    except writer.dialect.loaded_dbapi.Error as error:
        raise sa.exc.DBAPIError(statement, None, error) from error


def _continue_ids(reader: sa.Connection, writer: sa.Connection, table: sa.Table) -> None:
    """From the last id ever given, not the last that is left: kept runs and totals refer to deleted ones."""
    if (column := table.autoincrement_column) is None:
        return
    given = reader.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
    if last := given or reader.scalar(sa.select(sa.func.max(column))):
        writer.execute(_SET_SEQUENCE, {"table": table.name, "column": column.name, "last": last})
