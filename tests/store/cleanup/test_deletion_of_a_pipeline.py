"""A turn whose root is still open goes on after a deletion, in sub-agents that name its conversation."""

import json

import pytest
from msgspec.structs import replace

from spangauge.store.cleanup import Deletion
from spangauge.store.runs import RunReader
from spangauge.traces.assemble.lineage import ENOUGH_RUNS
from tests.store.runs.test_open_traces import NOW, Reader, in_session
from tests.support.spans import agent, span, whole_run

BOSS, BATCH = 8, 9


class Traffic:
    def __init__(self, database):
        self.database, self.reader = database, Reader(database)

    def run(self, root, at, parent=BOSS, session="s1", **fields):
        self.send(at, whole_run(root, parent, at=100 + at - 10, **fields), session)

    def send(self, at, spans, session="s1"):
        """Notes how many parts were saved while the spans waited for their parent."""
        self.reader.at(at, in_session(spans, session))
        self.saved = len(self.reader.parts())
        self.reader.at(at + 70)
        Deletion(self.database).finish(NOW + at + 70)

    def delete(self, at):
        deleted = Deletion(self.database).delete([], ["s1"], NOW + at)
        return deleted.runs, deleted.open_runs

    def stored(self, trace=1):
        reader = RunReader(self.database)
        return [root for root in range(100) if reader.get(f"{trace:032x}-{root:016x}")]


@pytest.fixture
def traffic(database):
    return Traffic(database)


def boss(number=BOSS, parent=0, start=80, end=700):
    return agent(number, parent, name="boss", start=start, end=end)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("later", [{}, {"name": "next"}, {"service": "far", "remote": True}], ids=str)
def test_the_rest_of_the_turn_is_never_stored(traffic, later, restarts):
    traffic.run(10, 0)
    deleted = traffic.delete(80)
    if restarts:
        traffic.reader = Reader(traffic.database)
    for root, at in ((20, 200), (30, 400)):
        traffic.run(root, at, **later)
        assert (traffic.stored(), traffic.saved, traffic.reader.parts()) == ([], 0, [])
    traffic.send(600, [boss()])
    assert (deleted, traffic.stored()) == ((1, 1), [])


@pytest.mark.parametrize("deleted_at", [-1, 20], ids=["on its way", "saved"])
def test_so_too_if_the_first_sub_agent_was_not_stored_yet(traffic, deleted_at):
    first = in_session(whole_run(10, BOSS, at=80), "s1")
    if deleted_at < 0:
        traffic.delete(deleted_at)
    traffic.reader.at(0, first)
    if deleted_at > 0:
        traffic.delete(deleted_at)
    traffic.reader.at(70)
    traffic.run(20, 200)
    assert (traffic.stored(), traffic.saved) == ([], 0)


def test_the_last_sub_agents_may_come_with_a_plain_request_span(traffic):
    traffic.run(10, 0)
    traffic.delete(80)
    rest = [*whole_run(20, BOSS, at=270), *whole_run(30, BOSS, at=285), span(BOSS, start=80, end=300)]
    traffic.send(200, rest)
    assert traffic.stored() == []


def test_a_new_turn_in_its_own_trace_and_other_peoples_runs_stay(traffic):
    traffic.run(10, 0)
    traffic.delete(80)
    traffic.run(20, 200, trace=2)
    traffic.run(30, 300, session="s2")
    assert traffic.saved
    traffic.run(40, 400, session=None)
    assert (traffic.stored(), traffic.stored(2)) == ([30, 40], [20])


@pytest.mark.parametrize("other_at", [-100, 100], ids=["before", "after"])
def test_a_new_turn_stays_under_a_span_that_serves_other_conversations(traffic, other_at):
    if other_at < 0:
        traffic.run(30, other_at, BATCH, "s2")
    traffic.run(10, 0, BATCH)
    assert traffic.delete(80) == (1, other_at > 0)
    if other_at > 0:
        traffic.run(30, other_at, BATCH, "s2")
    traffic.run(20, 200, BATCH)
    assert traffic.stored() == [20, 30]


def test_in_a_batch_of_pipelines_the_turn_ends_with_its_root(traffic):
    traffic.send(-100, [*whole_run(60, 7, at=-20), boss(7, BATCH, -30, 0)], "s2")
    traffic.run(10, 0)
    traffic.delete(80)
    traffic.run(20, 200)
    assert traffic.stored() == [7]
    traffic.send(300, [boss(BOSS, BATCH, 80, 400)])
    traffic.run(30, 500, parent=6)
    assert traffic.stored() == [7, 30]


@pytest.mark.parametrize(("asks", "stored"), [("And my other order?", [20]), ("Hi", [])])
def test_a_chat_under_one_span_goes_on_with_a_new_question(traffic, asks, stored):
    traffic.run(10, 0)
    traffic.delete(80)
    spans = whole_run(20, BOSS, at=290)
    said = [("user", "Hi"), ("assistant", "Done."), ("user", asks)]
    prompt = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in said]
    for call in spans[0], spans[2]:
        call.attributes["gen_ai.input.messages"] = json.dumps(prompt)
    traffic.send(200, spans)
    assert traffic.stored() == stored


@pytest.mark.parametrize("is_open", [False, True])
def test_a_caller_may_send_every_turn_in_one_trace(traffic, is_open):
    *steps, root = in_session(whole_run(10, BOSS, at=90, remote=True), "s1")
    traffic.reader.at(0, steps if is_open else [*steps, root])
    assert traffic.delete(10) == (not is_open, is_open)
    traffic.send(20, [root] if is_open else [])
    traffic.run(20, 200, parent=7, remote=True)
    assert traffic.stored() == [20]


@pytest.mark.parametrize("deleted_at", [80, 420], ids=["saved", "stored as a crash"])
@pytest.mark.parametrize("sent", [3, 4], ids=["steps", "whole"])
@pytest.mark.parametrize("session", ["s1", None])
def test_a_known_pipelines_next_stage_is_no_new_turn(traffic, deleted_at, sent, session):
    """Its pieces all go by the pipeline's name, and a stage has a history and an input of its own."""
    for trace in range(2, 2 + ENOUGH_RUNS):
        stages = [*whole_run(10, BOSS, name="plan"), *whole_run(20, BOSS, name="write"), boss(start=0)]
        traffic.reader.at(-100, [replace(each, trace_id=trace.to_bytes(16)) for each in stages])
    traffic.run(10, 0, name="plan")
    traffic.reader.at(deleted_at - 10)
    assert traffic.delete(deleted_at) == ((1, 0) if deleted_at > 300 else (0, 1))
    traffic.reader.at(430)
    spans = whole_run(20, BOSS, at=590, name="write")
    said = [("user", "Hi"), ("assistant", "Done."), ("user", "Write up the plan.")]
    prompt = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in said]
    for call in spans[0], spans[2]:
        call.attributes |= {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.agent.name": "write"}
    traffic.send(500, spans[:sent], session)
    traffic.reader.at(900)
    assert (traffic.stored(), traffic.reader.parts()) == ([], [])
    traffic.send(1000, [*spans[sent:], boss()])
    assert (traffic.stored(), traffic.reader.parts()) == ([], [])
