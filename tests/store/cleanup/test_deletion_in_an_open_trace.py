"""What begins in a trace after a deletion: other work stays, and the deleted turn's sub-agents do not."""

import pytest

from spangauge.store.cleanup import Deletion
from spangauge.store.db.schema import tombstones
from spangauge.store.runs import RunReader
from spangauge.traces.assemble.recorder import LIMIT
from spangauge.traces.assemble.shelf import KEPT_FOR_S
from tests.store.cleanup.test_deletion_of_a_pipeline import Traffic
from tests.store.runs.test_open_traces import NOW, Reader, in_session
from tests.support.spans import agent, model, tool, whole_run

TURN, LATER, OUTER = 10, 20, 8
DELETED_AT = {"open": 20, "crashed": 320, "whole": 80}
FAR = {"service": "far", "remote": True}


def named(root, parent, at, name="helper", **fields):
    """A run that ends at this time, and whose steps name their agent too."""
    spans = whole_run(root, parent, at=100 + at - 10, name=name, **fields)
    for each in spans:
        each.attributes["gen_ai.agent.name"] = name
    return spans


def delete_turn(database, state, restarts=False):
    """Gives the traffic and the time of the deletion. The span above the turn never comes."""
    traffic, at = Traffic(database), DELETED_AT[state]
    traffic.reader.at(0, in_session(named(TURN, OUTER, 0)[: 4 if state == "whole" else 2], "s1"))
    traffic.reader.at(at - 7)
    traffic.delete(at)
    if restarts:
        traffic.reader = Reader(database)
    return traffic, at


def settle(traffic, at):
    traffic.reader.at(at + 400)
    Deletion(traffic.database).finish(NOW + at + 400)
    return traffic.stored()


def run_of(database, root):
    return RunReader(database).get(f"{1:032x}-{root:016x}").run


@pytest.mark.parametrize("state", DELETED_AT)
@pytest.mark.parametrize("where", [{}, FAR], ids=["here", "far"])
@pytest.mark.parametrize(("sent", "after"), [(4, 20), (2, 1000)], ids=["at once", "a later crash"])
def test_another_conversation_stays(database, state, where, sent, after):
    traffic, at = delete_turn(database, state)
    traffic.send(at + after, named(LATER, OUTER, at + after, "other", **where)[:sent], "s2")
    assert settle(traffic, at + after) == [LATER]


@pytest.mark.parametrize("state", DELETED_AT)
def test_a_new_turn_with_no_parent_stays_whichever_agent_takes_it(database, state):
    traffic, at = delete_turn(database, state)
    traffic.send(at + 20, named(LATER, 0, at + 20, "other"))
    assert settle(traffic, at + 20) == [LATER]


@pytest.mark.parametrize("state", DELETED_AT)
@pytest.mark.parametrize(("session", "sent"), [("s1", 4), (None, 4), (None, 2)])
def test_after_a_day_nothing_is_the_rest_of_the_turn(database, state, session, sent):
    traffic, at = delete_turn(database, state, restarts=True)
    at += KEPT_FOR_S + 100
    traffic.send(at, named(LATER, OUTER, at, "other")[:sent], session)
    assert traffic.saved or session
    assert settle(traffic, at) == [LATER]


@pytest.mark.parametrize("state", ["crashed", "whole"])
@pytest.mark.parametrize("where", [{}, FAR], ids=["here", "far"])
def test_a_batchs_crashes_show_once_the_turn_has_ended(database, state, where):
    traffic, _ = delete_turn(database, state)
    traffic.send(400, [agent(TURN, OUTER, start=90, end=490)] if state == "crashed" else [])
    traffic.run(30, 600, OUTER, "s2")
    traffic.send(1000, named(LATER, OUTER, 1000, "other", **where)[:2], None)
    assert traffic.saved
    assert settle(traffic, 1000) == [LATER, 30]


def test_another_conversations_provisional_crash_is_still_corrected(database):
    traffic, slow = Traffic(database), in_session(named(LATER, OUTER, 0), "s2")
    traffic.reader.at(0, [*in_session(named(TURN, OUTER, -50), "s1"), *slow[:2]])
    traffic.reader.at(400)
    assert traffic.delete(410)[0] == 1
    traffic.send(420, slow[2:], "s2")
    assert (traffic.stored(), run_of(database, LATER).status) == ([LATER], "ok")


def test_spans_that_shared_text_with_the_deleted_ones_do_not_spoil_the_trace(database):
    traffic, at = delete_turn(database, "open")
    theirs = in_session(named(LATER, OUTER, at + 20), "s2")
    traffic.reader.at(at + 20, theirs[:2])
    traffic.reader = Reader(database)
    traffic.send(at + 40, [*theirs[2:], *named(30, OUTER, at + 40)], "s2")
    assert traffic.stored() == [LATER, 30]
    assert [bool(run_of(database, root).limit) for root in (LATER, 30)] == [True, False]


@pytest.mark.parametrize("state", ["open", "crashed"])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(("parent", "where"), [(TURN, {}), (7, {}), (7, FAR)], ids=["child", "tool", "far"])
def test_a_sub_agent_with_no_id_is_never_stored(database, state, restarts, parent, where):
    traffic, at = delete_turn(database, state, restarts)
    for root, after in ((LATER, 200), (30, 1000)):
        traffic.send(at + after, named(root, parent, at + after, "inner", **where), None)
        assert (traffic.stored(), traffic.saved, traffic.reader.parts()) == ([], 0, [])


@pytest.mark.parametrize("state", ["open", "crashed"])
@pytest.mark.parametrize("sign", ["another conversation", "no parent", "the turn's root"])
def test_a_run_with_no_id_stays_on_any_sign_that_it_is_no_sub_agent(database, state, sign):
    traffic, at = delete_turn(database, state, restarts=True)
    if sign == "another conversation":
        traffic.run(30, at + 50, OUTER, "s2")
    elif sign == "the turn's root":
        traffic.send(at + 10, [agent(TURN, OUTER, start=90, end=100 + at + 10)])
    traffic.send(at + 400, named(LATER, 0 if sign == "no parent" else OUTER, at + 400, "other"), None)
    assert LATER in settle(traffic, at + 400)


def test_a_turn_that_was_noted_without_the_time_of_its_deletion_stays_deleted(database):
    traffic, at = delete_turn(database, "crashed", restarts=True)
    with database.writing() as connection:
        query = tombstones.select().where(tombstones.c.key.like(f"%:inf:inf:{NOW + at}:0.0"))
        key = connection.execute(query).one().key
        connection.execute(tombstones.update().filter_by(key=key).values(key=key.rsplit(":", 2)[0]))
    traffic.send(1000, named(TURN, OUTER, 1000)[2:3], None)
    assert (traffic.saved, settle(traffic, 1000)) == (0, [])


def test_the_saved_steps_of_an_inner_agent_with_its_own_id_go_with_the_open_turn(database):
    """As ADK's `AgentTool` gives it one."""
    traffic = Traffic(database)
    traffic.reader.at(0, in_session(named(TURN, 0, 0)[:2], "s1"))
    traffic.reader.at(20, in_session(named(LATER, 7, 20, "inner")[:3], "made up"))
    assert traffic.delete(40) == (0, 1)
    assert traffic.reader.parts() == []
    traffic.reader = Reader(database)
    assert settle(traffic, 40) == []


@pytest.mark.parametrize("deleted_at", [35, 55], ids=["during its call", "after its call"])
def test_a_conversation_that_was_open_before_the_turn_keeps_its_saved_steps(database, deleted_at):
    traffic, theirs = Traffic(database), in_session(named(LATER, OUTER, 0), "s2")
    call = in_session([tool(LATER + 2, LATER, start=125, end=140)], "s2")
    rest = [model(LATER + 3, LATER, start=150, end=160), agent(LATER, OUTER, start=90, end=160)]
    traffic.reader.at(0, theirs[:1])
    traffic.reader.at(20, in_session(named(TURN, OUTER, 20)[:2], "s1"))
    if deleted_at < 40:
        traffic.delete(deleted_at)
    traffic.reader.at(40, call)
    if deleted_at > 40:
        traffic.delete(deleted_at)
    assert len(traffic.reader.parts()) == 2
    traffic.reader = Reader(database)
    traffic.send(60, rest, "s2")
    assert [each.name for each in run_of(database, LATER).tool_calls] == ["lookup"]


@pytest.mark.parametrize("sent", [3, 4], ids=["steps", "whole"])
def test_a_run_that_is_not_stored_keeps_no_spans_for_a_correction(database, sent):
    traffic, at = delete_turn(database, "crashed")
    traffic.send(at + 10, named(LATER, 7, at - 100, "inner")[:sent], "made up")
    assert (settle(traffic, at + 10), traffic.reader.parts()) == ([], [])


@pytest.mark.parametrize("began", [0, 15], ids=["saved with the turn", "begun during the turn"])
@pytest.mark.parametrize("sent", [2, 3])
def test_a_run_that_lost_its_saved_steps_to_a_deletion_is_not_scored(database, began, sent):
    traffic, theirs = Traffic(database), in_session(named(LATER, OUTER, began), "s2")
    traffic.reader.at(0, in_session(named(TURN, OUTER, 0)[:2], "s1") + ([] if began else theirs[:sent]))
    traffic.reader.at(15, theirs[:sent] if began else [])
    traffic.delete(25)
    traffic.reader = Reader(database)
    traffic.send(120, theirs[sent:], "s2")
    assert run_of(database, LATER).limit == LIMIT


@pytest.mark.parametrize("began", [30, 100])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_run_whose_steps_a_deletion_kept_from_being_saved_is_not_scored(database, began, restarts):
    traffic = Traffic(database)
    theirs, beside = (in_session(named(root, OUTER, began), f"s{root}") for root in (LATER, LATER + 20))
    traffic.reader.at(0, in_session(named(TURN, OUTER, 0)[:2], "s1"))
    traffic.delete(20)
    traffic.reader.at(began + 5, theirs[:2] + beside[:2])
    traffic.reader.at(began + 15)
    if restarts:
        traffic.reader = Reader(database)
    traffic.send(began + 20, theirs[2:], f"s{LATER}")
    run = run_of(database, LATER)
    assert (run.limit, len(run.tool_calls)) == ((LIMIT, 0) if restarts else (None, 1))


@pytest.mark.parametrize("state", DELETED_AT)
def test_a_run_that_begins_after_a_deletion_is_scored(database, state):
    traffic, at = delete_turn(database, state, restarts=True)
    traffic.send(at + 20, named(LATER, OUTER, at + 20, "other"), "s2")
    assert run_of(database, LATER).limit is None


@pytest.mark.parametrize("key", ["deployment.environment", "deployment.environment.name"])
def test_a_crash_keeps_the_environment_that_it_shared_with_a_deleted_turn(database, key):
    def in_prod(root, at, session):
        spans = in_session(named(root, OUTER, at)[:2], session)
        for each in spans:
            each.resource[key] = "prod"
        return spans

    traffic = Traffic(database)
    traffic.reader.at(0, in_prod(TURN, 0, "s1"))
    traffic.delete(20)
    traffic.reader.at(40, in_prod(LATER, 40, "s2"))
    traffic.reader = Reader(database)
    traffic.reader.at(50)
    traffic.reader.at(500)
    assert run_of(database, LATER).environment == "prod"
