"""Which runs keep their jobs when the budget runs short."""

from collections import Counter

import pytest

from spangauge.store.conversations import Grouping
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


def test_a_scorer_s_own_sample_still_goes_by_the_trace(start):
    rig = start({"judge": (0.5,)}, budget={"calls_per_hour": 100_000})
    rig.commit([record(number, session_id=f"chat {number % 100}") for number in range(1, 501)])
    assert len(judged_by(rig, "session_id")) > 90


@pytest.mark.parametrize("batch", [10, 500])
def test_one_session_id_for_all_traffic_is_thinned_by_turns(start, batch):
    rig = start(budget={"calls_per_hour": 1000})
    for first in range(1, 501, batch):
        rig.commit([record(number, session_id="default") for number in range(first, first + batch)])
        Grouping(rig.database).catch_up(rig.now)
    [(stood_for,)] = rig.rows("SELECT sum(weight) FROM jobs")
    assert stood_for == pytest.approx(500, rel=0.25)
