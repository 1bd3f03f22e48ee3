"""Log records that wait in the store for their span go with their trace or conversation, or after a day."""

import pytest
import zstandard
from msgspec.structs import replace

from spangauge.store.cleanup import Deletion
from spangauge.store.runs import ConversationScope, RunReader
from spangauge.store.runs.open_traces import expire_parts
from tests.store.runs.test_open_traces import NOW, Reader, in_session
from tests.support.spans import whole_run
from tests.traces.assemble.test_logs_apart import logged_run

TRACE = f"{1:032x}"


def said(session=None):
    attributes = {"gen_ai.conversation.id": session} if session else {}
    log = replace(logged_run()[1][0], span_id=(77).to_bytes(8), body={"content": "Imelda"})
    return [replace(log, attributes=attributes, resource={"service.name": "shop"})]


def is_kept(reader):
    bodies = reader.shelf.bodies([part.id for part in reader.parts()])
    return any(b"Imelda" in zstandard.decompress(body) for body in bodies.values())


@pytest.mark.parametrize("deleted_at", [10, 1000])
@pytest.mark.parametrize(
    ("asked", "scope"),
    [(([TRACE], []), None), (([], ["s1"]), None), (([], ["s1"]), "shop")],
    ids=["trace", "conversation", "in its service"],
)
def test_logs_with_no_span_at_all(database, asked, scope, deleted_at):
    reader = Reader(database)
    reader.at(-20, in_session(whole_run(trace=2, at=-20), "s1"))
    reader.at(0, logs=said("s1"))
    reader.at(deleted_at - 6)
    assert is_kept(reader)
    Deletion(database).delete(*asked, NOW + deleted_at, ConversationScope(scope))
    assert not is_kept(reader)
    reader.at(deleted_at + 400)
    assert not is_kept(reader)


@pytest.mark.parametrize("deleted_at", [100, 1000])
@pytest.mark.parametrize("deleted", ["s1", "s2"])
def test_logs_that_name_no_conversation_go_with_any_of_their_trace(database, deleted, deleted_at):
    reader = Reader(database)
    runs = in_session(whole_run(10, 5, remote=True), "s1") + in_session(whole_run(20, 5), "s2")
    reader.at(0, runs, said())
    reader.at(deleted_at - 6)
    assert is_kept(reader)
    Deletion(database).delete([], [deleted], NOW + deleted_at)
    reader.at(deleted_at + 400)
    assert not is_kept(reader)


def test_a_provisional_run_s_logs_go_with_an_earlier_turn_which_they_may_quote(database):
    reader = Reader(database)
    reader.at(-20, in_session(whole_run(trace=2, at=-20), "s1"))
    reader.at(0, in_session(whole_run()[:2], "s1"), said())
    reader.at(900)
    assert is_kept(reader)
    Deletion(database).delete([f"{2:032x}"], [], NOW + 1000)
    assert not is_kept(reader)


def test_a_run_that_lost_its_logs_to_a_deletion_is_not_scored(database):
    reader, (spans, logs) = Reader(database), logged_run()
    reader.at(-20, in_session(whole_run(trace=2, at=-20), "s1"))
    named = {"attributes": {"gen_ai.conversation.id": "s1"}, "resource": spans[0].resource}
    reader.at(0, logs=[replace(each, **named) for each in logs])
    reader.at(900)
    Deletion(database).delete([f"{2:032x}"], [], NOW + 1000)
    reader.at(1100, in_session(spans, "s1"))
    reader.at(1200)
    run = RunReader(database).get(f"{TRACE}-{1:016x}").run
    assert run.limit and not run.content_hint


def test_they_expire_as_the_spans_of_a_provisional_run_do(database):
    reader = Reader(database)
    reader.at(0, logs=said())
    reader.at(900)
    assert is_kept(reader)
    with database.writing() as connection:
        expire_parts(connection, NOW)
    assert not is_kept(reader)
