"""Saved spans in a real store: who takes them up, and how deletion and retention reach them."""

import random

import msgspec
import pytest
import zstandard

from spangauge.base.errors import UserError
from spangauge.store.cleanup import Deletion, Retention
from spangauge.store.db.schema import nestings
from spangauge.store.runs import ConversationScope, OpenTraces, RunReader, RunRecord, RunWriter
from spangauge.traces.assemble import Arrival, Assembler, Packer, Saver, Waits
from spangauge.traces.assemble.shelf import Silence
from spangauge.traces.dialects import DialectOptions
from tests.support.records import record
from tests.support.spans import EPOCH_NS, agent, model, span, whole_run

NOW = EPOCH_NS / 1e9 + 100


class Reader:
    def __init__(self, database, inbox="ours"):
        self.shelf, self.writer = OpenTraces(database, inbox), RunWriter(database)
        self.assembler = Assembler(Waits(), DialectOptions(), Saver(self.shelf, Packer()))

    def at(self, time, spans=(), logs=()):
        result = self.assembler.feed([Arrival(0, NOW + time, spans, logs)], NOW + time + 6)
        self.shelf.add(result.parts.values(), result.rewritten)
        self.shelf.learn(result.silences, result.nestings)
        self.writer.commit(list(map(self.record, result.runs)))
        self.shelf.remove(result.obsolete)
        return [each.run.status for each in result.runs]

    def record(self, each):
        return RunRecord(each.run, each.closing, each.closed_at, [], each.replaces)

    def parts(self, trace=1):
        return self.shelf.recall([trace.to_bytes(16)], 100)[1]


def test_the_next_reader_of_an_inbox_times_out_what_the_last_left_open(database, monkeypatch):
    monkeypatch.setattr("spangauge.store.runs.open_traces.service_time", lambda: NOW + 400)
    Reader(database).at(0, whole_run()[:2])
    assert Reader(database, "another").at(400) == []
    assert Reader(database).at(400) == ["incomplete"]


def test_the_agents_with_whole_runs_are_remembered(database):
    reader = Reader(database)
    reader.at(0, whole_run(10, 1, name="merged") + whole_run(trace=2) + whole_run(trace=3)[:2])
    assert sorted(reader.at(400)) == ["incomplete", "ok"]
    reader.at(410, [agent(1, end=20)])
    assert reader.shelf.whole_runs(NOW - 7200) == {(("shop", ""), "helper"): (2, NOW - 100)}
    assert reader.shelf.whole_runs(NOW + 7200) == {}
    assert len(reader.shelf.whole_runs(float("-inf"))) == 1, "a partition's clock before its first message"


def test_a_new_reader_knows_which_pipeline_a_sub_agent_runs_in(database):
    reader = Reader(database)
    for trace in range(10, 30):
        spans = whole_run(10, 1, name="plan", trace=trace)
        reader.at(trace * 10, [*spans, agent(1, name="pipeline", end=20, trace=trace)])
    reader = Reader(database, "another")
    reader.at(1000, whole_run(10, 1, name="plan"))
    assert reader.at(1400) == ["incomplete"]
    assert [(each.name, each.outer) for each in reader.shelf.nestings(NOW)] == [("plan", "pipeline")]
    assert reader.shelf.nestings(NOW + 1000) == []


def test_a_nesting_that_was_stored_without_loose_runs_is_read(database):
    stored = (("shop", ""), "plan", "pipeline", (True, False, 1, True), True, NOW)
    with database.ingesting() as connection:
        connection.execute(
            nestings.insert().values(key="k", body=msgspec.msgpack.encode(stored), last_at=NOW)
        )
    assert OpenTraces(database).nestings(0) == [(*stored, (), None)]


def test_a_silence_is_remembered(database):
    reader = Reader(database)
    reader.at(0, whole_run()[:2])
    assert reader.at(250, whole_run()[2:]) == ["ok"]
    assert OpenTraces(database).silences()["shop", "helper"] == [Silence(NOW + 250, 250, was_delivery=True)]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("named", [([f"{1:032x}"], []), ([], ["s1"])])
def test_a_deletion_reaches_an_open_run(database, named, restarts):
    asks, call, *rest = whole_run()
    asks.attributes["session.id"] = "s1"
    reader = Reader(database)
    reader.at(0, [asks, *whole_run(trace=2)[:1]])
    deletion = Deletion(database)
    assert deletion.preview([], ["s1"], ConversationScope("bank")).open_runs == 0
    for deleted in (deletion.preview(*named), deletion.delete(*named, NOW + 10)):
        assert (deleted.runs, deleted.open_runs) == (0, 1)
    assert (reader.parts(), len(reader.parts(2))) == ([], 1)
    reader = Reader(database) if restarts else reader
    reader.at(20, [call])
    assert reader.parts() == []
    reader.at(30, rest)
    reader.at(60)
    assert RunReader(database).get(f"{1:032x}-{1:016x}") is None


@pytest.mark.parametrize("deleted", ["s1", "s2"])
def test_a_deletion_reaches_any_conversation_that_is_open_in_a_batch(database, deleted):
    steps = [model(number, 10 * number, says=f"Words of s{number}") for number in (1, 2)]
    for number, step in enumerate(steps, 1):
        step.attributes["session.id"] = f"s{number}"
    reader = Reader(database)
    reader.at(0, steps)
    assert Deletion(database).delete([], [deleted], NOW + 10).open_runs == 1
    left = reader.shelf.bodies([part.id for part in reader.parts()]).values()
    assert not any(f"Words of {deleted}".encode() in zstandard.decompress(body) for body in left)
    reader.at(20, [agent(10), agent(20)])
    stored = [RunReader(database).get(f"{1:032x}-{root:016x}") for root in (10, 20)]
    assert [each.run.session_id for each in stored if each] == [*{"s1", "s2"} - {deleted}]


@pytest.mark.parametrize("deleted_at", [10, 30], ids=["before it came", "after it came"])
def test_a_step_with_no_id_goes_although_it_was_saved_with_another_conversations(database, deleted_at):
    ours, theirs = whole_run(10, 9), whole_run(20, 9, at=-3)
    ours[1].attributes["gen_ai.tool.call.result"] = "Words of s1"
    reader = Reader(database)
    reader.at(0, in_session(ours[:1], "s1"))
    if deleted_at < 20:
        Deletion(database).delete([], ["s1"], NOW + deleted_at)
    reader.at(20, [ours[1], *in_session(theirs[:1], "s2")])
    if deleted_at > 20:
        Deletion(database).delete([], ["s1"], NOW + deleted_at)
    left = reader.shelf.bodies([part.id for part in reader.parts()]).values()
    assert not any(b"Words of s1" in zstandard.decompress(body) for body in left)


def in_session(spans, session_id):
    for each in spans if session_id else ():
        each.attributes["session.id"] = session_id
    return spans


def stored_roots(database):
    return [root for root in (1, 20, 30) if RunReader(database).get(f"{1:032x}-{root:016x}")]


@pytest.mark.parametrize(("service", "session_id"), [("shop", None), ("far", None), ("far", "its own")])
def test_a_deletion_takes_the_agents_that_an_open_turn_has_called(database, service, session_id):
    inner = whole_run(20, 9, at=-20, name="inner", service=service, remote=service == "far")
    reader = Reader(database)
    call = span(9, 1, start=-21, end=-9)
    reader.at(0, [*in_session(inner, session_id), call, *in_session(whole_run(30, 8, at=-40), "s2")])
    reader.at(70, in_session(whole_run()[:1], "s1"))
    assert stored_roots(database) == [20, 30]
    deleted = Deletion(database).delete([], ["s1"], NOW + 80)
    assert (deleted.runs, deleted.open_runs) == (1, 1)
    assert stored_roots(database) == [30]
    assert [part.kept.run_id for part in reader.parts()] == [f"{1:032x}-{30:016x}"]


def test_an_open_turn_goes_when_an_agent_that_it_called_is_stored_under_its_id(database):
    reader = Reader(database)
    reader.at(0, in_session([whole_run()[0], *whole_run(20, 9, service="far", remote=True)], "s1"))
    reader.at(20)
    assert Deletion(database).delete([], ["s1"], NOW + 30).runs == 1
    assert reader.parts() == []


@pytest.mark.parametrize("deleted_at", [15, 30, 200], ids=["open", "waiting for its parent", "stored"])
def test_a_batchs_runs_with_no_id_outlast_a_deletion_whole(database, deleted_at):
    before, after = whole_run(20, 8, at=80), whole_run(30, 8, at=125)
    turn = in_session(whole_run(1, 8, at=108), "s1")
    reader, deletion = Reader(database), Deletion(database)
    events = {0: before + turn[:1], 20: turn[1:], 40: after, 120: [], 300: []}
    for time in sorted([*events, deleted_at]):
        if time == deleted_at:
            deletion.delete([], ["s1"], NOW + time)
        else:
            reader.at(time, events[time])
    deletion.finish(NOW + 300)
    assert stored_roots(database) == [20, 30]
    for root in (20, 30):
        assert RunReader(database).get(f"{1:032x}-{root:016x}").run.steps == 2


def test_a_deletion_does_not_hide_what_other_agents_do_later_in_a_daemons_trace(database):
    reader = Reader(database)
    reader.at(0, in_session(whole_run(1, 8), "s1"))
    reader.at(70)
    assert Deletion(database).delete([], ["s1"], NOW + 80).runs == 1
    reader.at(1000, whole_run(20, 8, at=1080, name="other"))
    reader.at(1070)
    assert stored_roots(database) == [20]


def test_called_agents_also_go_if_only_the_root_names_the_conversation(database):
    *steps, root = whole_run()
    reader, deletion = Reader(database), Deletion(database)
    reader.at(0, [*steps, *whole_run(20, 9, name="inner", service="far", remote=True)])
    reader.at(20)
    assert deletion.delete([], ["s1"], NOW + 30).runs == 0
    reader.at(40, in_session([root], "s1"))
    assert stored_roots(database) == [20]
    deletion.finish(NOW + 50)
    assert stored_roots(database) == []


def test_an_id_that_is_open_in_one_service_and_stored_in_another_is_ambiguous(database):
    reader = Reader(database)
    reader.at(0, in_session([*whole_run(), *whole_run(trace=2, service="bank")[:1]], "s1"))
    with pytest.raises(UserError, match="several conversations"):
        Deletion(database).delete([], ["s1"], NOW + 10)


def test_a_provisional_run_becomes_final_after_a_day(database):
    reader = Reader(database)
    reader.at(0, whole_run()[:2])
    reader.at(300)
    retention = Retention(database, 30 * 86_400, 2**40)
    retention.sweep(NOW + 86_000, NOW)
    assert len(reader.parts()) == 1
    retention.sweep(NOW + 87_000, NOW)
    assert reader.parts() == []


def fill(database, count, at):
    chance = random.Random(at)
    records = [record(at + n, at=NOW + at, output=chance.randbytes(2000).hex()) for n in range(count)]
    RunWriter(database).commit(records)


def test_a_full_store_gives_up_its_oldest_runs_and_still_corrects_a_slow_one(database):
    fill(database, 250, at=10)
    reader = Reader(database)
    reader.at(0, whole_run()[:2])
    assert reader.at(300) == ["incomplete"]
    assert (
        Retention(database, 2**30, database.used_bytes() - 50_000).sweep(NOW + 400, NOW + 400)["size"] == 126
    )
    assert reader.at(500, whole_run()[2:]) == ["ok"]
    assert len(RunReader(database).get(f"{1:032x}-{1:016x}").run.tool_calls) == 1


def test_provisional_spans_push_no_run_out_beyond_their_share(database):
    fill(database, 5, at=100)
    reader, chance = Reader(database), random.Random(0)
    for trace in range(1, 21):
        steps = whole_run(trace=trace)[:2]
        steps[0].attributes["bulk"] = chance.randbytes(50_000).hex()
        reader.at(trace, steps)
    reader.at(400)
    limit = database.used_bytes() - 300_000
    assert Retention(database, 2**30, limit).sweep(NOW + 500, NOW + 500)["size"] == 0
    assert database.used_bytes() <= limit
    assert (reader.parts(1), len(reader.parts(20))) == ([], 1)


def test_a_provisional_runs_spans_go_with_it(database):
    reader = Reader(database)
    reader.at(0, whole_run()[:2])
    reader.at(300)
    fill(database, 250, at=400)
    assert (
        Retention(database, 2**30, database.used_bytes() - 50_000).sweep(NOW + 500, NOW + 500)["size"] == 126
    )
    assert reader.parts() == []


def test_only_the_latest_runs_of_a_long_trace_are_recalled(database):
    reader = Reader(database)
    for number in range(1, 9):
        reader.at(number * 100, whole_run(1000 - number * 10, 5, at=number * 100))
    reader.at(900, [*whole_run(trace=2), *whole_run(trace=3)[:1], *whole_run(2000, 5, at=900)[:1]])
    closings, parts = reader.shelf.recall([trace.to_bytes(16) for trace in (2, 1, 3, 4)], 3)
    ends = sorted((each.trace_id[-1], (each.end_ns - EPOCH_NS) // 10**9) for each in closings)
    assert ends == [(1, 610), (1, 710), (1, 810), (2, 10)]
    assert {part.kept.run_id for part in parts if part.kept} == {each.run_id for each in closings} - {""}
    assert sorted(part.trace_id[-1] for part in parts if not part.kept) == [1, 3]
