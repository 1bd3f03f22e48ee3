"""What the store asks of a database, and the statements that SQLite and PostgreSQL spell differently."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from spangauge.base.process.baton import Baton
from spangauge.base.process.loop import Bell

T = TypeVar("T")

KEYS_PER_QUERY = 500
BATON_PATIENCE_S = 0.5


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
        self.baton = Baton(0.0 if self.is_shared else BATON_PATIENCE_S)
        """For the busiest loops. With a server, one can work while another waits, so they take no turns."""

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

    def is_short_of_room(self) -> bool:
        """Whether a large change, such as writing the text index or the file anew, could fill the disk."""
        return False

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


def chunks(keys: Sequence[T], size: int = KEYS_PER_QUERY) -> Iterator[list[T]]:
    """By default, as many as one query may name."""
    return (list(keys[at : at + size]) for at in range(0, len(keys), size))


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
