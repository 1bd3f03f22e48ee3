"""The store's own errors, so that no caller needs to know a database driver's."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from spangauge.base.errors import Unavailable

_FAULTS_OF_A_ROW = (sqlite3.DataError, sqlite3.IntegrityError, sqlite3.ProgrammingError)
_LIMIT_EXCEEDED = "54"
"""PostgreSQL's class of errors for a value that is too large. Its driver calls them operational."""


class StoreError(Exception):
    """A read or a write failed. The message names the cause and quotes no row."""

    sqlstate = ""
    """PostgreSQL's code for the error, if it gave one."""


class StoreUnavailable(StoreError, Unavailable):
    """The database or the machine is at fault, so the same call may succeed later."""


class StoreRefused(StoreError):
    """The data is at fault, so the same call will never succeed."""


def driver_error(error: BaseException) -> BaseException:
    """The error without SQLAlchemy's wrapping, if it has any."""
    return getattr(error, "orig", None) or error


@contextmanager
def typed_errors() -> Iterator[None]:
    """Turns the errors of a driver, the disk or memory into `StoreUnavailable` or `StoreRefused`."""
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error, OSError, MemoryError) as error:
        cause = driver_error(error)
        sqlstate = getattr(cause, "sqlstate", None) or ""
        is_refusal = (
            isinstance(error, sa.exc.DataError | sa.exc.IntegrityError)
            or isinstance(cause, _FAULTS_OF_A_ROW)
            or sqlstate.startswith(_LIMIT_EXCEEDED)
        )
        message = str(cause).partition("\n")[0] or type(cause).__name__  # further lines may quote a row
        typed = StoreRefused(message) if is_refusal else StoreUnavailable(message)
        typed.sqlstate = sqlstate
        raise typed from error
