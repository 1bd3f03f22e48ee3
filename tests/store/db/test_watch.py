import os
import signal
import socket
from contextlib import ExitStack, closing

import pytest

from spangauge.base.process.loop import Loop
from spangauge.store import StoreUnavailable, StoreWatch
from spangauge.store.db.postgres import PostgresDatabase
from tests.support.postgres import postgres_only
from tests.support.service import wait_until


@postgres_only
def test_a_frozen_session_is_named_without_a_traceback_until_it_answers(database, store_place, caplog):
    with closing(PostgresDatabase(store_place)) as own, ExitStack() as loops:
        with own.reading() as connection:
            pid = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar_one()
        os.kill(pid, signal.SIGSTOP)
        try:
            loop = loops.enter_context(Loop("store check", StoreWatch(own, patience_s=0.5).step, 0.01))
            assert f"{own.name} has not answered" in wait_until(lambda: loop.fault)
        finally:
            os.kill(pid, signal.SIGCONT)
        wait_until(lambda: loop.fault is None)
    assert "has not answered" in caplog.text
    assert "Traceback" not in caplog.text


def test_a_connection_that_fails_is_named_too():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        database = PostgresDatabase(f"postgresql://127.0.0.1:{deaf.getsockname()[1]}/spangauge")
        with closing(database), pytest.raises(StoreUnavailable, match="spangauge does not answer"):
            StoreWatch(database).step()
