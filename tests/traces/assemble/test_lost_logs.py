"""A run whose log records were lost does not say that its agent exports no content."""

import pytest
from msgspec.structs import replace

from tests.traces.assemble.bench import Bench
from tests.traces.dialects.recorded import telemetry


def send(bench, at, logs_after=None, **resource):
    spans, logs = telemetry("adk-logs-content/sequential")
    trace_id = (at + 1).to_bytes(16)
    spans = [replace(each, trace_id=trace_id, resource=each.resource | resource) for each in spans]
    bench.at(at, sorted(spans, key=lambda each: each.end_ns))
    if logs_after is not None:
        bench.at(at + logs_after, logs=[replace(each, trace_id=trace_id) for each in logs])
    bench.at(at + 50)
    return next(run for run in bench.runs if run.trace_id == trace_id.hex())


@pytest.fixture
def bench():
    bench = Bench()
    assert send(bench, 0, logs_after=1).output
    return bench


@pytest.mark.parametrize("at", [100, 86_400])
def test_lost_logs_give_no_hint(bench, at):
    assert [send(bench, at + 60 * minute).content_hint for minute in range(5)] == [None] * 5


@pytest.mark.parametrize("logs_after", [5, 40])
def test_the_next_run_still_gets_its_logs(bench, logs_after):
    send(bench, 100)
    assert send(bench, 200, logs_after).output


def test_content_that_stays_away_was_turned_off(bench):
    assert [bool(send(bench, at).content_hint) for at in (100, 600, 1100, 1200)] == [False, False, True, True]
    assert send(bench, 2000, logs_after=1).output
    assert not send(bench, 2100).content_hint


def test_content_in_one_environment_says_nothing_of_another(bench):
    assert send(bench, 100, **{"deployment.environment.name": "elsewhere"}).content_hint
