"""The judge budget's state: one row, which processes change in turn."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import sqlalchemy as sa

from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import judge_ledger
from spangauge.store.db.turns import take_turn, try_turn


class LimitAccount(msgspec.Struct):
    """The state of one limit, such as calls per hour."""

    period_start: float = 0.0
    spent: float = 0.0
    demand_at: float = 0.0
    sample_demand: float = 0.0
    """What the uniform sample would recently have cost with no thinning: a sum that decays."""
    failure_demand: float = 0.0
    horizon_s: float = 0.0
    """The time in which those sums decay to 1/e."""
    spent_on_changes: float = 0.0
    """What inquiries have been granted in this period."""


class MeanCost(msgspec.Struct):
    calls: float
    tokens: float
    jobs: int = 1


class SpendLedger(msgspec.Struct):
    accounts: dict[str, LimitAccount] = {}
    costs: dict[str, MeanCost] = {}
    """What a job of each scorer has cost of late."""
    reservation: float = 0.0
    """The tokens that a call has set aside of late."""
    reserved_until: float = 0.0
    """Until then, live traffic leaves the inquiries' share alone."""


_BODY = sa.select(judge_ledger.c.body)


def read_ledger(connection: sa.Connection) -> SpendLedger:
    body = connection.scalar(_BODY)
    return msgspec.json.decode(body, type=SpendLedger) if body else SpendLedger()


def try_ledger(connection: sa.Connection) -> bool:
    """Takes the ledger unless another transaction has it. Then `changing_ledger` does not wait."""
    return try_turn(connection, "ledger")


@contextmanager
def changing_ledger(connection: sa.Connection) -> Iterator[SpendLedger]:
    take_turn(connection, "ledger")
    insert_rows(connection, judge_ledger, ("id", "body"), [(1, b"{}")])
    ledger = read_ledger(connection)
    yield ledger
    connection.execute(judge_ledger.update().values(body=msgspec.json.encode(ledger)))
