import threading
from queue import SimpleQueue

import pytest

from spangauge.base.process.loop import Bell, Loop
from spangauge.store import SqliteDatabase

NEVER_S, PATIENCE_S = 3600.0, 10.0


def test_a_ring_ends_a_lull_also_when_it_comes_during_the_step():
    bell, steps = Bell(), SimpleQueue()
    to_do = [bell.ring]

    def step():
        if to_do:
            to_do.pop()()
        steps.put(None)

    with Loop("test", step, 0.0, bell, NEVER_S):
        steps.get(timeout=PATIENCE_S)
        steps.get(timeout=PATIENCE_S)
        assert steps.empty()
        bell.ring()
        steps.get(timeout=PATIENCE_S)
    assert steps.empty()
    assert not bell.listeners


@pytest.mark.parametrize("bell", [Bell(), None])
def test_timers_are_served_without_a_ring(bell):
    steps = SimpleQueue()
    with Loop("test", lambda: steps.put("step"), 0.0, bell, 0.01 if bell else NEVER_S):
        assert [steps.get(timeout=PATIENCE_S) for _ in range(3)] == ["step"] * 3


def test_the_embedded_store_rings_only_once_rows_have_changed(tmp_path):
    database, heard = SqliteDatabase(tmp_path / "store.db"), threading.Event()
    database.changed.listeners.add(heard)
    with database.writing() as connection:
        connection.exec_driver_sql("CREATE TABLE notes (note)")
        connection.exec_driver_sql("DELETE FROM notes WHERE note = 1")
    assert not heard.is_set()
    with database.writing() as connection:
        connection.exec_driver_sql("INSERT INTO notes VALUES (1)")
        assert not heard.is_set()
    assert heard.is_set()
    database.close()
