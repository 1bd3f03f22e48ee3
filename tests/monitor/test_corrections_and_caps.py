import itertools

import msgspec
import pytest

from spangauge.config.settings import MetricsSettings
from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.monitor import Monitor
from spangauge.monitor.gauges import MonitorGauges
from spangauge.store.db.schema import score_feed
from spangauge.store.incidents.feed import Feed, FeedRun, FeedScore, publish
from spangauge.store.incidents.incidents import IncidentStore


class Rig:
    def __init__(self, database, max_agents=None):
        self.database, self.now, self.ids = database, 1.7e9, itertools.count()
        self.max_agents = max_agents or MetricsSettings().max_label_values
        self.start()

    def start(self):
        self.monitor = Monitor(self.database, 900, self.max_agents, lambda: self.now)

    def run(self, passed, agent="helper", run_id=None):
        names = run_id or str(next(self.ids)), "shop", None, agent, None
        self.now += 0.01
        verdicts = [FeedScore("check", float(passed), passed)]
        return FeedRun(*names, self.now, verdicts, self.now - 1, self.now, conduct=Conduct())

    def give(self, runs):
        with self.database.writing() as connection:
            publish(connection, runs)
        self.monitor.step()
        self.monitor.save()
        return runs

    def replace(self, runs, passed):
        for old in runs:
            old.is_retracted = True
        self.give([each for old in runs for each in (old, self.run(passed, run_id=old.id))])

    def incidents(self):
        return [
            (each.incident.agent, each.incident.resolution) for each in IncidentStore(self.database).find()
        ]


@pytest.mark.parametrize(
    ("replaced", "passed", "ratio", "resolution"),
    [(30, True, 1, "corrected"), (30, False, 300 / 330, None), (10, True, 310 / 330, None)],
)
def test_gauges_and_incidents_follow_a_correction(database, replaced, passed, ratio, resolution):
    rig = Rig(database)
    rig.give([rig.run(True) for _ in range(300)])
    crashes = rig.give([rig.run(False) for _ in range(30)])
    assert rig.incidents() == [("helper", None)]
    rig.replace(crashes[:replaced], passed)
    assert rig.incidents() == [("helper", resolution)]
    with rig.monitor.agents() as (agent,):
        quality = agent.windows["check"].quality()
        assert (quality.samples, quality.pass_ratio) == (330, pytest.approx(ratio))
        assert [each.signal.observed for each in agent.watch.scorers.values()] == [330]
    rig.give([rig.run(False) for _ in range(30)])
    assert rig.incidents().count(("helper", None)) == 1


@pytest.mark.parametrize(("real", "resolution"), [(1, "corrected"), (4, None)])
def test_real_crashes_among_slow_runs_are_weighed_alone(database, real, resolution):
    rig = Rig(database)
    rig.give([rig.run(True) for _ in range(300)])
    rig.now += 100
    rig.replace(rig.give([rig.run(False) for _ in range(10)])[real:], True)
    [incident] = [each.incident for each in IncidentStore(database).find()]
    assert incident.resolution == resolution
    if not resolution:
        assert (incident.current, incident.worst) == pytest.approx((0.6, 0.6), abs=0.1)


@pytest.mark.parametrize("one_offs", [100, 2000])
def test_a_busy_agent_that_appears_after_one_off_names_is_watched(database, one_offs):
    rig = Rig(database)
    rig.give([rig.run(True, f"once-{number}") for number in range(one_offs)])
    for count, passed in [(1, True)] * 3 + [(300, True), (30, False)]:
        rig.give([rig.run(passed, "busy") for _ in range(count)])
    assert rig.incidents() == [("busy", None)]
    assert (rig.monitor.unwatched_runs > 0) == (one_offs > 1000)
    with rig.monitor.agents() as agents:
        assert len(agents) <= 1001


def test_the_feed_gives_each_run_its_verdicts_in_either_format(database):
    rig = Rig(database)
    runs = [rig.run(passed) for passed in (True, False, True)]
    with database.writing() as connection:
        publish(connection, runs)
        connection.execute(score_feed.insert().values(body=msgspec.msgpack.encode(runs)))
    read = Feed(database).read()
    assert read == runs * 2
    assert msgspec.msgpack.encode(read) == msgspec.msgpack.encode(runs * 2)  # as a waiting line saves them


def windows(rig):
    with rig.monitor.agents() as agents:
        found = {each.key.agent: each.windows["check"].quality() for each in agents if each.windows}
        return {agent: (each.samples, each.pass_ratio) for agent, each in found.items() if each}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_run_from_before_its_agent_had_a_place_is_taken_back_from_the_others(database, restarts):
    rig = Rig(database, max_agents=1)
    rig.give([rig.run(True, "first")])
    slow = rig.give([rig.run(False) for _ in range(2)])
    rig.give([rig.run(True) for _ in range(3)])
    assert windows(rig) == {"__other__": (2, 0), "helper": (3, 1)}
    if restarts:
        rig.start()
    rig.replace(slow, True)
    assert windows(rig) == {"helper": (5, 1)}
    with rig.monitor.agents() as agents:
        assert [e.signal.observed for agent in agents for e in agent.watch.scorers.values()] == [5]


def test_a_run_is_taken_back_from_an_agent_that_has_lost_its_place(database):
    rig = Rig(database, max_agents=1)
    watched = rig.give([rig.run(False)])
    rig.give([rig.run(True, "busy") for _ in range(10)])
    pooled = rig.give([rig.run(False)])
    rig.replace(watched, True)
    assert windows(rig) == {"busy": (10, 1), "__other__": (1, 0)}
    rig.give([rig.run(True) for _ in range(30)])
    rig.replace(pooled, True)
    assert windows(rig) == {"helper": (32, 1)}


@pytest.mark.parametrize(
    ("merged", "failed", "is_exported"), [(300, 0, False), (299, 0, True), (330, 30, True)]
)
def test_an_agent_whose_runs_were_all_merged_cannot_fall_silent(database, merged, failed, is_exported):
    """After an incident the gauge stays, or the rules would hold that incident's alert for hours."""
    rig = Rig(database)
    runs = rig.give([rig.run(True) for _ in range(300)]) + rig.give([rig.run(False) for _ in range(failed)])
    rig.give([msgspec.structs.replace(each, is_retracted=True) for each in runs[:merged]])
    rig.start()
    families = {each.name: each for each in MonitorGauges(rig.monitor).collect()}
    assert bool(families["spangauge_last_run_timestamp_seconds"].samples) == is_exported
