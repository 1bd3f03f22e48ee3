"""Notices a shared store that has stopped answering. A call to a frozen server just waits."""

import threading

import sqlalchemy as sa

from spangauge.store.db.database import Database
from spangauge.store.db.errors import StoreError, StoreUnavailable

PATIENCE_S = 10.0


class StoreWatch:
    def __init__(self, database: Database, patience_s: float = PATIENCE_S) -> None:
        self._database = database
        self._patience_s = patience_s
        self._asking: threading.Thread | None = None
        self._error: StoreError | None = None

    def step(self) -> None:
        """Raises a StoreError unless a trivial query succeeds in time."""
        if not (self._asking and self._asking.is_alive()):
            self._asking = threading.Thread(target=self._ask, name="store check query", daemon=True)
            self._asking.start()
        self._asking.join(self._patience_s)
        if self._asking.is_alive():
            raise StoreUnavailable(f"{self._database.name} has not answered for over {self._patience_s:g} s")
        if self._error:  # a new connection times out, while those that the other loops hold go on waiting
            raise StoreUnavailable(f"{self._database.name} does not answer: {self._error}")

    def _ask(self) -> None:
        try:
            self._database.rows(sa.select(1))
        except StoreError as error:
            self._error = error
        else:
            self._error = None
