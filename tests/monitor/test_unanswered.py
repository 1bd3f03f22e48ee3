"""The share of unanswered runs is a share, however many turns a conversation has."""

import random

import pytest

from spangauge.detection.watch import Watch
from spangauge.detection.watcher import Sensitivity
from spangauge.monitor.agent import AgentState
from spangauge.store.incidents import FeedRun
from spangauge_scorers import Run

KEY = ("shop", "", "helper")


@pytest.mark.parametrize(
    ("before", "after", "signals"),
    [
        ((1, 0.2), (5, 0.2), []),
        ((5, 0.2), (1, 0.2), []),
        ((1, 0.0), (1, 0.2), ["unanswered"]),
        ((5, 0.0), (5, 0.2), ["unanswered"]),
        ((1, 0.6), (1, 0.8), ["unanswered"]),
    ],
)
def test_only_a_change_in_the_share_is_a_drift(before, after, signals):
    state, chance, count = AgentState(KEY, Watch(KEY)), random.Random(0), 0
    for session, (turns, share) in enumerate([before] * 800 + [after] * 700):
        for _ in range(turns):
            count += 1
            output = None if chance.random() < share else "Done."
            run = Run(id=str(count), session_id=str(session), output=output)
            state.detect(FeedRun.of(run, [], 1.7e9 + 20 * count, {}), Sensitivity())
    assert [each.scorer for each in state.watch.report()] == signals
