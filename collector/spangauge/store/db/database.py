"""What the store asks of a database, and the statements that SQLite and PostgreSQL spell differently."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from spangauge.base.process.loop import Bell
from spangauge.store.db.column_types import with_short_names

T = TypeVar("T")

KEYS_PER_QUERY = 500
ROWS_PER_INSERT = 32
FEWEST_ALIKE = 8
"""Fewer rows than this are not worth a statement of their own."""

_encode_rows = msgspec.json.Encoder(enc_hook=str).encode


class Database(ABC):
    """A store's connections and transactions. The threads of one process write in turn."""

    is_shared: bool
    """Whether other services may be using it."""
    changed: Bell | None = None
    """Rings when this process has changed rows. A shared store has none, since other services write too."""

    def __init__(self, engine: sa.Engine, name: str) -> None:
        self.engine = engine
        self.name = name
        """For messages. It holds no password."""
        # Threads queue here: SQLite's busy handler sleeps, and in PostgreSQL each would hold a connection.
        self._writer = threading.Lock()

    @abstractmethod
    def reading(self) -> AbstractContextManager[sa.Connection]: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that has the store to itself, so it may read and then write without locking rows.

        It holds up ingestion in every process: use it to delete, to migrate, and for what is rare.
        """

    def ingesting(self) -> AbstractContextManager[sa.Connection]:
        """A transaction for the steady flow of work. It runs beside others of its kind, and never beside
        `writing`, so no piece goes and no deletion starts meanwhile.

        Ids may commit out of order. What it reads and then changes needs a row lock, a lane or a turn.
        """
        return self.writing()

    @abstractmethod
    def check_rights(self) -> None:
        """Raises a UserError if some table could not be read or written."""

    @abstractmethod
    def used_bytes(self) -> int:
        """Falls as soon as rows are deleted."""

    @abstractmethod
    def give_back_space(self) -> None: ...

    @abstractmethod
    def drop_old_copies(self) -> bool | None:
        """Tells whether what was deleted is now gone from the disk too. None if that cannot be known."""

    def rows(self, query: sa.Executable, **parameters: Any) -> Sequence[Any]:
        """For a read that is a single query."""
        with self.reading() as connection:
            return connection.execute(query, parameters).all()

    def close(self) -> None:
        self.engine.dispose()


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


def chunks(keys: Sequence[T]) -> Iterator[list[T]]:
    """As many as one query may name."""
    return (list(keys[at : at + KEYS_PER_QUERY]) for at in range(0, len(keys), KEYS_PER_QUERY))


def distinct_names(column: sa.Column[str], among: sa.ColumnElement[bool], most: int) -> sa.Select[Any]:
    """Hops along an index from each name to the next, where DISTINCT would read every entry."""
    following = sa.select(sa.func.min(column).label("name")).where(among)
    names = following.where(column > "").cte("names", recursive=True)
    after = following.where(column > names.c.name).scalar_subquery()
    names = names.union_all(sa.select(after).where(names.c.name.is_not(None)))
    return sa.select(names.c.name).where(names.c.name.is_not(None)).limit(most)


def at_once(query: sa.SelectBase) -> sa.Select[Any]:
    """The query's rows of text and numbers as one JSON array of arrays, in no order.

    SQLite's driver gives up the GIL for every row, and has to wait for it while ingestion is busy.
    """
    return sa.select(_JsonRows(*query.subquery().c))


def fetch_at_once(connection: sa.Connection, query: sa.SelectBase) -> list[Any]:
    return msgspec.json.decode(connection.execute(at_once(query)).scalar_one(), type=list)


class _JsonRows(FunctionElement[str]):
    inherit_cache = True


@compiles(_JsonRows)
def _json_rows(element: _JsonRows, compiler: SQLCompiler, **options: Any) -> str:
    if compiler.dialect.name != "postgresql":
        return f"json_group_array(json_array({compiler.process(element.clauses, **options)}))"
    # PostgreSQL would write 1.0 as 1. Going through text keeps every digit.
    cells = (
        compiler.process(each, **options)
        + ("::text::numeric + 0.0" if isinstance(each.type, sa.Float) else "")
        for each in element.clauses
    )
    return f"coalesce(json_agg(json_build_array({', '.join(cells)}))::text, '[]')"


class Among(FunctionElement[bool]):
    """Like `in_`, for thousands of whole numbers or texts: they travel as one parameter, in JSON."""

    inherit_cache = True

    @classmethod
    def of(cls, column: sa.ColumnElement[int], numbers: Sequence[int]) -> "Among":
        return cls(column, sa.literal(msgspec.json.encode(numbers).decode()))


@compiles(Among)
def _among(element: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(each, **options) for each in element.clauses)
    if compiler.dialect.name != "postgresql":
        return f"{column} IN (SELECT value FROM json_each({values}))"
    if isinstance(element.clauses.clauses[0].type, sa.Text):
        return f"{column} = ANY (ARRAY(SELECT json_array_elements_text(CAST({values} AS json))))"
    return f"{column} = ANY (translate({values}, '[]', '{{}}')::bigint[])"


class JsonList(FunctionElement[str]):
    """An aggregate: a group's values as the text of a JSON array."""

    type = sa.Text()
    inherit_cache = True


@compiles(JsonList)
def _json_list(element: JsonList, compiler: SQLCompiler, **options: Any) -> str:
    value = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "postgresql":
        return f"json_agg({value})::text"
    return f"(json_group_array({value}) || '')"  # or an outer JSON function might not quote it


class Hex(FunctionElement[str]):
    """Bytes in a form that `fetch_at_once` can carry."""

    type = sa.Text()
    inherit_cache = True


@compiles(Hex)
def _hex(element: Hex, compiler: SQLCompiler, **options: Any) -> str:
    data = compiler.process(element.clauses, **options)
    return f"encode({data}, 'hex')" if compiler.dialect.name == "postgresql" else f"hex({data})"


class WholePart(FunctionElement[int]):
    """A cast alone would round in PostgreSQL."""

    type = sa.BigInteger()
    inherit_cache = True


@compiles(WholePart)
def _whole_part(element: WholePart, compiler: SQLCompiler, **options: Any) -> str:
    number = compiler.process(element.clauses, **options)
    return (
        f"trunc({number})::bigint" if compiler.dialect.name == "postgresql" else f"CAST({number} AS BIGINT)"
    )
