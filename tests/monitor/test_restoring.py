"""A saved baseline is kept, unless it is 0."""

import random

import msgspec
import pytest

from spangauge.detection.watcher import Sensitivity
from spangauge.monitor.agent import restore
from spangauge.store.incidents import FeedRun
from spangauge_scorers import Run
from tests.support.records import verdict

KEY = ("shop", "", "helper")


class Agent:
    def __init__(self):
        self.state, self.now, self.chance = restore(KEY, None), 1.7e9, random.Random(0)

    def send(self, count, pass_rate, gap_s=40):
        for _ in range(count):
            self.now += gap_s
            scores = [verdict(self.chance.random() < pass_rate)]
            self.state.detect(FeedRun.of(Run(id=str(self.now)), scores, self.now, {}), Sensitivity())

    def restart(self):
        self.state = restore(KEY, msgspec.msgpack.encode(self.state))


@pytest.mark.parametrize("failures", [30, 100, 2000])
def test_a_scorer_that_only_ever_failed_pages_soon_after_an_upgrade(failures):
    agent = Agent()
    agent.send(failures, 0, gap_s=2000)
    agent.restart()
    agent.send(100, 0.98)
    assert not agent.state.watch.incidents
    agent.send(30, 0.4)
    (incident,) = agent.state.watch.incidents.values()
    assert incident.baseline > 0.9


@pytest.mark.parametrize(("pass_rate", "then"), [(0.02, 0.02), (0.98, 0)])
def test_any_other_baseline_and_its_incident_are_kept(pass_rate, then):
    agent = Agent()
    agent.send(500, pass_rate)
    agent.send(500, then)
    before = agent.state.watch.baselines(), list(agent.state.watch.incidents)
    agent.restart()
    assert before[0] and (agent.state.watch.baselines(), list(agent.state.watch.incidents)) == before
