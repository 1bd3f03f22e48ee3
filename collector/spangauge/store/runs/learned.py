"""What assembly has learned of agents: their silences, and which of them run alone or inside another."""

from collections.abc import Iterable, Mapping

import msgspec
import sqlalchemy as sa

from spangauge.store.db.database import Database, fetch_at_once
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import nestings, run_totals, silences
from spangauge.store.db.turns import try_turn
from spangauge.store.runs.tombstones import digest_of
from spangauge.traces.assemble.shelf import Agent, Nesting, Place, Silence

_REMEMBERED_AGENTS = 10_000
_decode_nesting = msgspec.msgpack.Decoder(Nesting).decode


class Learned:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._silences: dict[Agent, list[Silence]] = {}
        self._nestings: dict[str, Nesting] = {}
        """Both hold what was learned while another process was saving its own."""

    def silences(self) -> dict[Agent, list[Silence]]:
        with self._database.reading() as connection:
            rows = connection.execute(silences.select()).all()
        return {
            (row.service_name, row.agent): msgspec.json.decode(row.seen, type=list[Silence]) for row in rows
        }

    def whole_runs(self, since: float) -> dict[tuple[Place, str], tuple[int, float]]:
        total = run_totals.c
        key, count = total["service_name", "environment", "agent"], sa.func.sum(total.runs)
        last_at = sa.func.max(total.last_at)
        query = (
            sa.select(*key, count, last_at)
            .where(total.last_at > since, total.status != "incomplete")
            .group_by(*key)
            .having(count > 0)
            .order_by(last_at)
        )
        with self._database.reading() as connection:
            rows = fetch_at_once(connection, query)
        return {((service, place), agent): (int(n), at) for service, place, agent, n, at in rows}

    def nestings(self, since: float) -> list[Nesting]:
        query = sa.select(nestings.c.body).where(nestings.c.last_at > since)
        with self._database.reading() as connection:
            return list(map(_decode_nesting, connection.scalars(query)))

    def learn(self, silent: Mapping[Agent, list[Silence]], nested: Iterable[Nesting]) -> None:
        self._silences.update(silent)
        self._nestings.update((digest_of(*each.place, each.name), each) for each in nested)
        if not (self._silences or self._nestings):
            return
        with self._database.ingesting() as connection:
            if not try_turn(connection, "silences"):
                return
            seen = [
                (*agent, msgspec.json.encode(each).decode(), each[-1][0])
                for agent, each in self._silences.items()
            ]
            renewed = "(service_name, agent) DO UPDATE SET seen = excluded.seen, last_at = excluded.last_at"
            insert_rows(connection, silences, tuple(silences.columns.keys()), seen, renewed)
            rows = [(key, msgspec.msgpack.encode(each), each.seen_at) for key, each in self._nestings.items()]
            renewed = "(key) DO UPDATE SET body = excluded.body, last_at = excluded.last_at"
            insert_rows(connection, nestings, tuple(nestings.columns.keys()), rows, renewed)
        self._silences.clear()
        self._nestings.clear()


def forget_oldest(connection: sa.Connection) -> None:
    for table in (silences, nestings):
        newest_first = sa.select(table.c.last_at).order_by(table.c.last_at.desc())
        first_too_old = newest_first.offset(_REMEMBERED_AGENTS).limit(1).scalar_subquery()
        connection.execute(table.delete().where(table.c.last_at <= first_too_old))
