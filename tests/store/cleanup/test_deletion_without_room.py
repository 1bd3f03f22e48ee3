"""While the disk is short of room, a deletion takes small steps and leaves the rewriting for later."""

import pytest

from spangauge.store.cleanup import Deletion
from spangauge.store.db.errors import StoreUnavailable
from spangauge.store.runs import ConversationScope, RunFilter, RunReader, RunWriter, TextIndexer
from spangauge.store.runs.text_index import RUNS_PER_PAGE
from tests.store.cleanup.test_deletion_in_a_batch import FAR, job
from tests.support.records import record


def is_indexed(database):
    """Whether the page that has the deleted words is still in the index."""
    with database.reading() as connection:
        return bool(connection.exec_driver_sql("SELECT 1 FROM text_pages").all())


@pytest.mark.parametrize("is_late", [False, True], ids=["on request", "once the turn names its conversation"])
def test_the_index_is_rewritten_when_there_is_room_again(database, monkeypatch, is_late):
    writer, turn = RunWriter(database), job(200, 10, "mine")
    writer.commit(
        [record(n) for n in range(2, RUNS_PER_PAGE + 2)]
    )  # the first and last pages are not indexed
    writer.commit([job(202, 2, output="marmalade", **FAR), *(() if is_late else [turn])])
    writer.commit([record(n) for n in range(2000, 2000 + RUNS_PER_PAGE)])
    while TextIndexer(database).step():
        pass
    monkeypatch.setattr(database, "is_short_of_room", lambda: not is_late)
    Deletion(database).delete([], ["mine"], 1000)
    monkeypatch.setattr(database, "is_short_of_room", lambda: True)
    writer.commit([turn] if is_late else [])
    Deletion(database).finish(1001)
    assert RunReader(database).find(RunFilter(text="marmalade"), 9) == []
    assert is_indexed(database)

    rewrites = []
    monkeypatch.undo()
    monkeypatch.setattr(database, "drop_old_copies", lambda: rewrites.append(True))
    for now in (1002, 1003):
        Deletion(database).finish(now)
    assert (is_indexed(database), rewrites) == (False, [True])


def fill_the_disk_after_two_writes(database, monkeypatch):
    writing, turns_left = database.writing, iter(range(2))

    def fails_soon():
        if next(turns_left, None) is None:
            raise StoreUnavailable("database or disk is full")
        return writing()

    monkeypatch.setattr(database, "is_short_of_room", lambda: True)
    monkeypatch.setattr(database, "writing", fails_soon)


def test_a_deletion_that_fails_between_its_steps_can_be_repeated(database, monkeypatch):
    turns = [record(n, at=n, session_id="mine") for n in range(2, 20)]
    RunWriter(database).commit([*turns, job(200, 10, "mine"), job(202, 2, **FAR), record(30)])
    fill_the_disk_after_two_writes(database, monkeypatch)
    with pytest.raises(StoreUnavailable):
        Deletion(database).delete([], ["mine"], 1000)
    monkeypatch.undo()
    assert 0 < Deletion(database).delete([], ["mine"], 1001).runs < len(turns)
    assert len(RunReader(database).find(RunFilter(), 99)) == 1


def test_a_repeated_deletion_finds_the_called_service_that_uses_the_same_id(database, monkeypatch):
    RunWriter(database).commit([job(200, 10, "mine"), *(job(n, 1, "mine", **FAR) for n in range(201, 209))])
    fill_the_disk_after_two_writes(database, monkeypatch)
    with pytest.raises(StoreUnavailable):
        Deletion(database).delete([], ["mine"], 1000, ConversationScope("shop"))
    monkeypatch.undo()
    Deletion(database).delete([], ["mine"], 1001, ConversationScope("shop"))
    assert RunReader(database).find(RunFilter(), 99) == []
