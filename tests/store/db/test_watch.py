import threading
from types import SimpleNamespace

from spangauge.base.process.loop import Loop
from spangauge.store import StoreWatch
from tests.support.service import wait_until


def test_a_frozen_store_is_named_without_a_traceback_until_it_answers(caplog):
    thawed = threading.Event()
    store = SimpleNamespace(name="postgresql://db/spangauge", rows=lambda query: thawed.wait(60))
    with Loop("store check", StoreWatch(store, patience_s=0.01).step, 0.01) as loop:
        assert "postgresql://db/spangauge has not answered" in wait_until(lambda: loop.fault)
        thawed.set()
        wait_until(lambda: loop.fault is None)
    assert "has not answered" in caplog.text
    assert "Traceback" not in caplog.text
