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


@pytest.mark.parametrize("deleted_at", [1, 100, 1000])
@pytest.mark.parametrize(
    ("scope", "stays"),
    [((), False), (("shop",), False), (("shop", "prod"), False), (("bank",), True)],
    ids=["anywhere", "their service", "an environment that they may be of", "another service"],
)
def test_logs_that_nothing_claims_go_with_any_conversation(database, scope, stays, deleted_at):
    reader = Reader(database)
    if deleted_at > 6:
        reader.at(0, logs=said())
        reader.at(deleted_at - 6)
        assert is_kept(reader)
    Deletion(database).delete([], ["s1"], NOW + deleted_at, ConversationScope(*scope))
    if deleted_at < 6:  # they were still in the inbox
        reader.at(0, logs=said())
    assert is_kept(reader) == stays
    reader.at(deleted_at + 400)
    assert is_kept(reader) == stays


def test_logs_of_another_conversation_or_from_after_the_deletion_stay(database):
    reader = Reader(database)
    Deletion(database).delete([], ["s1"], NOW - 1000)
    reader.at(0, logs=[*said(), replace(said("s2")[0], trace_id=(2).to_bytes(16))])
    reader.at(900)
    assert is_kept(reader)
    Deletion(database).delete([], ["s1"], NOW + 1000)
    assert b"Imelda" in zstandard.decompress(*reader.shelf.bodies([reader.parts(2)[0].id]).values())


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("early", [0, 1], ids=["no span", "the first call came"])
@pytest.mark.parametrize(("deleted_at", "ends_at"), [(50, 100), (50, 1000), (900, 1000)])
def test_another_person_s_run_is_whole_or_is_not_scored(database, deleted_at, ends_at, early, restarts):
    reader, (spans, logs) = Reader(database), logged_run()
    reader.at(0, spans[:early], logs)
    reader.at(deleted_at - 6)
    Deletion(database).delete([], ["s1"], NOW + deleted_at)
    reader.at(ends_at - 10)
    reader = Reader(database) if restarts else reader
    reader.at(ends_at, spans[early:])
    reader.at(9999)
    run = RunReader(database).get(f"{TRACE}-{1:016x}").run
    if ends_at == 100 and not restarts:
        assert (run.output, run.limit) == ("It works.", None)
    else:
        assert run.limit and not run.content_hint


@pytest.mark.parametrize("is_saved", [False, True])
def test_the_loss_outlasts_a_restart_that_finds_nothing_left_of_the_trace(database, is_saved):
    reader, (spans, logs) = Reader(database), logged_run()
    reader.at(0, logs=logs if is_saved else ())
    Deletion(database).delete([], ["s1"], NOW + 10)
    reader.at(10, logs=() if is_saved else logs)
    reader = Reader(database)
    for time, arriving in (20, ()), (900, ()), (1000, spans), (9999, ()):
        reader.at(time, arriving)
    assert RunReader(database).get(f"{TRACE}-{1:016x}").run.limit


def test_a_trace_that_stays_in_memory_learns_of_the_loss(database):
    reader, (spans, logs) = Reader(database), logged_run(parent=5000)
    for number in range(1, 9):
        reader.at(
            number * 100, whole_run(number * 10, 5000, at=number * 100, remote=True), logs * (number == 1)
        )
    Deletion(database).delete([], ["s1"], NOW + 850)
    reader.at(900, spans)
    reader.at(9999)
    assert RunReader(database).get(f"{TRACE}-{1:016x}").run.limit


def test_they_expire_as_the_spans_of_a_provisional_run_do(database):
    reader = Reader(database)
    reader.at(0, logs=said())
    reader.at(900)
    assert is_kept(reader)
    with database.writing() as connection:
        expire_parts(connection, NOW)
    assert not is_kept(reader)
