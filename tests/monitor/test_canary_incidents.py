import random

import pytest

from spangauge.monitor.causes.explainer import Explainer
from spangauge.store.incidents import IncidentStore
from spangauge.store.runs.writer import RunWriter
from tests.monitor.test_incidents import Rig
from tests.support.records import record, verdict

CANARY = {"dimension": "version", "value": "2"}


class Rollout(Rig):
    def __init__(self, database):
        super().__init__(database)
        self.chance = random.Random(0)
        self.serve(600, 0)

    def serve(self, count, share, canary=0.3, incumbent=0.95):
        records = []
        for _ in range(count):
            self.now += 1
            version, level = ("2", canary) if self.chance.random() < share else ("1", incumbent)
            passed = self.chance.random() < level
            records.append(record(next(self.numbers), verdict(passed), at=self.now, version=version))
        RunWriter(self.database).commit(records)
        self.wait(11)
        self.wait(60)  # a shared store holds runs back, to put them in order


def mix(rig, count, share, odd, odd_level=0.0):
    """A `share` of the runs have the `odd` fields. Those that fail have its `error` or are not `complete`."""
    chance, records = random.Random(count), []
    for _ in range(count):
        rig.now += 1
        is_odd = chance.random() < share
        passed = not is_odd or chance.random() < odd_level
        fields = {"model": "large", "instructions": "Help."} | (odd if is_odd else {})
        fields |= {"error": None, "complete": True} if passed else {}
        records.append(record(next(rig.numbers), verdict(passed), at=rig.now, **fields))
    RunWriter(rig.database).commit(records)
    rig.wait(11)
    rig.wait(60)
    Explainer(rig.database).step()
    return [each["slice"] for each in rig.incidents() if each["kind"] == "degradation"]


@pytest.mark.parametrize("ending", [{"error": "ServerError"}, {"complete": False}])
@pytest.mark.parametrize("step", [{"model": "small"}, {"instructions": "Classify."}])
def test_the_step_at_which_runs_steadily_stop_is_no_new_release(database, step, ending):
    assert mix(Rig(database), 2000, 0.01, step | ending) == []


@pytest.mark.parametrize("level", [0.0, 0.5])
def test_a_new_model_that_ends_runs_in_errors_is_still_named(database, level):
    rig = Rig(database)
    assert mix(rig, 600, 0, {}) == []
    blamed = mix(rig, 700, 0.05, {"model": "new", "error": "NotFound"}, level)
    assert {(each["dimension"], each["value"]) for each in blamed} == {("model", "new")}


@pytest.fixture
def rollout(database):
    return Rollout(database)


@pytest.mark.parametrize(("share", "resolution"), [(0, "withdrawn"), (0.1, "recovered")])
def test_a_canary_pages_by_name_and_its_incident_ends(rollout, share, resolution):
    rollout.serve(700, 0.04)
    Explainer(rollout.database).step()
    (incident,) = rollout.incidents()
    assert incident["slice"] == CANARY
    assert incident["causes"][0]["value"] == "2"
    assert incident["baseline"] > 0.9 > 0.5 > incident["current"] and rollout.gauge("degraded") == 1
    rollout.restart()
    rollout.serve(700, share, canary=0.95)
    assert [each["resolution"] for each in rollout.incidents()] == [resolution]
    assert rollout.gauge("degraded") == 0


def test_a_canary_that_takes_over_stays_one_incident(rollout):
    rollout.serve(700, 0.04)
    rollout.serve(300, 0.5)
    assert [(each["state"], each["slice"]) for each in rollout.incidents()] == [("open", CANARY)]
    rollout.serve(500, 0)
    assert [each["state"] for each in rollout.incidents()] == ["resolved"]


def test_an_outage_pages_although_a_canary_has(rollout):
    rollout.serve(700, 0.04)
    rollout.serve(150, 0.04, incumbent=0.4)
    assert [each["slice"] for each in rollout.incidents(state="open")] == [None, CANARY]


def test_a_shared_outage_is_the_agents_incident_and_not_the_canarys(rollout):
    rollout.serve(200, 0.2, canary=0.95)
    rollout.serve(400, 0.2, canary=0.4, incumbent=0.4)
    assert [each["slice"] for each in rollout.incidents()] == [None]


def test_an_accepted_canary_does_not_page_again(rollout):
    rollout.serve(700, 0.04)
    IncidentStore(rollout.database).ask_to_accept(rollout.incidents()[0]["id"])
    rollout.wait(1)
    rollout.serve(900, 0.04)
    assert [each["resolution"] for each in rollout.incidents() if each["slice"]] == ["accepted"]


def test_a_bad_release_that_is_cut_back_to_a_canary_stays_one_event(rollout):
    rollout.serve(60, 1.0)
    assert [each["slice"] for each in rollout.incidents()] == [None]
    for share in (0.3, 0.02, 0.02, 0.02):
        rollout.serve(600, share)
        assert rollout.gauge("degraded") == 1
    assert len({each["event"] for each in rollout.incidents()}) == 1
    rollout.serve(1200, 0)
    assert rollout.gauge("degraded") == 0
