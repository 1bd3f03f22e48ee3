"""With `store_content: false`, a provisional run's words stay in memory, so that its correction is scored."""

import pytest

from spangauge.traces.assemble import runs_in, withheld
from spangauge.traces.assemble.shelf import KEPT_FOR_S
from tests.support.spans import tool_loop
from tests.traces.assemble.bench import Bench
from tests.traces.assemble.test_logs_apart import at_once, logged_run, slow_orders, stored
from tests.traces.assemble.test_retried_batches import failures


def spans():
    return tool_loop([{"owner": "Imelda"}])


@pytest.fixture
def bench():
    bench = Bench(only=())
    bench.at(0, spans()[:-1])
    assert failures(bench.at(900)) == {"completion": 1}
    assert b"Imelda" not in bench.on_disk()
    return bench


def corrected(bench, at=1000):
    bench.at(at, spans()[-1:])
    [run] = bench.at(at + 100)
    assert not (bench.parts or bench.assembler.open_bytes)
    return run


def test_a_late_root_gives_the_run_as_at_once(bench):
    assert [corrected(bench)] == runs_in(spans())


@pytest.mark.parametrize("order", ["logs first", "after a crash", "after the root", "one by one"])
def test_so_do_late_spans_whose_content_is_in_logs(order):
    bench, (own, logs) = Bench(only=()), logged_run()
    for number, sent in enumerate(slow_orders(own, logs)[order]):
        bench.at(1000 * number, *sent)
        for wait in 20, 900:
            bench.at(1000 * number + wait)
            assert b"Check" not in bench.on_disk() and b"It works" not in bench.on_disk()
    assert stored(bench) == at_once(own, logs)


def test_after_a_restart_the_scorers_skip(bench):
    assert corrected(bench.restarted(950)).limit


def test_the_words_go_when_they_take_most_of_the_memory(bench):
    assert bench.assembler.open_bytes
    bench.take(bench.assembler.park(0.1))
    assert not bench.assembler.open_bytes
    assert corrected(bench).limit


def test_they_are_bounded(monkeypatch):
    monkeypatch.setattr(withheld, "MOST_BYTES", 100)
    bench = Bench(only=())
    bench.at(0, spans()[:-1])
    bench.at(900)
    assert not bench.assembler.open_bytes


def test_they_go_after_a_day(bench):
    bench.at(1000 + KEPT_FOR_S)
    assert not bench.assembler.open_bytes


def test_what_was_deleted_from_the_store_does_not_come_back(bench):
    bench.parts.clear()
    bench.at(1000, spans()[-1:])
    bench.at(9999)
    assert [run.complete for run in bench.runs] == [False]
