"""Which runs keep their jobs when the budget runs short."""

from collections import Counter

import pytest

from spangauge.store.conversations import Grouping
from spangauge.worker.jobs.division import MOST_AGENTS, Division
from tests.support.records import record


def judged_by(rig, column):
    return Counter(
        dict(rig.rows(f"SELECT {column}, count(*) FROM jobs JOIN runs ON seq = run_seq GROUP BY 1"))
    )


def test_the_budget_keeps_or_drops_a_conversation_whole(start):
    rig = start(budget={"calls_per_hour": 6000})
    rig.commit([record(number, session_id=f"chat {number % 200}") for number in range(1, 1001)])
    turns = judged_by(rig, "session_id")
    assert set(turns.values()) == {5}
    assert len(turns) == pytest.approx(60, abs=15)


def test_a_long_conversation_is_kept_or_dropped_as_the_detector_counts_it(start):
    rig = start(budget={"calls_per_hour": 4000})
    for first in (1, 801):
        rig.commit([record(number, session_id=f"chat {number % 40}") for number in range(first, first + 800)])
        Grouping(rig.database).catch_up(rig.now)
    assert set(judged_by(rig, "session_id").values()) in ({20}, {20, 40})


def test_a_scorer_s_own_sample_still_goes_by_the_trace(start):
    rig = start({"judge": (0.5,)}, budget={"calls_per_hour": 100_000})
    rig.commit([record(number, session_id=f"chat {number % 100}") for number in range(1, 501)])
    assert len(judged_by(rig, "session_id")) > 90


@pytest.mark.parametrize("batch", [10, 500])
def test_one_session_id_for_all_traffic_is_thinned_by_turns(start, batch):
    rig = start(budget={"calls_per_hour": 2000})
    for first in range(1, 1501, batch):
        rig.commit([record(number, session_id="default") for number in range(first, first + batch)])
        Grouping(rig.database).catch_up(rig.now)
    [(stood_for,)] = rig.rows("SELECT sum(weight) FROM jobs")
    assert stood_for == pytest.approx(1500, rel=0.25)


def test_a_quiet_agent_is_judged_beside_a_busy_one(start):
    rig = start(budget={"calls_per_hour": 1000})
    rig.commit([record(number, agent="busy" if number % 100 else "quiet") for number in range(1, 1001)])
    jobs = judged_by(rig, "agent")
    assert (jobs["quiet"], jobs["busy"]) == (10, pytest.approx(40, abs=12))
    weights = dict(rig.rows("SELECT agent, avg(weight) FROM jobs JOIN runs ON seq = run_seq GROUP BY 1"))
    assert weights == pytest.approx({"quiet": 1, "busy": 990 / 40})


@pytest.mark.parametrize("overall", [0, 0.01, 0.3, 0.99])
@pytest.mark.parametrize("runs", [[500, 500], [5000, 50, 1], [5000, *[20] * 100], [5000, *[1] * 3000]])
def test_dividing_the_budget_spends_the_same_and_takes_no_more_than_half_from_anyone(runs, overall):
    division = Division()
    wanted = {agent: 3 * count for agent, count in enumerate(runs)}
    division.note(wanted, 0, 180)
    shares = division.shares(wanted, overall)
    assert sum(shares[agent] * count for agent, count in enumerate(runs)) == pytest.approx(
        overall * sum(runs)
    )
    assert all(overall / 2 <= share <= 1 for share in shares.values())


def test_agents_that_each_come_once_keep_the_overall_share():
    division = Division()
    for second in range(0, 2000, 10):
        division.note({second: 1}, second, 180)
    assert division.shares({second: 1}, 0.1) == {second: pytest.approx(0.1)}


def test_a_flood_of_agent_names_is_not_remembered():
    division = Division()
    division.note(dict.fromkeys(range(5 * MOST_AGENTS), 1), 0, 180)
    assert len(division._agents) == MOST_AGENTS + 1


def test_an_agent_whose_judge_takes_only_failures_has_no_demand():
    division, wanted = Division(), {"busy": 100, "quiet": 1, "failures only": 0}
    division.note(wanted, 0, 180)
    assert division.shares(wanted, 0.1) == pytest.approx({"busy": 0.091, "quiet": 1, "failures only": 0.1})
