"""Notices a shared store that has stopped answering. A frozen server fails no call: each just waits."""

import threading
from contextlib import suppress

import sqlalchemy as sa

from spangauge.store.db.database import Database
from spangauge.store.db.errors import StoreError, StoreUnavailable

PATIENCE_S = 10.0


class StoreWatch:
    def __init__(self, database: Database, patience_s: float = PATIENCE_S) -> None:
        self._database = database
        self._patience_s = patience_s
        self._asking: threading.Thread | None = None

    def step(self) -> None:
        """Raises StoreUnavailable unless a trivial query ends in time."""
        if not (self._asking and self._asking.is_alive()):
            self._asking = threading.Thread(target=self._ask, name="store check query", daemon=True)
            self._asking.start()
        self._asking.join(self._patience_s)
        if self._asking.is_alive():
            raise StoreUnavailable(f"{self._database.name} has not answered for over {self._patience_s:g} s")

    def _ask(self) -> None:
        with suppress(StoreError):  # the other loops report a call that fails
            self._database.rows(sa.select(1))
