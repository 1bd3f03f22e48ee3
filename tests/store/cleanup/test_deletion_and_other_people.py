"""The same traffic with and without a deletion: the deleted words go, and no other run changes."""

from contextlib import closing
from itertools import count

import pytest

from spangauge.store import open_database
from spangauge.store.cleanup import Deletion
from spangauge.traces.assemble.recorder import LIMIT
from tests.store.cleanup.crowd import DELETED, Crowd, runs_of_others
from tests.store.runs.test_open_traces import NOW, Reader, in_session
from tests.support.planted import found_in
from tests.support.spans import whole_run

LEAVING = ["restart", "hand over", "park"]


@pytest.fixture
def changed(tmp_path):
    """Gives the other people's runs that a deletion changes, by what they asked. A lost one is None."""
    numbers = count()

    def play(crowd, events):
        directory = tmp_path / str(next(numbers))
        directory.mkdir()

        def look():
            assert found_in(directory, DELETED) == []

        checked = {at: [event, look] if event == "delete" else [event] for at, event in events.items()}
        with closing(open_database(directory / "store.db")) as database:
            stored = crowd.play(database, checked)
            if events:
                look()
        return stored

    def compare(crowd, events):
        expected, stored = runs_of_others(play(crowd, {})), play(crowd, events)
        assert len(expected) >= 4 and stored.keys() <= expected.keys()
        return {run.input: stored.get(id_) for id_, run in expected.items() if stored.get(id_) != run}

    return compare


@pytest.mark.parametrize("deleted_at", [19, 29, 48])
@pytest.mark.parametrize(
    "shape",
    [{}, {"logs": True}, {"logs": True, "batch": False}, {"logs": True, "batch": False, "helper": "here"}],
    ids=str,
)
def test_nothing_changes_while_their_traces_stay_in_memory(changed, shape, deleted_at):
    assert changed(Crowd(**shape, own_ids=True), {deleted_at: "delete"}) == {}


@pytest.mark.parametrize("leaves", LEAVING)
def test_log_records_are_saved_again_once_their_span_has_come(changed, leaves):
    assert changed(Crowd(batch=False, logs=True), {29: "delete", 46: leaves}) == {}


def test_only_a_model_call_in_progress_loses_its_records_in_a_restart(changed):
    runs = changed(Crowd(batch=False, logs=True), {19: "delete", 21: "restart"})
    assert runs == {}, "Abelard's and Brunhilde's calls had ended"
    runs = changed(Crowd(batch=False, logs=True), {24: "delete", 26: "restart"})
    assert {asked: run.limit for asked, run in runs.items()} == {
        "I am Abelard.": LIMIT,
        "I am Desdemona.": LIMIT,
    }


@pytest.mark.parametrize("leaves", LEAVING)
def test_the_batchs_previous_job_is_stored_before_its_trace_leaves_memory(changed, leaves):
    assert changed(Crowd(apart=50), {115: "delete", 117: leaves}) == {}


def test_the_deleted_turns_sub_agent_is_not_stored_with_it(database):
    stored = []
    Crowd(helper="here", own_ids=True).play(
        database,
        {
            19: ["delete"],
            36: ["restart", lambda: stored.append(Deletion(database).preview([f"{1:032x}"], []).runs)],
        },
    )
    assert stored == [0]


def test_the_trace_of_a_deleted_turn_is_the_last_to_leave_memory(database):
    reader = Reader(database)
    reader.at(0, in_session(whole_run(10, 8)[:2], "s1") + in_session(whole_run(20, 8)[:2], "s2"))
    reader.at(1, whole_run(trace=2)[:2])
    Deletion(database).delete([], ["s1"], NOW + 10)
    assert [reader.assembler.park(1.0).parked_traces for _ in range(3)] == [1, 1, 0]


@pytest.mark.parametrize("own_ids", [False, True])
def test_the_agents_that_other_conversations_called_meanwhile_stay(changed, own_ids):
    assert changed(Crowd(helper="far", own_ids=own_ids), {415: "delete"}) == {}


def test_what_a_sub_agent_had_saved_is_overwritten_when_the_turn_ends(changed):
    runs = changed(Crowd(helper="far", own_ids=True, batch=False), {29: "delete"})
    assert runs == {}


@pytest.mark.parametrize("leaves", LEAVING)
def test_a_run_whose_saved_steps_go_before_they_are_read_back_is_not_scored(changed, leaves):
    runs = changed(Crowd(apart=3), {34: leaves, 35: "delete"})
    assert [run.limit for run in runs.values()] == [LIMIT] * 4


@pytest.mark.parametrize("leaves", LEAVING)
def test_a_deleted_turn_that_ends_just_before_its_trace_leaves_memory_takes_its_sub_agent(database, leaves):
    crowd = Crowd(helper="far")
    for each in crowd.spans:
        if each.attributes.get("gen_ai.operation.name") != "invoke_agent":
            each.attributes.pop("session.id", None)
    stored = crowd.play(database, {45: ["delete"], 66: [leaves]})
    assert stored == runs_of_others(stored)
    whole = [run.input for run in stored.values() if run.agent == "clerk" and not run.limit]
    assert sorted(whole) == ["I am Abelard.", "I am Brunhilde."]
