"""Counters add what a run has beyond the provisional runs that it replaces."""

import pytest
from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from spangauge.store.runs import OpenTraces, RunWriter
from spangauge.worker.counters import RunCounters
from spangauge.worker.health import AssemblyMetrics
from spangauge.worker.outbox import Outbox
from spangauge_scorers import Feedback, ToolCall, Usage
from tests.store.runs.test_replacing import form
from tests.support.records import verdict
from tests.worker.test_counters import series

LOOK, PAY = ToolCall(name="look", failed=False), ToolCall(name="pay", failed=True)


def counted(database, *records):
    counters = RunCounters(10)
    outbox = Outbox(RunWriter(database), OpenTraces(database), counters, AssemblyMetrics(CollectorRegistry()))
    for each in records:
        outbox.store([each])
    return lambda name, *labels: {
        k: v for k, v in series(counters, f"spangauge_{name}", *labels).items() if v
    }


def test_what_follows_a_slow_step_is_counted(database):
    scores = verdict(True, "polite"), Feedback(name="leak", reason="incomplete")
    old = form(0, *scores, complete=False, tool_calls=[LOOK], cost_by_model={"m": 1.0})
    whole = {"tool_calls": [LOOK, PAY], "cost_by_model": {"m": 3.0}, "duration_s": 400.0}
    new = form(1, verdict(True, "polite"), verdict(False, "leak"), replaces=[old], **whole)
    found = counted(database, old, new)
    assert found("runs_total", "status") == {("incomplete",): 1}
    assert found("cost_usd_total") == {(): 3}
    assert found("run_duration_seconds_sum") == {(): 400}
    assert found("tool_calls_total", "tool", "status") == {("look", "ok"): 1, ("pay", "error"): 1}
    assert found("scores_total", "scorer", "outcome") == dict.fromkeys(
        [("polite", "pass"), ("leak", "skipped"), ("leak", "fail")], 1
    )


def test_a_run_counts_once_for_each_model_that_has_no_price(database):
    old = form(0, complete=False, usage_by_model={"early": Usage(9, 1)})
    new = form(1, replaces=[old], usage_by_model={"early": Usage(9, 1), "late": Usage(9, 1)})
    assert counted(database, old, new)("runs_unpriced_total", "model") == {("early",): 1, ("late",): 1}


def test_an_inner_agent_that_is_merged_costs_once(database):
    inner = form(0, root=2, tool_calls=[LOOK], cost_by_model={"m": 1.0})
    inner = inner._replace(run=replace(inner.run, agent="inner"))
    found = counted(database, inner, form(1, replaces=[inner], tool_calls=[LOOK], cost_by_model={"m": 3.0}))
    assert sum(found("cost_usd_total", "agent").values()) == pytest.approx(3)
    assert found("tool_calls_total", "agent", "status") == {("inner", "ok"): 1}
    assert found("runs_total", "agent", "status") == {("inner", "ok"): 1, ("helper", "ok"): 1}


@pytest.mark.parametrize("more", [0, 1])
def test_a_call_whose_late_span_shows_a_failure_counts_once(database, more):
    old = form(0, tool_calls=[LOOK, replace(PAY, failed=False)])
    found = counted(database, old, form(1, replaces=[old], tool_calls=[LOOK, *[PAY] * (1 + more)]))
    expected = {("look", "ok"): 1, ("pay", "ok"): 1} | ({("pay", "error"): 1} if more else {})
    assert found("tool_calls_total", "tool", "status") == expected
