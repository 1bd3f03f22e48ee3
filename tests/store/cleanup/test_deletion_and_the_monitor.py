"""Nothing can correct a provisional run once it is deleted, so the monitor must not go on counting it."""

import msgspec
import pytest

from spangauge.monitor import Monitor
from spangauge.store.cleanup import Deletion
from spangauge.store.incidents.feed import Feed
from spangauge.store.runs import RunRecord
from spangauge.traces.assemble.shelf import KEPT_FOR_S
from tests.store.runs.test_open_traces import NOW, Reader, in_session
from tests.support.records import verdict
from tests.support.spans import whole_run

SESSION = "ada@example.org"


class Watched(Reader):
    """Fails each run that is incomplete, and shows the runs to a monitor."""

    def __init__(self, database):
        super().__init__(database)
        self.database, self.now = database, NOW
        self.monitor = Monitor(database, 900, 100, lambda: self.now)

    def record(self, each):
        return RunRecord(each.run, each.closing, each.closed_at, [verdict(each.run.complete)], each.replaces)

    def counted(self, time, spans=()):
        """The runs and passes in the gauges."""
        self.now = NOW + time + 6
        self.at(time, spans)
        self.monitor.step()
        with self.monitor.agents() as agents:
            buckets = [each for agent in agents for each in agent.windows["check"].buckets]
        return sum(each.runs for each in buckets), sum(each.passes for each in buckets)


@pytest.fixture
def watched(database):
    """One whole run and one provisional crash, both of the same conversation."""
    watched = Watched(database)
    watched.at(0, in_session([*whole_run(trace=2), *whole_run()[:2]], SESSION))
    assert watched.counted(310) == (2, 1)
    return watched


@pytest.mark.parametrize("named", [([f"{1:032x}"], []), ([], [SESSION])], ids=["trace", "conversation"])
def test_a_deleted_provisional_crash_leaves_the_gauges_once(watched, named):
    for _ in range(2):
        Deletion(watched.database).delete(*named, NOW + 320)
    assert watched.counted(330, in_session(whole_run()[2:], SESSION)) == (1, 1)
    assert watched.counted(700) == (1, 1)
    with watched.monitor.agents() as agents:
        assert SESSION.encode() not in msgspec.msgpack.encode([each.retracted for each in agents])


def test_a_crash_that_has_become_final_is_not_taken_back(watched):
    watched.monitor.save()
    Deletion(watched.database).delete([], [SESSION], NOW + 400 + KEPT_FOR_S)
    assert Feed(watched.database).read() == []


def test_an_incident_that_rests_on_deleted_provisional_crashes_resolves(database):
    watched = Watched(database)
    watched.counted(0, [each for trace in range(100, 400) for each in whole_run(trace=trace)])
    slow = range(1, 31)
    watched.at(100, [each for trace in slow for each in whole_run(trace=trace, at=190)[:2]])
    assert watched.counted(410) == (330, 300)
    with watched.monitor.agents() as agents:
        assert any(each.watch.incidents for each in agents)
    Deletion(database).delete([f"{trace:032x}" for trace in slow], [], NOW + 420)
    assert watched.counted(430) == (300, 300)
    with watched.monitor.agents() as agents:
        assert not any(each.watch.incidents for each in agents)
