"""An agent's slow steps are no crashes, and hide none at its other steps."""

import itertools
import json

import msgspec
import pytest

from spangauge.traces.assemble.shelf import Silence
from tests.support.spans import agent, model, tool, whole_run
from tests.traces.assemble.bench import Bench

HOUR_S, DAY_S = 3600, 86_400
ASKS_LOOKUP, ASKS_MODEL, ASKS_APPROVAL = 1, 2, 3
"""How many spans a run has sent when it waits for each."""


class Desk(Bench):
    slow_tool = "approve"

    def __init__(self, has_content=True):
        super().__init__()
        self.now, self.traces, self.has_content = 0, itertools.count(1), has_content

    def spans(self, wait_s):
        trace = next(self.traces)
        spans = [
            model(2, 1, calls="lookup", end=1, trace=trace),
            tool(3, 1, start=1, end=2, trace=trace),
            model(4, 1, calls=self.slow_tool, start=2, end=3, trace=trace),
            tool(5, 1, name=self.slow_tool, start=3, end=3 + wait_s, trace=trace),
            model(6, 1, start=3 + wait_s, end=4 + wait_s, trace=trace),
            agent(1, end=4 + wait_s, trace=trace),
        ]
        for each in spans:
            each.attributes["gen_ai.agent.name"] = "helper"
            for name in () if self.has_content else ("input.messages", "output.messages"):
                each.attributes.pop(f"gen_ai.{name}", None)
        return spans

    def wait(self, seconds):
        self.now += seconds
        return [run for run in self.at(self.now) if not run.complete]

    def approve(self, count, wait_s, delay_s=0):
        """Gives how many were taken for crashes meanwhile."""
        runs = [self.spans(wait_s) for _ in range(count)]
        self.at(self.now, [each for spans in runs for each in spans[:ASKS_APPROVAL]])
        crashes = len(self.wait(wait_s + delay_s))
        self.at(self.now, [each for spans in runs for each in spans[ASKS_APPROVAL:]])
        self.wait(20)
        return crashes

    def minutes_to_notice(self, sent):
        self.at(self.now, self.spans(1)[:sent])
        return next(minutes for minutes in range(1, 3000) if self.wait(60))


@pytest.mark.parametrize(
    ("has_content", "sent", "minutes"),
    [
        (True, ASKS_LOOKUP, 5),
        (True, ASKS_MODEL, 5),
        (True, ASKS_APPROVAL, 120),
        (False, ASKS_LOOKUP, 120),
        (False, ASKS_MODEL, 5),
        (False, ASKS_APPROVAL, 120),
    ],
)
def test_only_the_slow_step_is_waited_for(has_content, sent, minutes):
    desk = Desk(has_content)
    desk.approve(20, HOUR_S)
    assert desk.restarted(desk.now).minutes_to_notice(sent) == minutes


def test_a_few_silences_do_not_tell_which_steps_are_quick():
    desk = Desk()
    desk.approve(5, 600)
    assert desk.minutes_to_notice(ASKS_MODEL) == 20


def test_approvals_that_wait_overnight_are_crashes_in_the_first_night_only():
    desk, crashes = Desk(), []
    for _ in range(3):
        desk.approve(30, 200)
        crashes.append(desk.approve(6, 15 * HOUR_S))
    assert crashes == [6, 0, 0]
    assert desk.minutes_to_notice(ASKS_MODEL) == 5


def test_a_few_runs_that_hung_for_a_night_are_forgotten():
    desk = Desk()
    desk.approve(4, 15 * HOUR_S)
    desk.approve(30, 300)
    assert desk.minutes_to_notice(ASKS_APPROVAL) == 10


def test_a_collector_that_held_spans_back_delays_crashes_for_a_day_only():
    desk = Desk()
    desk.approve(25, 1, delay_s=HOUR_S - 1)
    assert desk.minutes_to_notice(ASKS_MODEL) == 120
    desk.wait(DAY_S)
    assert desk.minutes_to_notice(ASKS_APPROVAL) == 5


def test_silences_that_were_stored_without_their_step_count_for_every_step():
    desk = Desk()
    desk.learned["shop", "helper"] = msgspec.json.decode(str([[0, 600]] * 20), type=list[Silence])
    assert desk.minutes_to_notice(ASKS_MODEL) == desk.minutes_to_notice(ASKS_APPROVAL) == 20


def test_a_slow_sub_agent_of_another_service_is_corrected_though_its_parent_is_not_marked_as_remote():
    bench, (asks, *rest) = Bench(), whole_run(10, 3, at=3, name="researcher", service="library")
    bench.at(0, [asks])
    bench.at(8, whole_run())
    assert [(run.service_name, run.status) for run in bench.at(400)][-1] == ("library", "incomplete")
    bench.at(420, rest)
    bench.at(500, whole_run(20, 3, at=4, name="researcher", service="library"))
    bench.at(5000)
    assert [(run.agent, run.status) for run in bench.runs] == [("helper", "ok"), *[("researcher", "ok")] * 2]
    assert not bench.ignored


@pytest.mark.parametrize("names", [30, 1000], ids=["many tools", "a new name each time"])
def test_slow_tools_that_are_each_rare_are_learned_together(names):
    desk, crashes = Desk(), []
    for number in range(60):
        desk.slow_tool = f"job_{number % names}"
        crashes.append(desk.approve(1, 2 * HOUR_S))
    assert sum(crashes[:5]) == sum(crashes) == 5


def test_a_slow_tool_is_still_awaited_when_one_beside_it_has_ended():
    desk = Desk()
    desk.approve(20, HOUR_S)
    asks, looks_up, *_ = desk.spans(1)
    calls = [{"type": "tool_call", "name": name, "arguments": {}} for name in ("lookup", "approve")]
    asks.attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": calls}])
    desk.at(desk.now, [asks, looks_up])
    assert next(minutes for minutes in range(1, 3000) if desk.wait(60)) == 120


@pytest.mark.parametrize(("stalled", "count"), [("approve", 6), ("export", 6), ("export", 25)])
def test_runs_that_all_stalled_on_one_day_delay_crashes_for_a_day_only(stalled, count):
    desk = Desk()
    desk.approve(30, 300)
    desk.slow_tool = stalled
    desk.approve(count, 8 * HOUR_S)
    desk.slow_tool = "approve"
    desk.wait(DAY_S)
    desk.approve(30, 300)
    desk.slow_tool = stalled
    assert desk.minutes_to_notice(ASKS_APPROVAL) == (10 if stalled == "approve" else 5)


def test_nights_that_recur_are_remembered_over_a_holiday():
    desk = Desk()
    for hours in (16, 15):
        desk.approve(30, 200)
        desk.approve(6, hours * HOUR_S)
        desk.wait(8 * HOUR_S)
    desk.wait(5 * DAY_S)
    desk.approve(30, 200)
    assert desk.approve(6, 15 * HOUR_S) == 0
