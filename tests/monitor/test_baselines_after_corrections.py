"""Once provisional runs are corrected, detection is about what it would be had they arrived whole."""

import itertools
import random
import zlib
from pathlib import Path

import msgspec
import pytest

from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.detection.behaviour.conversations import OpenConversation
from spangauge.detection.watcher import Sensitivity
from spangauge.monitor.agent import AgentState, restore
from spangauge.store.incidents.feed import FeedRun, FeedScore
from tests.monitor.feeding import DAY_S, HOUR_S, KEY, Agent


@pytest.mark.parametrize(
    "kind", [{}, {"keeps_id": False}, {"is_judged": True}, {"turns": 3}, {"turns": 3, "keeps_id": False}]
)
@pytest.mark.parametrize("wait_s", [400, 7200])
def test_a_new_agent_whose_first_runs_were_corrected_pages_for_real_crashes(kind, wait_s):
    delays = []
    for slow in (1, 0):
        agent = Agent(gap_s=20, **kind).send(180, slow=slow, wait_s=wait_s).wait(wait_s + 400).send(120)
        assert agent.detector.baseline == pytest.approx(1, abs=0.01)
        delays.append(agent.runs_until_page(crash=0.2))
    assert delays[0] <= 1.5 * delays[1] < 500


def test_crashes_right_after_the_correction_page():
    agent = Agent(gap_s=20).send(100, slow=1, wait_s=7200).wait(7200)
    assert agent.runs_until_page(crash=0.2) < 150


@pytest.mark.slow
@pytest.mark.parametrize("gap_s", [0.2, 10])
@pytest.mark.parametrize("turns", [0, 3])
def test_real_crashes_stay_in_the_baseline_and_do_not_page(gap_s, turns):
    agent = Agent(gap_s, turns).send(3000, crash=0.1, slow=0.2, wait_s=1500).send(12000, crash=0.1)
    if gap_s > 1:  # else its first five minutes show no crash, with or without corrections
        assert agent.pages == 0
        assert agent.detector.baseline == pytest.approx(0.9, abs=0.02)
    assert agent.detector.baseline >= 0.88


@pytest.mark.slow
@pytest.mark.parametrize("wait_s", [330, HOUR_S, 20 * HOUR_S])
def test_a_steady_share_of_slow_runs_does_not_page_and_hides_no_collapse(wait_s):
    agent = Agent(gap_s=30).send(12000, crash=0.02, slow=0.15, wait_s=wait_s)
    assert agent.pages == 0
    assert agent.runs_until_page(crash=0.5, slow=0.15, wait_s=wait_s) < 100


@pytest.mark.slow
@pytest.mark.parametrize("slow", [0.6, 0.9])
@pytest.mark.parametrize(
    ("gap_s", "turns", "wait_s"), [(30, 0, HOUR_S), (30, 0, 5 * HOUR_S), (30, 3, 5 * HOUR_S)]
)
def test_an_agent_whose_runs_are_mostly_slow_does_not_page(slow, gap_s, turns, wait_s):
    assert Agent(gap_s, turns).send(1400, crash=0.02, slow=slow, wait_s=wait_s).pages == 0


@pytest.mark.parametrize("turns", [0, 3])
def test_slow_runs_that_are_corrected_out_of_order_do_not_page(turns):
    agent, waits = Agent(gap_s=10, turns=turns), random.Random(1)
    for _ in range(1400):
        agent.send(1, crash=0.02, slow=0.6, wait_s=330 + waits.expovariate(1 / 600))
    assert agent.pages == 0
    assert agent.runs_until_page(crash=0.6, slow=0.24) < 300


def test_real_crashes_that_are_fewer_than_the_slow_runs_page_once_they_stay_uncorrected():
    agent = Agent(gap_s=30).send(1000, crash=0.02, slow=0.3, wait_s=HOUR_S)
    assert agent.pages == 0
    assert agent.runs_until_page(crash=0.15, slow=0.2, wait_s=HOUR_S) < 600


def test_a_block_that_is_partly_corrected_is_no_healthier_stretch():
    agent = Agent(gap_s=30)
    agent.chance.seed(4)
    assert agent.send(2100, crash=0.02, slow=0.4, wait_s=5 * HOUR_S).pages == 0


@pytest.mark.parametrize(("crash", "slow_runs"), [(0, 2), (0.1, 3)])
def test_a_few_runs_that_were_corrected_hours_later_hide_no_outage(crash, slow_runs):
    agent = Agent(gap_s=10).send(1000, crash=crash).send(slow_runs, slow=1, wait_s=5 * HOUR_S)
    assert agent.send(1900, crash=crash).pages == 0
    assert agent.runs_until_page(crash=1) < 50


def test_crashes_do_not_make_live_conversations_look_like_a_replay():
    agent = Agent(gap_s=10, turns=3).send(900, crash=0.1, slow=0.2, wait_s=1500)
    assert agent.state.watch.streams[""].clock.lead_s < 15


def test_a_quiet_agents_conversations_wait_for_their_crashed_turns():
    agent = Agent(gap_s=40, turns=3).send(900, crash=0.3)
    assert not agent.state.watch.streams[""].left_out
    assert agent.detector.baseline == pytest.approx(0.7, abs=0.05)


def test_a_wave_of_crashes_in_long_conversations_pages_with_every_turn_counted():
    agent = Agent(gap_s=10, turns=10).send(1500, crash=0.1)
    assert agent.runs_until_page(crash=0.7) < 200
    assert not agent.state.watch.streams[""].left_out


def test_a_turn_that_was_never_counted_takes_no_real_crash_away():
    agent = Agent(gap_s=10).send(600, crash=0.1)
    stream = agent.state.watch.streams[""]
    stream.habit.single_turn, stream.habit.continuing.seen = True, 200
    for number in range(15):
        agent.turns, agent.numbers = 2, itertools.count(10_000 + 2 * number)
        agent.send(1).send(1, slow=1, wait_s=2 * HOUR_S)
        agent.gap_s, agent.turns, agent.numbers = 0.1, 0, itertools.count(20_000 + 10 * number)
    before = agent.wait(HOUR_S).detector.baseline
    assert stream.left_out
    assert agent.wait(2 * HOUR_S).detector.baseline == before


@pytest.mark.parametrize("tools", [None, []], ids=["score", "tool use"])
def test_a_conversation_is_not_corrected_for_a_turn_that_it_cannot_hold(tools):
    """On a shared store, a run that comes long after its turn is not counted."""
    state, now = restore(KEY, None), 19676.0 * DAY_S

    def turn(number, score, tools):
        at, verdicts = now + number, [FeedScore("completion", score, bool(score))]
        return FeedRun(str(number), *KEY, "s", at + 2, verdicts, at, at, conduct=Conduct(tools))

    straggler = turn(2, float(tools is not None), tools)
    for run in turn(1, 1.0, ["find"]), turn(3, 1.0, ["find"]), straggler:
        state.detect(run, Sensitivity(), is_in_turn=run is not straggler)
    state.detect(msgspec.structs.replace(straggler, is_retracted=True), Sensitivity())
    state.settle(now + 10)
    state.watch.tick(Sensitivity(), now + DAY_S)
    seen = state.watch.scorers["completion\n"].signal.detectors[0].since_change()
    assert (seen.runs, seen.run_total) == (2, 2)


def test_a_correction_leaves_no_tool_with_more_calls_than_its_conversation():
    conversation = OpenConversation.of_turn(0, measures := Conduct(["find", "book", "find"]).measures(), 0)
    another_turn = Conduct(["find"]).measures()
    assert not conversation.correct(another_turn, another_turn)
    assert conversation.correct(measures, another_turn)


def test_a_run_from_a_wrong_clock_makes_corrections_expected_only_for_days():
    agent = Agent(gap_s=10).send(1000)
    run = agent._close(FeedRun("from 1970", *KEY, None, agent.now, [], DAY_S, DAY_S), 0)
    agent._replace(run, 1, agent.now + 400, 3)
    assert agent.send(100).detector._hindsight.spell.ends_at < agent.now + 4 * DAY_S


def test_state_from_before_corrections_were_learned_opens_and_takes_them():
    saved = zlib.decompress((Path(__file__).parent / "state_with_retractions.zz").read_bytes())
    agent = Agent(gap_s=20).send(400, slow=0.3, wait_s=3600, tenants=["a", "b"])  # as it was recorded
    agent.state = msgspec.msgpack.decode(saved, type=AgentState)
    before = agent.detector.baseline
    assert agent.state.retracted
    assert agent.wait(3600).detector.baseline > before
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(agent.state), type=AgentState).retracted


def test_failures_of_an_incident_that_is_over_are_not_taken_from_the_baseline():
    agent = Agent(gap_s=10).send(500, crash=0.1).send(100, slow=1, wait_s=3 * HOUR_S).send(700, crash=0.1)
    assert (agent.pages, agent.state.watch.incidents) == (1, {})
    before = agent.detector.baseline
    assert agent.wait(3 * HOUR_S).detector.baseline == pytest.approx(before, abs=0.01)


def test_corrected_failures_are_no_evidence_for_a_later_alarm():
    agent = Agent(gap_s=10).send(1000).send(2, slow=1).wait(1000).send(1, crash=1).wait(400)
    assert agent.pages == 0
    assert agent.send(5, crash=1).wait(400).state.watch.incidents


def test_an_hour_that_was_learned_as_a_dip_is_unlearned():
    agent = Agent(gap_s=10)
    agent.send(6 * 360, slow=0.15, wait_s=20 * HOUR_S).send(12 * 360)
    night = agent.now - 15 * HOUR_S + DAY_S
    assert agent.detector.expected(night).level < 0.9
    agent.send(8 * 360 + 30)
    assert agent.detector.expected(night).level == pytest.approx(1, abs=0.005)
    assert agent.runs_until_page(crash=0.1) < 150


def test_behaviour_is_learned_from_the_corrected_runs():
    agent = Agent(gap_s=1).send(200, steps=(2, 3), wait_s=400).wait(400).send(600)
    assert agent.state.watch.drifts["steps"].detectors[0].baseline == pytest.approx(3)
    assert agent.pages == 0


def test_a_tenant_whose_runs_are_always_slow_does_not_page():
    assert Agent(gap_s=20).send(6000, slow=0.3, wait_s=HOUR_S, tenants=list("abc")).pages == 0


def test_a_tenant_whose_first_runs_were_corrected_pages_for_real_crashes():
    tenants = list("abcdefgh")
    agent = Agent(gap_s=20).send(600, slow=0.6, wait_s=400, tenants=tenants).send(800, tenants=tenants)
    agent.send(800, crash=0.5, tenants=tenants)
    assert ("tenant", "a") in [each.slice for each in agent.state.watch.incidents.values()]
