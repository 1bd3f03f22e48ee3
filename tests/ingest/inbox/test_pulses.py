"""Workers tell an outage of the receivers from a lull, without a broker."""

import math
from itertools import pairwise

import pytest

from spangauge.ingest.inbox.kafka.partition import PartitionReader
from spangauge.ingest.inbox.kafka.pulses import OUTAGE_HEADER, Hearing, OwnOutages
from spangauge.ingest.inbox.kafka.watermarks import Watermark


class Partition:
    """As a worker finds it at first, with nothing left to read."""

    def __init__(self):
        self.now, self.end, self.hearing = 0.0, 100, Hearing()
        self.reader = PartitionReader(
            lambda: Watermark(self.now, self.end), lambda offset: None, lambda: self.now, self.hearing
        )
        self.reader.reach(self.end)

    def add(self, stamp, payload, now):
        self.now = now
        self.reader.add(self.end, stamp, "traces", payload)
        self.end += 1

    def read(self, now, stamps=(), payload=b""):
        self.now = now
        for stamp in stamps:
            self.add(stamp, payload, now)
        return self.reader.read(0).clock, self.hearing.take_outages()


def test_a_lull_in_which_receivers_beat_is_no_outage():
    partition = Partition()
    for now in range(1000, 2000, 2):
        assert partition.read(now + 1, [now]) == (now + 1, [])
    assert partition.read(2002.5, [2002]) == (2002.5, [])  # one pulse was lost


def test_an_outage_grows_until_a_message_comes():
    partition = Partition()
    partition.read(1000, [1000])
    assert partition.read(1004) == (1004, [])
    assert partition.read(1006) == (1006, [(1000, 1006)])
    assert partition.read(1600) == (1600, [(1000, 1600)])
    assert partition.read(1603, [1601, 1603]) == (1603, [(1000, 1601)])
    assert partition.read(1605, [1605]) == (1605, [])


def test_a_backlog_shows_the_outages_that_live_traffic_would_have():
    pulses = [*range(1000, 1100, 2), *range(1400, 1500, 2), *range(1510, 1600, 2)]
    assert Partition().read(1600, pulses) == (1600, [(1098, 1400), (1498, 1510)])


def test_the_lulls_in_a_backlog_of_the_first_release_are_no_outages_but_the_upgrade_is():
    partition = Partition()
    assert partition.read(1600, range(1000, 1500, 20), b"spans") == (1600, [])
    partition = Partition()
    for stamp in range(1000, 1500, 20):
        partition.add(stamp, b"spans", now=1600)
    assert partition.read(1600, [1598, 1600]) == (1600, [(1480, 1598)])


@pytest.mark.parametrize("skew_s", [-30, -8, 0, 8, 30])
def test_a_worker_that_stalls_sees_no_outage_whatever_its_clock_says(skew_s):
    partition, beats, outages = Partition(), range(1000, 1200, 2), []
    reads = [*range(1000, 1100), *range(1107, 1200)]
    for last, now in pairwise(reads):
        clock, found = partition.read(now + skew_s, [at for at in beats if last < at <= now])
        outages += found
    assert (clock >= 1198 + skew_s, outages) == (True, [])
    assert partition.read(1210 + skew_s)[1]


def test_no_timer_runs_for_a_new_owner_until_it_knows_whether_receivers_listen():
    in_a_lull, in_an_outage = Partition(), Partition()
    for partition in (in_a_lull, in_an_outage):
        assert partition.read(1000) == partition.read(1001) == (-math.inf, [])
    assert in_a_lull.read(1002, [1002]) == (1002, [])
    assert in_an_outage.read(1005) == (1005, [(1000, 1005)])


def told(refused_at, beats_at):
    now, hearing = [1000.0], Hearing()
    own = OwnOutages(lambda: now[0])
    for now[0] in sorted({*refused_at, *beats_at}):
        if now[0] in refused_at:
            own.note_refusal()
        header = own.header()
    if header:  # the pulses before the last were lost
        hearing.tell(header[OUTAGE_HEADER])
    return hearing.take_outages()


@pytest.mark.parametrize(
    ("refused_at", "beats_at", "outages"),
    [
        ([], range(1000, 1100, 2), []),
        ([1010, 1011], range(1000, 1100, 2), []),
        (range(1010, 1031), range(1000, 1100, 2), [(1010, 1030)]),
        ([], [1000, 1002, 1040, 1042], [(1002, 1040)]),
        (range(1010, 1400, 40), range(1000, 1400, 2), []),
        ([1001, 1003, 1005, 1007], [1060], [(1001, 1007), (1007, 1060)]),
    ],
    ids=["well", "refused briefly", "refused for long", "frozen", "refused now and then", "both"],
)
def test_a_receiver_tells_of_its_own_outage(refused_at, beats_at, outages):
    assert told(refused_at, beats_at) == outages


@pytest.mark.parametrize("header", [b"", b"\xff", b"[1]", b'["a", "b"]'])
def test_a_header_that_is_no_outage_is_passed_over(header):
    hearing = Hearing()
    hearing.tell(header)
    assert hearing.take_outages() == []
