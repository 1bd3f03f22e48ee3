import random
import resource
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from spangauge.base.errors import UserError
from spangauge.ingest.inbox import fresh
from spangauge.ingest.inbox.base import InboxUnavailable
from spangauge.ingest.inbox.entry_file import EntryFile
from spangauge.ingest.inbox.sqlite import DELIVERY_BYTES, SqliteInbox

MEGABYTE = random.Random(0).randbytes(2**20)


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def opened(tmp_path, clock):
    return lambda max_bytes=10**9: closing(
        SqliteInbox(tmp_path / "inbox.db", max_bytes=max_bytes, clock=clock)
    )


def put(inbox, *payloads):
    for payload in payloads:
        inbox.append("traces", payload).result()


@contextmanager
def full_disk():
    """The kernel refuses this process any write past the start of a file."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_restart_reads_again_what_was_not_released(opened):
    with opened() as inbox:
        put(inbox, b"a", b"b", b"c")
        assert inbox.stats()[2:] == (3, 1000.0)
        first = inbox.read(0).entries
        inbox.release(first[1].position)
        stats = inbox.stats()
        assert (stats.entries, stats.unread_entries, stats.oldest_unread_at) == (2, 0, None)
    with opened() as inbox:
        assert inbox.read(0).entries == first[1:]
        assert inbox.stats() == stats


def test_positions_and_time_never_fall_across_a_restart(opened, clock):
    with opened() as inbox:
        put(inbox, b"a")
        (before,) = inbox.read(0).entries
        inbox.release(before.position + 1)
    clock.now -= 500
    with opened() as inbox:
        put(inbox, b"b")
        (after,) = inbox.read(0).entries
    assert after.position > before.position
    assert after.received_at >= before.received_at


def test_time_goes_on_after_the_wall_clock_steps_back(opened, clock):
    with opened() as inbox:
        clock.now -= 100
        assert inbox.read(0).clock == 1000
        clock.now += 10
        assert inbox.read(0).clock == 1010
        assert inbox.lead_s() == 100


def test_the_clock_waits_for_a_commit_that_later_requests_then_share(opened, clock, monkeypatch):
    started, proceed, batches, add = threading.Event(), threading.Event(), [], EntryFile.add

    def slow_add(file, rows):
        started.set()
        proceed.wait(10)
        batches.append(len(rows))
        add(file, rows)

    monkeypatch.setattr(EntryFile, "add", slow_add)
    with opened() as inbox:
        first = inbox.append("traces", b"a")
        started.wait(10)
        clock.now += 5
        later = [inbox.append("traces", b"b") for _ in range(5)]
        assert inbox.read(0) == ([], 1000)
        assert not first.done()
        proceed.set()
        later[-1].result()
        assert [entry.received_at for entry in inbox.read(0).entries] == [1000] + [1005] * 5
    assert batches == [1, 5]


def test_the_clock_does_not_pass_a_backlog(opened, clock):
    with opened() as inbox:
        for _ in range(3):
            put(inbox, bytes(DELIVERY_BYTES // 2))
            clock.now += 1
        assert [(len(each.entries), each.clock) for each in (inbox.read(0), inbox.read(0))] == [
            (2, 1002),
            (1, 1003),
        ]


def test_a_blocked_read_wakes_for_an_entry_or_the_close(opened):
    with ThreadPoolExecutor(1) as pool, opened() as inbox:
        reading = pool.submit(inbox.read, 100)
        put(inbox, b"a")
        assert len(reading.result(10).entries) == 1
        reading = pool.submit(inbox.read, 100)
        inbox.close()
        assert reading.result(10).entries == []


def test_a_full_inbox_refuses_until_released(opened):
    with opened(max_bytes=1000) as inbox:
        put(inbox, MEGABYTE)
        with pytest.raises(InboxUnavailable, match="full"):
            put(inbox, b"b")
        inbox.release(inbox.read(0).entries[0].position + 1)
        put(inbox, b"b")


def test_released_space_goes_back_to_the_disk(opened, tmp_path):
    with opened() as inbox:
        put(inbox, *[MEGABYTE] * 20)
        inbox.release(100)
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 6 * 2**20


def test_a_busy_inbox_gives_back_space_and_empties_its_log_every_ten_seconds(opened, clock, tmp_path):
    with opened() as inbox:
        put(inbox, b"first", b"Imelda", *[MEGABYTE] * 20, b"late", b"kept")
        inbox.release(2)
        inbox.release(23)
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) > 20 * 2**20
        clock.now += 11
        inbox.release(24)
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 6 * 2**20
        assert not any(b"Imelda" in file.read_bytes() for file in tmp_path.iterdir())
        assert [entry.payload for entry in inbox.read(0).entries] == [b"kept"]


def test_a_full_disk_is_retryable_and_passes(opened):
    with opened() as inbox:
        put(inbox, b"released", b"kept")
        with full_disk():
            error = inbox.append("traces", MEGABYTE).exception()
            inbox.release(2)
        assert error.reason == "disk_error"
        put(inbox, b"later")
        inbox.check_disk()
        assert [entry.payload for entry in inbox.read(0).entries] == [b"kept", b"later"]
        stats = inbox.stats()
    with opened() as inbox:
        assert inbox.stats()[:2] == stats[:2]


def test_a_file_in_use_or_from_a_later_release_is_refused(opened, tmp_path):
    opened().thing.close()
    with opened(), pytest.raises(UserError, match="in use"):
        opened()
    with closing(sqlite3.connect(tmp_path / "inbox.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="format 99"):
        opened()


def test_requests_come_back_the_same_from_memory_and_from_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(fresh, "MOST_BYTES", 3 * 2**20)
    sent, read = [MEGABYTE[number:] for number in range(12)], []
    with closing(SqliteInbox(tmp_path / "inbox.db", max_bytes=2**30)) as inbox:
        for some in (sent[:5], sent[5:6], sent[6:]):
            for payload in some:
                inbox.append("traces", payload).result()
            read += inbox.read(0).entries
        while entries := inbox.read(0).entries:
            read += entries
        assert [each.payload for each in read] == sent
        assert 3 < sum(each.payload is payload for each, payload in zip(read, sent, strict=True)) < 12
        assert not any(inbox._fresh.get(each.position) for each in read)


def test_a_downtime_and_a_standstill_are_outages(opened, clock):
    with opened() as inbox:
        put(inbox, b"one")
        assert inbox.take_outages() == []
    clock.now = 1200.0
    with opened() as inbox:
        assert inbox.take_outages() == [(1000, 1200)]
        for clock.now in (1208.0, 1216.0, 1600.0):
            inbox.check_disk()
        assert inbox.take_outages() == [(1216, 1600)]


@pytest.mark.parametrize(
    ("seconds", "outages"),
    [
        ([1, 100, 105, 112, 140], [(1100, 1140)]),
        ([100, 101, 102, 103, 104, 105], [(1100, 1105)]),
        ([100, 102, 104, 106, 108], [(1100, 1108)]),
        ([100, 115], []),
        ([100] * 50 + [101] * 20, []),
    ],
    ids=["a Collector backs off", "an SDK's tries run out", "an SDK's time runs out", "two", "a moment"],
)
def test_refusals_are_an_outage_if_a_sender_may_have_given_up(opened, clock, seconds, outages):
    with opened(max_bytes=1) as inbox:
        put(inbox, b"one")
        for second in range(200):
            clock.now = 1000.0 + second
            inbox.check_disk()
            for _ in range(seconds.count(second)):
                inbox.note_refusal()
        assert inbox.take_outages() == outages


@pytest.mark.parametrize(("pause_s", "outages"), [(2, [(1002, 1020)]), (40, [])])
def test_between_accepted_requests_only_quick_refusals_are_an_outage(opened, clock, pause_s, outages):
    with opened() as inbox:
        for second in range(1, 10 * pause_s + 1):
            clock.now = 1000.0 + second
            inbox.note_refusal() if second % pause_s == 0 else put(inbox, b"one")
        assert inbox.take_outages() == outages


def test_a_refused_request_does_not_come_back_from_memory_at_its_position(opened):
    with opened() as inbox:
        with full_disk(), pytest.raises(InboxUnavailable):
            put(inbox, MEGABYTE)
        put(inbox, b"next")
        assert [(each.position, each.payload) for each in inbox.read(0).entries] == [(1, b"next")]


def downtime_after_a_kill(tmp_path, clock):
    """Starts, 3 s later, from the files as they are."""
    (copy := tmp_path / f"killed at {clock.now}").mkdir()
    for file in tmp_path.glob("inbox.db*"):
        shutil.copy(file, copy)
    with closing(SqliteInbox(copy / "inbox.db", max_bytes=1, clock=lambda: clock.now + 3)) as inbox:
        ((began_at, ended_at),) = inbox.take_outages()
    return ended_at - began_at


def idle(inbox, clock, seconds):
    for _ in range(seconds):
        clock.now += 1
        inbox.check_disk()


def test_a_kill_adds_little_to_the_downtime_of_a_quiet_service(opened, clock, tmp_path):
    with opened() as inbox:
        put(inbox, b"one")
        inbox.release(2)
        idle(inbox, clock, 201)
        assert downtime_after_a_kill(tmp_path, clock) <= 5


def test_the_disk_rests_an_hour_after_the_last_request(opened, clock, tmp_path):
    with opened() as inbox:
        put(inbox, b"one")
        idle(inbox, clock, 4000)
        assert downtime_after_a_kill(tmp_path, clock) == pytest.approx(403, abs=2)
        put(inbox, b"two")
        idle(inbox, clock, 100)
        assert downtime_after_a_kill(tmp_path, clock) <= 5


def test_refusals_before_a_kill_are_part_of_its_outage(opened, clock, tmp_path):
    with opened(max_bytes=1) as inbox:
        put(inbox, b"one")
        for _ in range(10):
            inbox.note_refusal()
            idle(inbox, clock, 10)
        assert downtime_after_a_kill(tmp_path, clock) == 103
