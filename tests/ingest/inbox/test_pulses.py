"""Workers tell an outage of the receivers from a lull, without a broker."""

import math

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

    def read(self, now, pulses=()):
        self.now = now
        for stamp in pulses:
            self.reader.add(self.end, stamp, "traces", b"")
            self.end += 1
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
    ],
    ids=["well", "refused briefly", "refused for long", "frozen"],
)
def test_a_receiver_tells_of_its_own_outage(refused_at, beats_at, outages):
    assert told(refused_at, beats_at) == outages


@pytest.mark.parametrize("header", [b"", b"\xff", b"[1]", b'["a", "b"]'])
def test_a_header_that_is_no_outage_is_passed_over(header):
    hearing = Hearing()
    hearing.tell(header)
    assert hearing.take_outages() == []
