import itertools

import msgspec
import pytest

from spangauge.config.settings import MetricsSettings
from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.monitor import Monitor
from spangauge.store.db.schema import score_feed
from spangauge.store.incidents.feed import Feed, FeedRun, FeedScore, publish
from spangauge.store.incidents.incidents import IncidentStore


class Rig:
    def __init__(self, database):
        self.database, self.now, self.ids = database, 1.7e9, itertools.count()
        self.monitor = Monitor(database, 900, MetricsSettings().max_label_values, lambda: self.now)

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
