"""Inserts many rows at a time, in the way that is quickest for each database."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any

import msgspec
import sqlalchemy as sa

from spangauge.store.db.column_types import with_short_names

ROWS_PER_INSERT = 32
FEWEST_ALIKE = 8
"""Fewer rows than this are not worth a statement of their own."""

_encode_rows = msgspec.json.Encoder(enc_hook=str).encode


def insert_rows(
    connection: sa.Connection,
    table: sa.Table,
    columns: tuple[str, ...],
    rows: Sequence[tuple[Any, ...]],
    on_conflict: str = "DO NOTHING",
) -> int:
    """Inserts the rows that are new, in order, and counts them. Going straight to the driver halves the cost.

    SQLite's driver gives up the GIL for every statement, so one statement takes many rows.
    PostgreSQL gets them all as one JSON value, which is far quicker to send than a parameter for each cell.
    """
    if not rows:
        return 0
    if connection.dialect.name == "postgresql":
        statement = _insert_from_json(connection.dialect, table, columns, on_conflict)
        value = _encode_rows(with_short_names(table, columns, rows))
        return connection.exec_driver_sql(statement, (value,)).rowcount
    whole = len(rows) - len(rows) % ROWS_PER_INSERT
    groups = [tuple(chain(*rows[at : at + ROWS_PER_INSERT])) for at in range(0, whole, ROWS_PER_INSERT)]
    return sum(
        _execute_many(connection, _insert_values(table, columns, count, on_conflict), values)
        for count, values in ((ROWS_PER_INSERT, groups), (1, list(rows[whole:])))
        if values
    )


def insert_alike(
    connection: sa.Connection,
    table: sa.Table,
    columns: tuple[str, ...],
    groups: Iterable[tuple[Sequence[int], tuple[Any, ...]]],
) -> None:
    """Like `insert_rows`. A group has numbers for the first column, and the cells that follow each of them.

    SQLite takes a large group's cells once and repeats them itself, so only each group keeps its order.
    """
    fewest = math.inf if connection.dialect.name == "postgresql" else FEWEST_ALIKE
    rows, shared = [], []
    for numbers, cells in groups:
        if len(numbers) >= fewest:
            shared.append((*cells, _encode_rows(numbers).decode()))
        else:
            for number in numbers:
                rows.append((number, *cells))
    if shared:
        source = f"SELECT value{', ?' * (len(columns) - 1)} FROM json_each(?) WHERE true"
        _execute_many(connection, "INSERT OR FAIL " + _into(table, columns, source, "DO NOTHING"), shared)
    insert_rows(connection, table, columns, rows)


def insert_numbered(
    connection: sa.Connection, table: sa.Table, columns: tuple[str, ...], rows: Sequence[tuple[Any, ...]]
) -> Sequence[int]:
    """Like `insert_rows`, and gives the serial keys of the rows that were new, in order."""
    if connection.dialect.name == "postgresql":
        (key,) = table.primary_key
        return sorted(number for (number,) in insert_returning(connection, table, columns, rows, key.name))
    # With one writer they follow each other. RETURNING would have SQLite copy every row first.
    count = insert_rows(connection, table, columns, rows)
    last = connection.exec_driver_sql("SELECT last_insert_rowid()").scalar_one()
    return range(last + 1 - count, last + 1)


def insert_returning(
    connection: sa.Connection,
    table: sa.Table,
    columns: tuple[str, ...],
    rows: Sequence[tuple[Any, ...]],
    returned: str,
) -> list[Any]:
    """Like `insert_rows`, and gives the `returned` columns of the rows that were new, in no order."""
    ending = f"DO NOTHING RETURNING {returned}"
    if connection.dialect.name == "postgresql":
        statement = _insert_from_json(connection.dialect, table, columns, ending)
        values = (_encode_rows(with_short_names(table, columns, rows)),)
        return list(connection.exec_driver_sql(statement, values).all()) if rows else []
    found: list[Any] = []
    for at in range(0, len(rows), ROWS_PER_INSERT):
        group = rows[at : at + ROWS_PER_INSERT]
        statement = _insert_values(table, columns, len(group), ending)
        found += connection.exec_driver_sql(statement, tuple(chain(*group))).all()
    return found


def _execute_many(connection: sa.Connection, statement: str, rows: Sequence[tuple[Any, ...]]) -> int:
    """For SQLite. A commit has some twenty of these, and SQLAlchemy would take longer than most of them."""
    driver: Any = connection.connection.driver_connection
    return int(driver.executemany(statement, rows).rowcount)


@cache
def _insert_values(table: sa.Table, columns: tuple[str, ...], rows: int, on_conflict: str) -> str:
    row = f"({', '.join('?' * len(columns))})"
    # An error ends the whole transaction, so SQLite need not keep a journal to undo the statement alone.
    return "INSERT OR FAIL " + _into(table, columns, f"VALUES {', '.join([row] * rows)}", on_conflict)


@cache
def _insert_from_json(
    dialect: sa.Dialect, table: sa.Table, columns: tuple[str, ...], on_conflict: str
) -> str:
    cells = (
        f"decode(cells ->> {at}, 'base64')"
        if isinstance(column.type, sa.LargeBinary)
        else f"(cells ->> {at})::{column.type.compile(dialect)}"
        for at, column in enumerate(table.c[name] for name in columns)
    )
    source = f"SELECT {', '.join(cells)} FROM jsonb_array_elements(convert_from(%b, 'UTF8')::jsonb) AS cells"
    return "INSERT " + _into(table, columns, source, on_conflict)


def _into(table: sa.Table, columns: tuple[str, ...], source: str, on_conflict: str) -> str:
    names = ", ".join(f'"{name}"' for name in columns)
    return f"INTO {table.name} ({names}) {source} ON CONFLICT {on_conflict}"
