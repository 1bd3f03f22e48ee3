"""A crash is known five minutes after the healthy runs of its time, and is judged among those."""

import pytest

from spangauge.detection.watcher import Sensitivity
from tests.monitor.feeding import HOUR_S, TIMEOUT_S, Agent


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
