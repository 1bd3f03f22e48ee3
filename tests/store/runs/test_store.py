import random
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from spangauge.base.errors import UserError
from spangauge.store import open_database
from spangauge.store.cleanup.retention import Retention
from spangauge.store.db.schema import FAILED_SCORES, REVISION, TEXT_SEARCH, metadata
from spangauge.store.incidents.feed import Feed
from spangauge.store.runs.open_traces import OpenTraces
from spangauge.store.runs.reader import RunFilter, RunReader
from spangauge.store.runs.writer import RunWriter
from tests.support.postgres import sqlite_only
from tests.support.records import record, verdict


def stored_numbers(database, **wanted):
    return [int(each.run.trace_id, 16) for each in RunReader(database).find(RunFilter(**wanted), 10_000)]


def test_the_migrations_build_the_schema(database):
    with database.reading() as connection:
        context = MigrationContext.configure(
            connection,
            opts={"include_name": lambda name, *_: not (name or "").startswith((TEXT_SEARCH, FAILED_SCORES))},
        )
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISION


def test_writing_again_changes_nothing(database):
    writer = RunWriter(database)
    first = record(1, verdict(True), output="안녕")
    assert writer.commit([first]) == [first]
    assert writer.commit([record(1, verdict(False))]) == []
    [stored] = RunReader(database).find(RunFilter(), 10)
    assert stored.run == first.run
    assert [(score.scorer, score.outcome, score.score) for score in stored.scores] == [("check", "pass", 1.0)]
    assert len(Feed(database).read()) == 1


def test_sqlite_finds_a_filled_store_sound(tmp_path):
    with closing(open_database(tmp_path / "store.db")) as database:
        RunWriter(database).commit([record(1, verdict(True))])
        with database.reading() as connection:
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalars().all() == ["ok"]


def test_runs_and_closings_are_found_by_trace(database):
    writer = RunWriter(database)
    writer.commit([record(0xA), record(0xB, agent="other"), record(0xC)])
    assert OpenTraces(database).recall([(0xB).to_bytes(16), (9).to_bytes(16)], 100)[0] == [
        record(0xB, agent="other").closing
    ]
    assert stored_numbers(database, trace_id=f"{0xC:032X}") == [0xC]
    assert stored_numbers(database, trace_id="000") == []
    assert stored_numbers(database, agent="helper") == [0xC, 0xA]


def test_the_feed_gives_again_what_was_read_but_not_saved(database):
    writer, feed = RunWriter(database), Feed(database)
    writer.commit([record(1)])
    assert (len(feed.read()), feed.read()) == (1, [])
    feed.save({"key": b"one"})
    writer.commit([record(2)])
    unsaved = feed.read()
    restarted = Feed(database)
    assert (restarted.saved_state(), restarted.read()) == ({"key": b"one"}, unsaved)


def test_retention_by_age_spares_what_a_restart_would_read_again(database):
    RunWriter(database).commit([record(n, verdict(True), at=n * 100) for n in range(1, 6)])
    retention = Retention(database, max_age_s=150, max_bytes=2**30)
    assert retention.sweep(now=500, replay_from=200) == {"age": 1, "size": 0}
    assert retention.sweep(now=500, replay_from=500) == {"age": 2, "size": 0}
    assert stored_numbers(database) == [5, 4]


def test_retention_by_size_drops_the_oldest_and_shrinks_the_file(database, tmp_path):
    noise = random.Random(1)
    RunWriter(database).commit([record(n, output=noise.randbytes(1000).hex()) for n in range(1, 2001)])
    limit = int(database.used_bytes() * 0.45)
    deleted = Retention(database, max_age_s=1e9, max_bytes=limit).sweep(now=1, replay_from=1)
    assert 1000 < deleted["size"] <= 1400  # a step is 200 runs, and not all of the store is runs
    assert stored_numbers(database) == list(range(2000, deleted["size"], -1))
    assert database.used_bytes() <= limit
    database.close()
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < limit * 1.05


@pytest.mark.parametrize("agents", [0, 30, 300])
def test_a_tiny_store_keeps_its_latest_runs_whatever_the_monitor_saves(database, caplog, agents):
    noise, limit = random.Random(1), 2**20
    Feed(database).save({f"agent {n}": noise.randbytes(30_000) for n in range(agents)})
    RunWriter(database).commit([record(n, output=noise.randbytes(8000).hex()) for n in range(1, 151)])
    retention = Retention(database, max_age_s=1e9, max_bytes=limit)
    for now in (1, 2):
        retention.sweep(now, replay_from=now)
    assert stored_numbers(database)[:10] == list(range(150, 140, -1))
    assert database.used_bytes() <= limit + agents * 30_000 * 1.1
    assert caplog.text.count("Raise retention.max_size") == bool(agents)


@sqlite_only
def test_a_store_from_a_newer_release_is_refused_untouched(database, tmp_path):
    database.close()
    path = tmp_path / "store.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(UserError, match="newer spangauge"):
        open_database(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "store.db").write_text("not a database, " * 100)
    with pytest.raises(UserError, match=r"store\.db.*not a database"):
        open_database(tmp_path / "store.db")
