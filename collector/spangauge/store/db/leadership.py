"""Elects the active monitor among the processes that share a PostgreSQL store.

An advisory lock says who leads. Each new leader also raises the epoch, which shuts out the writes of an
earlier one that has not yet noticed its loss.

The lock belongs to a transaction that stays open, because a pooler keeps only that on one session. The
transaction writes nothing, so it does not hold back vacuum.
"""

import math
import time
from collections.abc import Callable

import sqlalchemy as sa

from spangauge.store.db.database import Database
from spangauge.store.db.errors import typed_errors
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import monitor_epoch

LOCK_KEY = int.from_bytes(b"sg-watch")
SILENCE_S = 15.0
"""PostgreSQL ends the session of a leader that is silent for this long, and so frees the lock."""
TRUSTED_SHARE = 2 / 3
"""A leader stops exporting before that, without having to hear from PostgreSQL."""

_EPOCH = sa.select(monitor_epoch.c.epoch)
_TRY_LOCK = sa.select(sa.func.pg_try_advisory_xact_lock(sa.literal(LOCK_KEY, sa.BigInteger)))
# PostgreSQL has `transaction_timeout` from version 17.
_SET_TIMEOUTS = sa.text("""
    SELECT set_config('idle_in_transaction_session_timeout', :silence_ms, true),
      CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL
        THEN set_config('transaction_timeout', '0', true) END
""")


class Deposed(Exception):
    def __init__(self) -> None:
        super().__init__("another monitor has taken over")


def fence(connection: sa.Connection, epoch: int | None) -> None:
    """Raises Deposed, or makes the next leader wait for this transaction before it loads the state.

    A store that is not shared has no epoch.
    """
    if epoch is not None and connection.scalar(_EPOCH.with_for_update(read=True)) != epoch:
        raise Deposed


class Leadership:
    """One thread calls `step`, several times in `silence_s`. Any thread may read `epoch`."""

    def __init__(
        self, database: Database, silence_s: float = SILENCE_S, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._database = database
        self._silence_s = silence_s
        self._clock = clock
        self._connection: sa.Connection | None = None
        self._epoch: int | None = None
        self._heard_at = -math.inf

    @property
    def epoch(self) -> int | None:
        """None unless this process is known to lead."""
        is_trusted = self._clock() - self._heard_at < self._silence_s * TRUSTED_SHARE
        return self._epoch if is_trusted else None

    @typed_errors()
    def step(self) -> None:
        asked_at = self._clock()
        try:
            connection = self._connection = self._connection or self._database.engine.connect()
            if self._epoch is None:
                self._epoch = self._stand_for_election(connection)
            elif not self._still_leads(connection):
                self.resign()
        except BaseException:
            self.resign()
            raise
        self._heard_at = asked_at

    def resign(self) -> None:
        connection, self._connection, self._epoch = self._connection, None, None
        if connection:
            connection.invalidate()  # a rollback could wait for a server that is gone
            connection.close()

    def _stand_for_election(self, connection: sa.Connection) -> int | None:
        connection.execute(_SET_TIMEOUTS, {"silence_ms": str(round(self._silence_s * 1000))})
        if not connection.scalar(_TRY_LOCK):
            connection.rollback()
            return None
        with self._database.engine.begin() as other:  # the epoch must commit while the lock stays held
            insert_rows(other, monitor_epoch, ("id", "epoch"), [(1, 0)])
            raised = monitor_epoch.update().values(epoch=monitor_epoch.c.epoch + 1)
            return int(other.execute(raised.returning(monitor_epoch.c.epoch)).scalar_one())

    def _still_leads(self, connection: sa.Connection) -> bool:
        connection.exec_driver_sql("SELECT 1")  # a table read here would stay locked against migrations
        with self._database.reading() as other:
            return bool(other.scalar(_EPOCH) == self._epoch)
