"""A page of zeros, or a file that is cut short or gone."""

import random
import shutil
import sqlite3
from contextlib import closing

import httpx
import pytest

from spangauge.base.sqlite import sqlite_pages
from spangauge.base.sqlite.damage import count_kept
from spangauge.ingest.inbox.base import InboxUnavailable
from spangauge.ingest.inbox.sqlite import SqliteInbox
from spangauge.store.db.sqlite import damage_note
from spangauge.store.opening import salvage
from tests.support.faults import CONFIG, assert_each_run_is_stored_once
from tests.support.service import ServiceProcess, wait_until
from tests.support.traffic import RunStream, Sender
from tests.system.faults.test_refused_start import service_in

PAGE = 4096
PAYLOADS = [random.Random(number).randbytes(9000 if number % 5 == 0 else 1500) for number in range(20)]
RUNS = 30


def zero(path, number, size=PAGE):
    with path.open("r+b") as file:
        file.seek((number - 1) * size)
        file.write(bytes(size))


def query(path, statement):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchall()


def filled(path):
    inbox = SqliteInbox(path, max_bytes=10**9)
    for payload in PAYLOADS:
        inbox.append("traces", payload).result()
    return inbox


def read_all(inbox):
    found = []
    for _ in range(3):
        found += inbox.read(0).entries
        inbox.check_disk()
    return [entry.payload for entry in found]


@pytest.mark.slow
@pytest.mark.parametrize("size", [PAGE, 512], ids=["page", "sector"])
def test_any_block_of_the_inbox_costs_only_its_own_requests(tmp_path, size):
    filled(sound := tmp_path / "sound.db").close()
    for number in range(1, sound.stat().st_size // size + 1):
        (directory := tmp_path / str(number)).mkdir()
        zero(path := shutil.copyfile(sound, directory / "inbox.db"), number, size)
        with closing(SqliteInbox(path, max_bytes=10**9)) as inbox:
            saved = read_all(inbox)
            assert saved == [each for each in PAYLOADS if each in saved]
            assert len(saved) >= len(PAYLOADS) - 4, number
            assert len(saved) == len(PAYLOADS) or count_kept(directory) == 1
            inbox.append("traces", b"later").result()
            assert read_all(inbox) == [b"later"]
            inbox.release(10**6)
            inbox.check_disk()
            assert (inbox.fault, inbox.stats().size_bytes) == (None, 0)


def test_an_inbox_that_cannot_be_read_acknowledges_nothing(tmp_path):
    filled(path := tmp_path / "inbox.db").close()
    zero(path, path.read_bytes().index(PAYLOADS[0][5000:5020]) // PAGE + 1)
    with closing(SqliteInbox(path, max_bytes=10**9)) as inbox:
        assert inbox.read(0).entries == []
        with pytest.raises(InboxUnavailable):
            inbox.append("traces", b"later").result()
        assert read_all(inbox) == PAYLOADS[1:]
        assert not inbox.wait_until_gone([b"in no entry"], 0), "the kept file may hold it"
        next(tmp_path.glob("*.damaged-*")).unlink()
        assert inbox.wait_until_gone([b"in no entry"], 0)


@pytest.mark.parametrize("harm", ["deleted", "emptied"])
def test_an_inbox_that_goes_while_in_use_is_written_again(tmp_path, harm):
    with closing(filled(path := tmp_path / "inbox.db")) as inbox:
        path.unlink() if harm == "deleted" else path.write_bytes(b"")
        inbox.check_disk()
        inbox.append("traces", b"later").result()
    with closing(SqliteInbox(path, max_bytes=10**9)) as inbox:
        assert read_all(inbox) == [*PAYLOADS, b"later"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    stream = RunStream(random.Random(0))
    with ServiceProcess(tmp_path_factory.mktemp("sound"), CONFIG) as service, Sender(service) as sender:
        sender.send(stream.take(RUNS * stream.spans_per_run))
        service.wait_for_runs(RUNS)
        service.stop()
    return service.data_dir


@pytest.fixture
def store(tmp_path, sound):
    return shutil.copytree(sound, tmp_path / "data") / "store.db"


def test_pages_give_the_rows_that_sqlite_gives(store):
    with closing(sqlite3.connect(store)) as db, sqlite_pages.opened(store) as pages:
        db.row_factory = sqlite3.Row
        for (table,) in query(store, "SELECT name FROM sqlite_master WHERE type = 'table'"):
            rows, found = (
                [dict(row) for row in db.execute(f"SELECT * FROM {table}")],
                list(pages.rows(db, table)),
            )
            assert len(found) == len(rows)
            assert all(row in found for row in rows)


@pytest.mark.slow
def test_any_page_of_the_store_costs_only_its_own_rows(tmp_path, sound):
    counts = []
    for number in range(1, (sound / "store.db").stat().st_size // PAGE + 1):
        (directory := tmp_path / str(number)).mkdir()
        zero(path := shutil.copyfile(sound / "store.db", directory / "store.db"), number)
        before = path.read_bytes()
        damage_note(path).touch()
        salvage.mend_store(path, is_expected=True)
        assert [file.read_bytes() for file in directory.glob("*.damaged-*")] == [before]
        assert query(path, "PRAGMA integrity_check") == [("ok",)]
        assert query(path, "SELECT seq FROM runs ORDER BY 1") == query(path, "SELECT seq FROM run_entries")
        counts.append(len(query(path, "SELECT seq FROM runs")))
    assert counts[:2] == [RUNS, RUNS], "the header and the pointer map hold no run"
    assert sum(count < RUNS - 8 for count in counts) <= 2, "only a piece that every run shares costs more"


@pytest.mark.parametrize("harm", ["emptied", "deleted", "halved"])
def test_a_start_says_what_became_of_the_store(store, harm, caplog):
    content = store.read_bytes()
    store.unlink()
    if harm != "deleted":
        store.write_bytes(content[: len(content) // 2 if harm == "halved" else 0])
    with service_in(store.parent) as service:
        assert service.faults() == []
        assert service.registry.get_sample_value("spangauge_damaged_files") == 1
    assert "store.db was damaged" in caplog.text
    with service_in(store.parent):
        assert count_kept(store.parent) == 1


def test_a_missing_inbox_is_named(store, caplog):
    (store.parent / "inbox.db").unlink()
    with service_in(store.parent):
        assert "inbox.db is missing" in caplog.text


@pytest.mark.slow
def test_damage_found_while_running_refuses_spans_until_a_restart_stores_what_waited(tmp_path):
    stream = RunStream(random.Random(0))
    with ServiceProcess(tmp_path, CONFIG) as service:
        store = service.data_dir / "store.db"
        ((root,),) = query(store, "SELECT rootpage FROM sqlite_master WHERE name = 'runs_by_version'")
        query(store, "PRAGMA wal_checkpoint(TRUNCATE)")
        zero(store, root)
        with Sender(service) as sender:
            body = stream.take(stream.spans_per_run)
            sender.send(body)
        wait_until(lambda: "is damaged" in service.get("/readyz").text, "the damage to show", timeout=20)
        span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "startTimeUnixNano": "1", "endTimeUnixNano": "2"}
        request = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
        assert httpx.post(f"{service.http_url}/v1/traces", json=request, trust_env=False).status_code == 503
        service.stop()
        service.start()
        assert_each_run_is_stored_once(service, stream)
        assert service.metric("spangauge_damaged_files") == 1
