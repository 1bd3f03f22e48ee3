"""An incident recovers only on runs like those that opened it."""

import random

import msgspec
import pytest

from spangauge.config import Settings
from spangauge.detection.watch import Watch
from spangauge.detection.watcher import Sensitivity
from spangauge.files import read_runs
from spangauge.monitor.agent import AgentState
from spangauge.scoring import ScoringPlan
from spangauge.store.incidents import FeedRun
from spangauge_scorers import Run, ToolCall
from tests.monitor.test_incidents import Rig
from tests.support.records import verdict
from tests.support.shared import shared_path

KEY = ("shop", "", "helper")


def call(name, captured=True):
    return ToolCall(name=name, args={}, result="ok" if captured else None, result_captured=captured)


class Traffic:
    def __init__(self, seed=0, turns=1):
        self.state, self.chance, self.turns = AgentState(KEY, Watch(KEY)), random.Random(seed), turns
        self.count, self.seen = 0, {}

    def send(self, conversations, describe):
        """`describe` takes a number from 0 to 1, and gives the run's fields with its scores."""
        for _ in range(conversations):
            session = str(self.count) if self.turns > 1 else None
            fields = {"input": "Hello", "output": "Done.", **describe(self.chance.random())}
            scores, late = fields.pop("scores"), fields.pop("late", None)
            for _ in range(self.turns):
                self.count += 1
                run, at = Run(id=str(self.count), session_id=session, **fields), 1.7e9 + 20 * self.count
                self.state.detect(FeedRun.of(run, scores, at, {}), Sensitivity())
                if late:
                    self.state.detect(FeedRun.of(run, late, at, {}, late=True), Sensitivity())
        self.seen.update((each.id, each) for each in self.state.watch.report())

    @property
    def incident(self):
        (only,) = [each for each in self.seen.values() if each.scorer == "check"]
        return only


def booking(share, pass_rate, tool="book", captured=True):
    """Every run searches, and `share` of them book. Only those can fail."""

    def describe(draw):
        calls = [call("search"), *[call(tool, captured)] * (draw < share)]
        return {"tool_calls": calls, "scores": [verdict(draw >= share * (1 - pass_rate))]}

    return describe


def refusing(_):
    return {"output": "Sorry, I can't help with that.", "scores": [verdict(True), verdict(False, "refusal")]}


EVASIONS = {
    "decline to help": lambda share: refusing,
    "never call book": lambda share: booking(0, 1),
    "the results of book": lambda share: booking(share, 1, captured=False),
    "have no answer": lambda share: lambda draw: booking(share, 1)(draw) | {"output": None},
}


@pytest.mark.parametrize("reason", EVASIONS)
@pytest.mark.parametrize(("share", "turns"), [(1.0, 1), (0.15, 1), (0.5, 3)])
def test_an_evasion_is_no_recovery_and_a_repair_is(reason, share, turns):
    traffic = Traffic(turns=turns)
    traffic.send(400, booking(share, 0.98))
    traffic.send(200, booking(share, 0.1))
    traffic.send(500, EVASIONS[reason](share))
    assert traffic.incident.state == "open"
    assert reason in traffic.incident.stays_open_because
    traffic.send(200, booking(share, 0.1))
    assert (traffic.incident.state, traffic.incident.stays_open_because) == ("open", None)
    traffic.send(700, booking(share, 1))
    assert (traffic.incident.resolution, traffic.incident.stays_open_because) == ("recovered", None)


@pytest.mark.parametrize("healthy", [100, 1500])
@pytest.mark.parametrize("share", [1.0, 0.3])
def test_a_roll_back_may_take_away_the_tool_that_the_release_brought(healthy, share):
    traffic = Traffic()
    traffic.send(healthy, booking(0, 1))
    traffic.send(200, booking(share, 0.2, "new_tool"))
    traffic.send(400, booking(0, 1))
    assert traffic.incident.resolution == "recovered"


def test_a_tool_that_had_no_part_in_the_failures_may_go():
    def mixed(pass_rate):
        other = {"tool_calls": [call("weather")], "scores": [verdict(True)]}
        return lambda draw: other if draw > 0.5 else booking(0.5, pass_rate)(draw)

    traffic = Traffic()
    traffic.send(400, mixed(1))
    traffic.send(100, mixed(0.1))
    traffic.send(300, booking(0.5, 1))
    assert traffic.incident.resolution == "recovered"


@pytest.mark.parametrize(
    ("then", "resolution"),
    [(booking(1, 0.95), "recovered"), (refusing, None), (booking(1, 1, captured=False), None)],
)
def test_a_canary_cannot_evade_behind_healthy_neighbours(then, resolution):
    traffic = Traffic()

    def beside(canary, share=0.1):
        def describe(draw):
            is_canary = traffic.chance.random() < share
            return (canary if is_canary else booking(1, 0.95))(draw) | {"version": str(1 + is_canary)}

        return describe

    traffic.send(500, beside(None, share=0))
    traffic.send(1500, beside(booking(1, 0.5)))
    traffic.send(4000, beside(then))
    assert (traffic.incident.slice, traffic.incident.resolution) == (("version", "2"), resolution)
    assert bool(traffic.incident.stays_open_because) == (resolution is None)


def test_a_judge_that_passes_refusals_shows_no_recovery():
    def judged(rate):
        return lambda draw: {"scores": [], "late": [verdict(draw < rate)]}

    traffic = Traffic()
    traffic.send(300, judged(0.97))
    traffic.send(60, judged(0.2))
    traffic.send(300, lambda _: {"scores": [verdict(False, "refusal")], "late": [verdict(True)]})
    assert "decline to help" in traffic.incident.stays_open_because


def test_hiding_the_content_of_a_failing_tool_ends_no_incident():
    (hidden,) = read_runs([shared_path("cases", "hidden-results.otlp.jsonl")])
    plan, traffic = ScoringPlan.from_settings(Settings()), Traffic()

    def send(count, result=None, failed=False):
        shown = ToolCall(name="get_order", args={}, result=result, result_captured=True, failed=failed)
        fields = {"tool_calls": [shown], "input": "Where is it?", "output": "On its way."} if result else {}
        run = msgspec.structs.replace(hidden, **fields)
        described = {name: getattr(run, name) for name in ("tool_calls", "input", "output")}
        scores = plan.score(run)
        traffic.send(count, lambda _: {**described, "scores": scores})

    send(300, {"status": "on its way"})
    send(40, {"error": "The database is down."}, failed=True)
    send(300)
    (incident,) = [each for each in traffic.seen.values() if each.scorer == "tool_errors"]
    assert incident.state == "open" and "not captured" in incident.stays_open_because


def ending(rate, failure, success):
    return lambda draw: (success if draw < rate else failure) | {"scores": [verdict(draw < rate)]}


UNSEEN = {"output": None, "answer_unseen": True}


def test_empty_answers_do_not_recover_by_going_unseen():
    traffic = Traffic()
    traffic.send(400, ending(1, {}, {}))
    traffic.send(200, ending(0.1, {"output": ""}, {}))
    assert traffic.incident.stays_open_because is None
    traffic.send(500, ending(1, {}, UNSEEN))
    assert traffic.incident.state == "open"
    assert "do not capture the answer" in traffic.incident.stays_open_because
    traffic.send(500, ending(1, {}, {}))
    assert traffic.incident.resolution == "recovered"


def test_errors_recover_where_answers_were_never_seen():
    traffic, crash = Traffic(), {"output": None, "error": "ServerError"}
    for count, rate in ((400, 0.95), (200, 0.4), (700, 1)):
        traffic.send(count, ending(rate, crash, UNSEEN))
    assert traffic.incident.resolution == "recovered"


def test_the_reason_shows_everywhere_and_survives_a_restart(database):
    rig = Rig(database)
    rig.runs(300, verdict(True), tool_calls=[call("<book>")])
    rig.runs(30, verdict(False), tool_calls=[call("<book>")])
    rig.monitor.save()
    rig.restart()
    rig.runs(200, verdict(True), tool_calls=[call("<book>", captured=False)])
    rig.wait(5)
    (incident,) = rig.incidents(kind="degradation")
    assert "do not capture the results of <book>" in incident["stays_open_because"]
    assert rig.gauge("incident_held") == 1
    assert "the results of &lt;book&gt;" in rig.api.get(f"/incidents/{incident['id']}").text


def test_accepting_an_incident_accepts_its_event(database):
    rig = Rig(database)
    rig.runs(300, verdict(True), steps=2)
    rig.runs(60, verdict(False), steps=9)
    first, second = rig.incidents()
    rig.api.post(f"/api/v1/incidents/{first['id']}/accept")
    rig.wait(1)
    assert {first["kind"], second["kind"]} == {"degradation", "drift"}
    assert [each["resolution"] for each in rig.incidents()] == ["accepted"] * 2


def test_a_drop_straight_after_accepting_opens_a_new_incident():
    traffic = Traffic()
    traffic.send(500, booking(1, 0.97))
    traffic.send(300, booking(1, 0.7))
    traffic.state.watch.accept(traffic.incident.id, 0)
    traffic.send(100, booking(1, 0.2))
    (further,) = traffic.state.watch.incidents.values()
    assert further.baseline == pytest.approx(0.7, abs=0.06)


@pytest.mark.parametrize(("count", "rate", "baseline"), [(30, 1, 0.98), (300, 1, 1), (600, 0.7, 0.7)])
def test_accepting_a_held_incident_takes_the_level_of_the_runs_that_come_now(count, rate, baseline):
    def without_booking(draw):
        return {"tool_calls": [call("search")], "scores": [verdict(draw < rate)]}

    traffic = Traffic()
    traffic.send(500, booking(1, 0.98))
    traffic.send(100, booking(1, 0.1))
    traffic.send(count, without_booking)
    assert traffic.incident.stays_open_because
    traffic.state.watch.accept(traffic.incident.id, 0)
    assert traffic.state.watch.baselines()["check"] == pytest.approx(baseline, abs=0.05)
    traffic.send(500, without_booking)
    assert traffic.incident.resolution == "accepted"


@pytest.mark.parametrize("rates", [(0.5,), (0.8, 0.3), (0.3, 0.7)])
def test_an_incident_keeps_its_worst_level_through_a_roll_back(rates):
    traffic = Traffic()
    traffic.send(1000, booking(1, 0.95))
    for rate in rates:
        traffic.send(400, booking(1, rate))
    for _ in range(60):
        traffic.send(10, booking(1, 0.95))
        assert traffic.incident.worst == pytest.approx(min(rates), abs=0.08)
    assert traffic.incident.resolution == "recovered"


def test_latency_drifts(database):
    rig = Rig(database)
    rig.runs(200, verdict(True), duration_s=0.8)
    rig.runs(60, verdict(True), duration_s=2.0)
    (incident,) = rig.incidents()
    assert incident["scorer"] == "latency"
    assert (incident["baseline"], incident["worst"]) == pytest.approx((0.8, 2.0), abs=0.1)
    assert "Seconds per run rose" in rig.api.get(f"/incidents/{incident['id']}").text
