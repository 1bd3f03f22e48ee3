"""A crash is known five minutes after the healthy runs of its time, and is judged among those."""

import msgspec
import pytest

from spangauge.detection.series.detector import Detector
from spangauge.detection.watcher import Sensitivity
from spangauge.monitor.agent import restore
from tests.monitor.feeding import HOUR_S, KEY, TIMEOUT_S, Agent


def run_batches(agent, count, size, crash):
    for _ in range(count):
        agent.send(size, crash=crash).wait(HOUR_S).state.watch.tick(Sensitivity(), agent.now)
    return agent


@pytest.mark.parametrize(
    ("gap_s", "size", "crash", "turns"),
    [(1, 500, 0.02, 0), (1, 200, 0.2, 0), (0.1, 1500, 0.03, 0), (10, 60, 0.1, 0), (1, 500, 0.05, 3)],
)
def test_a_batch_job_with_a_steady_share_of_crashes_learns_it_and_never_pages(gap_s, size, crash, turns):
    agent = run_batches(Agent(gap_s, turns), 4, size, crash)
    assert agent.pages == 0
    assert agent.detector.baseline == pytest.approx(1 - crash, abs=crash / 2)


def test_a_batch_with_more_crashes_pages_with_its_true_level_although_it_is_over():
    agent = run_batches(Agent(), 4, 240, crash=0.02).send(240, crash=0.3)
    while not agent.pages:
        assert agent.due
        agent.wait(1)
    (incident,) = agent.state.watch.incidents.values()
    assert incident.baseline == pytest.approx(0.98, abs=0.01)
    assert 0.4 < incident.current < 0.85


def test_a_new_agent_that_learns_its_baseline_before_its_first_crash_is_known_does_not_page():
    agent = Agent(gap_s=0.5).send(3000, crash=0.1)
    assert agent.pages == 0
    assert agent.detector.baseline == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("gap_s", "crash"), [(1, 1), (1, 0.3), (0.2, 0.2)])
def test_an_outage_pages_within_a_minute_of_its_first_timeout(gap_s, crash):
    agent = Agent(gap_s).send(3000, crash=0.01)
    assert agent.pages == 0
    assert TIMEOUT_S <= gap_s * agent.runs_until_page(crash=crash) <= TIMEOUT_S + 60


def test_crashes_page_beside_a_steady_share_of_slow_runs():
    slow = {"slow": 0.15, "wait_s": 900}
    agent = Agent().send(3000, **slow)
    assert agent.pages == 0
    assert TIMEOUT_S <= agent.runs_until_page(crash=0.3, **slow) <= 2 * TIMEOUT_S


def test_crashes_with_a_date_long_before_all_other_runs_still_page():
    agent = Agent().send(600).wait(10)
    agent.now, true_now = agent.now - HOUR_S, agent.now
    for _, _, (run,) in agent.send(30, crash=1).due:
        run.closed_at = true_now + TIMEOUT_S
    assert agent.wait(2 * HOUR_S).pages == 1


def test_crashes_that_begin_while_an_agent_is_young_are_not_learned_as_usual():
    for seed in range(6):
        agent = Agent()
        agent.chance.seed(seed)
        assert agent.send(200).runs_until_page(crash=0.1) <= 3 * TIMEOUT_S


def test_a_batch_job_that_stays_bad_has_an_open_incident_after_each_batch():
    for seed in range(4):
        agent = run_batches(Agent(), 12, 60, crash=0)
        agent.chance.seed(seed)
        for _ in range(8):
            assert run_batches(agent, 1, 60, crash=0.3).state.watch.incidents


@pytest.mark.parametrize("size", [100, 500])
def test_a_batch_job_recovers_for_good_at_its_usual_share_of_crashes(size):
    agent = run_batches(run_batches(Agent(), 6, size, crash=0.1), 1, size, crash=0.6)
    assert agent.pages == 1
    assert not run_batches(agent, 6, size, crash=0.1).state.watch.incidents
    assert agent.pages == 1


def test_an_accepted_share_of_crashes_does_not_page_again_and_a_higher_one_does():
    agent = Agent(gap_s=0.5).send(1500).send(2400, crash=0.3)
    (incident,) = agent.state.watch.incidents
    agent.state.watch.accept(incident, agent.now)
    assert agent.send(2400, crash=0.3).pages == 1
    assert agent.runs_until_page(crash=0.6) / 2 <= TIMEOUT_S + 90


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_job_that_is_accepted_between_batches_learns_its_level_and_is_still_watched(seed):
    agent = Agent()
    agent.chance.seed(seed)
    run_batches(run_batches(agent, 7, 500, crash=0.02), 1, 500, crash=0.3)
    agent.state.watch.accept(*agent.state.watch.incidents, agent.now)
    assert run_batches(agent, 3, 500, crash=0.3).pages == 1
    assert agent.detector.baseline == pytest.approx(0.7, abs=0.04)
    assert run_batches(agent, 1, 500, crash=0.6).pages == 2


def test_an_upgrade_does_not_double_a_steady_share_of_crashes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("spangauge.monitor.agent.is_late_crash", lambda run: False)
        agent = Agent(gap_s=0.5).send(2400, crash=0.3)
        agent.state.watch.accept(*agent.state.watch.incidents, agent.now)
        agent.send(2400, crash=0.3)
    saved = msgspec.msgpack.decode(msgspec.msgpack.encode(agent.state))
    del saved["places_crashes"]
    agent.state = restore(KEY, msgspec.msgpack.encode(saved))
    assert agent.send(2400, crash=0.3).pages == 1


def test_a_crash_from_the_time_of_an_ended_episode_needs_no_other_runs():
    detector = Detector()
    for at, score in enumerate([1.0] * 60 + [0.0] * 30):
        detector.observe(score, at)
    detector.dismiss()
    detector._trail.learned = b""  # as when a rhythm is first found
    assert not detector.observe_late(0.0, 80, 1, 0.0)


def test_a_restart_leaves_out_no_crashes():
    agent = Agent().send(1000).send(20, crash=1).send(10).wait(5)
    agent.state = restore(KEY, msgspec.msgpack.encode(agent.state))
    assert agent.send(600).pages == 1
