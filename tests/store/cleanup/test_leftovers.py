"""What retention and deletion take after the runs: their totals and block marks."""

from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from spangauge.store.cleanup import Deletion, Retention
from spangauge.store.cleanup.leftovers import forget_leftovers, forget_names
from spangauge.store.cleanup.retention import LEFTOVERS_PAUSE_S
from spangauge.store.db.schema import run_blocks, run_entries, run_totals, runs, score_totals, score_trends
from spangauge.store.runs import RunFilter, RunReader, RunWriter
from spangauge.store.runs.catalogue import RUNS_PER_BLOCK
from spangauge.store.runs.summaries import Summaries
from spangauge_scorers import ToolCall
from tests.support.records import record, verdict

TOTALS = (run_totals, score_totals, score_trends)
NAMES = {table.name for table in (*TOTALS, run_blocks)}


def values(database, column):
    return sorted({value for (value,) in database.rows(sa.select(column))})


def execute(database, statement):
    with database.writing() as connection:
        connection.execute(statement)


def test_only_what_belongs_to_expired_runs_goes(database):
    def made(n):
        return record(n, verdict(True), at=n * 3600, agent=f"agent {n % 3}")

    RunWriter(database).commit([made(n) for n in range(1, RUNS_PER_BLOCK + 4)])
    now = (RUNS_PER_BLOCK + 1) * 3600
    Retention(database, 1, 2**40).sweep(now, now)
    for time in (run_totals.c.hour, score_totals.c.hour, score_trends.c.start):
        assert values(database, time) == [now, now + 3600, now + 7200]
    assert values(database, run_blocks.c.block) == [1]


def test_a_full_store_is_not_searched_for_leftovers_at_every_sweep(database):
    RunWriter(database).commit([record(n, verdict(True), at=n * 60) for n in (1, 2)])
    retention = Retention(database, 1, 2**40)
    minutes_left = []
    for now in (90, 150, 90 + LEFTOVERS_PAUSE_S):
        retention.sweep(now, now)
        minutes_left.append([row.start for row in database.rows(score_trends.select().filter_by(width=60))])
    assert minutes_left == [[120], [120], []]


def test_a_restart_does_not_forget_the_leftovers(database):
    RunWriter(database).commit([record(1, verdict(True))])
    execute(database, runs.delete())
    Retention(database, 1, 2**40).sweep(90, 90)
    assert not any(database.rows(table.select()) for table in (*TOTALS, run_blocks))


def test_leftovers_do_not_pile_up_while_a_store_is_cut_down_to_its_size(database, monkeypatch):
    monkeypatch.setattr("spangauge.store.cleanup.retention.STEPS_PER_SWEEP", 1)
    monkeypatch.setattr("spangauge.store.cleanup.retention.RUNS_PER_STEP", 1)
    RunWriter(database).commit([record(n, verdict(True), at=n * 3600) for n in (1, 2, 3)])
    retention = Retention(database, 1e9, 1)
    for hours_left in ([7200, 10_800], [10_800]):
        retention.sweep(20_000, 20_000)
        assert (retention.is_behind, values(database, run_totals.c.hour)) == (True, hours_left)


def test_a_total_keeps_every_lane_while_one_has_a_run(database):
    writer = RunWriter(database)
    writer.commit([record(1, verdict(True), at=1)])
    for table in TOTALS:
        execute(database, table.update().values(lane=7))
    writer.commit([record(2, verdict(True), at=50)])
    assert Retention(database, 1, 2**40).sweep(10, 10)["age"] == 1
    for table in TOTALS:
        assert values(database, table.c.lane) == [0, 7]


@pytest.mark.parametrize("table", [run_blocks, *TOTALS], ids=lambda table: table.name)
def test_a_run_that_comes_between_the_search_and_the_lock_keeps_its_rows(database, monkeypatch, table):
    RunWriter(database).commit([record(1, verdict(True))])
    execute(database, runs.delete())
    rows = database.rows

    def search(query):
        found = rows(query)
        if table in query.get_final_froms():
            monkeypatch.undo()
            RunWriter(database).commit([record(2, verdict(True))])
        return found

    monkeypatch.setattr(database, "rows", search)
    forget_leftovers(database)
    assert all(database.rows(each.select()) for each in TOTALS)
    assert len(RunReader(database).find(RunFilter(agent="helper", outcome="pass"), 9)) == 1


def delete(database, number):
    Deletion(database).delete([f"{number:032x}"], [], 9000)


@pytest.mark.parametrize("lane", [-1, 7], ids=["an earlier lane", "a later lane"])
def test_a_deletion_takes_every_lane_of_a_total_with_its_last_run(database, lane):
    RunWriter(database).commit([record(n, verdict(True), at=n) for n in (1, 2)])
    for table in TOTALS:
        execute(database, table.update().values(lane=lane))
    for number, left in ((1, [-1, 2]), (2, [])):
        delete(database, number)
        assert [values(database, table.c.runs) for table in TOTALS] == [left] * 3


def test_a_deletion_leaves_the_totals_between_those_of_its_runs(database):
    RunWriter(database).commit([record(n, verdict(True), at=n * 3600) for n in (1, 2, 3)])
    Deletion(database).delete([f"{number:032x}" for number in (1, 3)], [], 20_000)
    times = run_totals.c.hour, score_totals.c.hour, score_trends.c.start
    assert [values(database, time) for time in times] == [[7200]] * 3


def named(number, name, *feedback, **fields):
    names = {each: f"{name} {each}" for each in ("agent", "version", "environment", "model")}
    return record(number, *feedback, tool_calls=[ToolCall(name=f"{name} tool")], **names | fields)


def names_in(database):
    rows = (row for table in (*TOTALS, run_blocks) for row in database.rows(table.select()))
    return {cell.split()[0] for row in rows for cell in row if " " in str(cell)}


def test_a_deletion_takes_the_names_that_no_other_run_has(database):
    writer = RunWriter(database)
    writer.commit([named(1, "shared"), named(2, "own")])
    writer.commit([record(n) for n in range(3, 2 * RUNS_PER_BLOCK)])
    writer.commit([named(1000, "shared"), named(1001, "own")])
    Deletion(database).delete([f"{number:032x}" for number in (2, 1000, 1001)], [], 9000)
    assert names_in(database) == {"shared"}
    assert Summaries(database).choices().tools == ["shared tool"]
    assert len(RunReader(database).find(RunFilter(tool="shared tool", version="shared version"), 9)) == 1


@pytest.mark.parametrize("deleted", ["once it is whole", "before its root names it"])
def test_a_deletion_takes_the_names_that_a_run_had_while_provisional(database, deleted):
    writer, deletion = RunWriter(database), Deletion(database)
    early, whole = named(1, "early", verdict(False)), named(1, "whole", verdict(True), session_id="s1")
    writer.commit([early, *(named(n, "other", verdict(True)) for n in range(2, RUNS_PER_BLOCK + 9))])
    if deleted != "once it is whole":
        deletion.delete([], ["s1"], 9000)
    writer.commit([whole._replace(closing=replace(whole.closing, revision=1))])
    if deleted == "once it is whole":
        deletion.delete([], ["s1"], 9000)
    else:
        deletion.finish(9001)
    assert names_in(database) == {"other"}


def test_a_run_that_comes_while_a_deletion_looks_for_unused_names_keeps_its_own(database, monkeypatch):
    RunWriter(database).commit([named(1, "shared", verdict(True))])
    execute(database, run_entries.delete())
    writing = database.writing

    def overtaken():
        monkeypatch.undo()
        RunWriter(database).commit([named(2, "shared", verdict(True))])
        return writing()

    monkeypatch.setattr(database, "writing", overtaken)
    forget_names(database)
    assert len(RunReader(database).find(RunFilter(tool="shared tool"), 9)) == 1


@pytest.mark.parametrize("is_asked_for", [False, True], ids=["retention", "deletion"])
def test_no_table_of_totals_or_marks_is_scanned_under_the_lock(database, monkeypatch, is_asked_for):
    RunWriter(database).commit([record(n, verdict(True), at=n * 3600, version=f"v{n}") for n in (1, 2)])
    is_postgres, writing, plans = database.is_shared, database.writing, []

    def explain(connection, cursor, statement, parameters, context, is_many):
        if statement.startswith("DELETE") and statement.split()[2] in NAMES:
            if is_postgres:
                cursor.execute("SET LOCAL enable_seqscan = off")  # the tables are tiny
            prefix = "EXPLAIN " if is_postgres else "EXPLAIN QUERY PLAN "
            found = cursor.execute(prefix + statement, parameters[0] if is_many else parameters)
            plans.append((statement.split()[2], "\n".join(row[-1] for row in found.fetchall())))

    @contextmanager
    def explaining():
        with writing() as connection:
            sa.event.listen(connection, "before_cursor_execute", explain)
            yield connection

    monkeypatch.setattr(database, "writing", explaining)
    if is_asked_for:
        delete(database, 1)
    else:
        Retention(database, 1, 2**40).sweep(9000, 9000)
    assert {name for name, _ in plans} == NAMES
    for name, plan in plans:
        first = "facet" if name == "run_blocks" else "service_name"
        wanted = f"Index Cond: (({first} = " if is_postgres else f"SEARCH {name} USING PRIMARY KEY ({first}=?"
        assert wanted in plan
        assert "Seq Scan" not in plan and "SCAN " not in plan
