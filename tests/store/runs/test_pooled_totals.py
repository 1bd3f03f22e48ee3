"""Past the limits on names, a run and its scores leave the totals in which they were counted."""

import pytest
import sqlalchemy as sa
from alembic import command

from spangauge.store.cleanup.deletion import Deletion
from spangauge.store.cleanup.retention import Retention
from spangauge.store.db.schema import run_totals, score_totals, score_trends
from spangauge.store.opening.migrating import _alembic_config
from spangauge.store.outcomes import Outcome, Outcomes
from spangauge.store.runs import RunWriter, rollups
from spangauge_scorers import Feedback
from tests.store.runs.test_replacing import form
from tests.support.records import record, verdict


@pytest.fixture(autouse=True)
def one_name(monkeypatch):
    monkeypatch.setattr(rollups, "MAX_NAMES", 1)
    monkeypatch.setattr(rollups, "MAX_SCORE_NAMES", 1)


def totals(database):
    """Those that are not zero, apart from the agent `first`."""
    found = {}
    for table, names in (
        (run_totals, ("agent", "version")),
        (score_totals, ("agent", "scorer", "reason")),
        (score_trends, ("agent", "scorer", "width")),
    ):
        query = sa.select(*table.c[names], sa.func.sum(table.c.runs)).group_by(*table.c[names])
        found |= {row[:-1]: row[-1] for row in database.rows(query) if row[-1] and row.agent != "first"}
    return found


def store_first(database):
    writer = RunWriter(database)
    writer.commit([record(1, verdict(True), at=9000, agent="first", version="1")])
    return writer


@pytest.mark.parametrize("how", ["correction", "deletion", "retention"])
def test_a_pooled_run_leaves_no_trace(database, how):
    skip = Feedback(None, "No reference matches.", name="check", reason="no_reference")
    old = form(0, skip, verdict(False, "polite"), version="2")
    store_first(database).commit([old])
    Outcomes(database).give([Outcome("solved", 0.0, trace_id=old.run.trace_id)], 101)
    Outcomes(database).apply_due(1000)
    assert {key[0] for key in totals(database)} == {"__other__"}
    assert totals(database)["__other__", "solved", ""] == 1
    if how == "correction":
        RunWriter(database).commit([form(1, replaces=[old], agent="first", version="1")])
    elif how == "deletion":
        Deletion(database).delete([old.run.trace_id], [], 9000)
    else:
        RunWriter(database).commit([record(9, at=20000, agent="first")])
        assert Retention(database, max_age_s=1, max_bytes=2**30).sweep(10000, 10000)["age"] == 2
    assert totals(database) == {}


def test_an_upgrade_finds_the_runs_that_were_pooled(database):
    writer, runs = store_first(database), [record(n, verdict(True), version="2") for n in range(2, 7)]
    writer.commit(runs[:2])
    writer.commit(runs[2:])
    with database.writing() as connection:
        for table in ("run_entries", "scores"):
            connection.exec_driver_sql(f"ALTER TABLE {table} DROP COLUMN pooled")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0013'")
        config = _alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "0014")
    assert totals(database)["__other__", "__other__"] == 2
    Deletion(database).delete([each.run.trace_id for each in runs[:2]], [], 9000)
    assert {(key[0], count) for key, count in totals(database).items()} == {("helper", 3)}
