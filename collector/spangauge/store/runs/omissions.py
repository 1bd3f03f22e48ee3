"""Hourly counts of the runs that a deferred scorer's `when` selected but that it will never score."""

from collections import Counter
from typing import Literal, NamedTuple

import sqlalchemy as sa

from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import omissions
from spangauge.store.db.turns import lane_of

Reason = Literal["not_sampled", "thinned", "queue_full", "expired"]


class Omission(NamedTuple):
    """An unknown name is the empty string, since these columns form a key."""

    hour: int
    service_name: str
    environment: str
    agent: str
    scorer: str
    reason: Reason

    @classmethod
    def of(cls, closed_at: float, names: tuple[str | None, ...], scorer: str, reason: Reason) -> "Omission":
        service_name, environment, agent = (name or "" for name in names)
        return cls(int(closed_at // 3600 * 3600), service_name, environment, agent, scorer, reason)


_COLUMNS = (*Omission._fields, "lane", "runs")
_ADD = f"({', '.join(_COLUMNS[:-1])}) DO UPDATE SET runs = omissions.runs + excluded.runs"


def record_omissions(connection: sa.Connection, counts: Counter[Omission]) -> None:
    rows = [(*key, lane_of(connection), counts[key]) for key in sorted(counts)]
    insert_rows(connection, omissions, _COLUMNS, rows, _ADD)
