"""A full disk: senders are asked to retry, the service is not ready, and it recovers by itself."""

import itertools
import random
import resource
import shutil
import subprocess
from contextlib import closing, contextmanager, suppress

import grpc
import httpx
import pytest
import sqlalchemy as sa

from spangauge.ingest.inbox.base import InboxUnavailable
from spangauge.ingest.inbox.sqlite import SqliteInbox
from spangauge.store import open_database
from spangauge.store.cleanup import Deletion
from spangauge.store.cleanup.retention import Retention
from spangauge.store.runs import TextIndexer
from spangauge.store.runs.reader import RunFilter, RunReader
from spangauge.store.runs.writer import RunWriter
from tests.support.faults import CONFIG, assert_each_run_is_stored_once
from tests.support.planted import found_in
from tests.support.records import record
from tests.support.service import ServiceProcess, wait_until
from tests.support.traffic import RunStream, Sender


@pytest.fixture
def small_disk(tmp_path):
    """The data directory, on a file system of its own."""
    data_dir = tmp_path / "data"
    data_dir.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", data_dir], capture_output=True)
    if mount.returncode:
        pytest.skip("mounting a tmpfs needs root on Linux")
    yield data_dir
    subprocess.run(["umount", data_dir], check=True)


@contextmanager
def filled(service):
    filler = service.data_dir / "filler"
    with filler.open("wb", buffering=0) as file, suppress(OSError):
        for _ in range(10_000):
            file.write(bytes(4096))
    yield
    filler.unlink()


@contextmanager
def failing_writes(service):
    """As under a quota, the disk has room and still no write succeeds."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("prlimit needs Linux")
    limits = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    yield
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, limits)


def wait_for_readiness(service, status, *causes):
    def has_it():
        answer = service.get("/readyz")
        return answer.status_code == status and all(cause in answer.text for cause in causes)

    wait_until(has_it, f"/readyz to answer {status} {causes}")


def assert_retry_is_asked_for(sender, request):
    with pytest.raises(grpc.RpcError) as over_grpc:
        sender.send(request)
    assert over_grpc.value.code() == grpc.StatusCode.UNAVAILABLE
    with pytest.raises(httpx.HTTPStatusError) as over_http:
        sender.send(request, "http-protobuf")
    assert over_http.value.response.status_code == 503
    assert over_http.value.response.headers["retry-after"]


@pytest.mark.parametrize("fault", [failing_writes, pytest.param(filled, marks=pytest.mark.slow)])
def test_a_full_disk_refuses_for_a_while_and_loses_nothing(tmp_path, request, fault):
    if fault is filled:
        request.getfixturevalue("small_disk")
    stream = RunStream(random.Random(0))
    with (
        ServiceProcess(tmp_path, CONFIG | {"assembly": {"settle": "3s"}}) as service,
        Sender(service) as sender,
    ):
        sender.send(stream.take(100 * stream.spans_per_run + 3))  # these fall due while the disk is full
        wait_until(lambda: service.metric("spangauge_inbox_depth") == 0, "the worker to read them")
        refused = stream.take(100)
        with fault(service):
            assert_retry_is_asked_for(sender, refused)
            wait_for_readiness(service, 503, "inbox: ")
            wait_until(
                lambda: "worker: " in service.get("/readyz").text or len(service.runs()) == 100, "the worker"
            )
            assert service.get("/healthz").status_code == 200
            assert service.metric("spangauge_requests_refused_total", reason="disk_error") == 2
        wait_for_readiness(service, 200)  # with no request: a load balancer sends none until then
        sender.send(refused)
        sender.send(stream.take_rest_of_run())
        assert_each_run_is_stored_once(service, stream)
        assert service.metric("spangauge_runs_total") == len(stream.trace_ids)
        assert service.metric("spangauge_traces_ignored_total") == 0


@pytest.mark.slow
def test_a_stop_and_a_start_on_a_full_disk_lose_nothing(tmp_path, small_disk):
    stream = RunStream(random.Random(0))
    with ServiceProcess(tmp_path, CONFIG | {"assembly": {"settle": "5s"}}) as service:
        with Sender(service) as sender:
            sender.send(stream.take(100 * stream.spans_per_run))
        with filled(service):
            wait_for_readiness(service, 503, "inbox: ")
            service.stop()
            assert "Traceback" not in service.log.partition("Stopping")[2]
        with filled(service):  # stopping gave some space back
            refused = subprocess.run(service.process.args, capture_output=True, text=True, timeout=120)
        assert refused.returncode != 0
        assert "disk" in refused.stderr
        assert "Traceback" not in refused.stderr
        assert_each_run_is_stored_once(service.start(), stream)


@pytest.mark.slow
def test_a_backlog_leaves_the_store_room_to_take_it_in(tmp_path, small_disk):
    chance = random.Random(0)
    stream = RunStream(chance)
    with (
        ServiceProcess(tmp_path, CONFIG | {"assembly": {"settle": "5s"}}) as service,
        Sender(service) as sender,
    ):
        for sent in itertools.count():
            assert sent < 2000, "the disk never filled"
            request = stream.take(stream.spans_per_run)
            # The inbox keeps this attribute and the store does not.
            padding = request.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="padding")
            padding.value.bytes_value = chance.randbytes(300_000)
            try:
                sender.send(request)
            except grpc.RpcError:
                stream.trace_ids.pop()
                break
        assert_each_run_is_stored_once(service, stream)
        wait_for_readiness(service, 200)


def leave_free(disk, size):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - size))


def fill_with_requests(inbox):
    chance, payloads = random.Random(0), []
    with pytest.raises(InboxUnavailable, match="nearly full"):
        for _ in range(2000):
            inbox.append("traces", payload := chance.randbytes(300_000)).result()
            payloads.append(payload)
    return payloads


@pytest.mark.parametrize("kept", [0, 15])
def test_an_inbox_frees_a_backlog_that_is_larger_than_the_room_left(small_disk, kept):
    with closing(SqliteInbox(small_disk / "inbox.db", max_bytes=10**9)) as inbox:
        payloads = fill_with_requests(inbox)
        leave_free(small_disk, 2 * 2**20)
        released = len(payloads) - kept
        inbox.release(released + 1)
        for _ in range(20):
            inbox.check_disk()
        assert inbox.fault is None
        inbox.append("traces", b"next").result()
        assert [entry.payload for entry in inbox.read(0).entries] == [*payloads[released:], b"next"]


def copy_store(tmp_path, disk, records):
    with closing(open_database(tmp_path / "store.db")) as database:
        for at in range(0, len(records), 300):  # which leaves the index in several parts
            RunWriter(database).commit(records[at : at + 300])
            while TextIndexer(database).step():
                pass
    return shutil.copyfile(tmp_path / "store.db", disk / "store.db")


def runs_of_random_words(count):
    chance = random.Random(0)
    return [record(n, output=chance.randbytes(300).hex(" ", 4)) for n in range(1, count + 1)]


def runs_with_long_instructions(count):
    chance = random.Random(0)
    return [record(n, instructions=chance.randbytes(30_000).hex()) for n in range(1, count + 1)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "count"), [(runs_of_random_words, 3000), (runs_with_long_instructions, 240)]
)
def test_a_lower_size_limit_frees_more_of_the_store_than_the_room_left(tmp_path, small_disk, make, count):
    with closing(open_database(copy_store(tmp_path, small_disk, make(count)))) as database:
        leave_free(small_disk, 3 * 2**20)
        limit = database.used_bytes() // 2
        retention = Retention(database, max_age_s=1e9, max_bytes=limit)
        for _ in range(5):
            retention.sweep(now=1, replay_from=1)
        assert 0 < len(RunReader(database).find(RunFilter(), 10_000)) <= count / 2
        assert (small_disk / "store.db").stat().st_size < limit + 2**20


@pytest.mark.slow
def test_rewriting_the_text_index_waits_for_room(tmp_path, small_disk):
    count_parts = sa.text("SELECT count(DISTINCT segid) FROM text_search_idx")
    with closing(open_database(copy_store(tmp_path, small_disk, runs_of_random_words(3200)))) as database:
        leave_free(small_disk, 2**21)
        retention = Retention(database, max_age_s=1e9, max_bytes=2**40)
        retention.sweep(now=1, replay_from=1)
        assert database.rows(count_parts)[0][0] > 1
        subprocess.run(["mount", "-o", "remount,size=200m", small_disk], check=True)
        retention.sweep(now=2, replay_from=2)
        assert database.rows(count_parts)[0][0] == 1


def with_conversation(records, every):
    for each in records[::every]:
        each.run.session_id, each.run.input = "s1", "Where is my marmalade?"
    return records


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "count", "every"),
    [(runs_of_random_words, 3200, 20), (runs_with_long_instructions, 240, 2)],
    ids=["all over the text index", "larger than the room left"],
)
@pytest.mark.parametrize("free", [2**20, 3 * 2**20])
def test_a_deletion_takes_the_runs_at_once_and_overwrites_them_when_there_is_room(
    tmp_path, small_disk, make, count, every, free
):
    records = with_conversation(make(count), every)
    with closing(open_database(copy_store(tmp_path, small_disk, records))) as database:
        leave_free(small_disk, free)
        deleted = Deletion(database).delete([], ["s1"], 10)
        assert (deleted.runs, deleted.overwritten) == (count // every, False)
        assert RunReader(database).find(RunFilter(text="marmalade"), 9) == []
        assert shutil.disk_usage(small_disk).free > free / 3
        (small_disk / "filler").unlink()
        subprocess.run(["mount", "-o", "remount,size=200m", small_disk], check=True)
        assert Deletion(database).delete([], ["s1"], 20).overwritten
        assert found_in(small_disk, "marmalade") == []


def test_a_store_that_is_small_for_the_room_left_is_overwritten_at_once(tmp_path, small_disk):
    records = with_conversation(runs_of_random_words(10), 2)
    with closing(open_database(copy_store(tmp_path, small_disk, records))) as database:
        leave_free(small_disk, 3 * 2**20)
        assert Deletion(database).delete([], ["s1"], 10).overwritten
        assert found_in(small_disk, "marmalade") == []
