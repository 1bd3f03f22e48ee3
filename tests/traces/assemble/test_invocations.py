"""An agent framework's spans under a root that comes late or never."""

import pytest
from msgspec.structs import replace

from spangauge.traces.assemble import runs_in
from tests.traces.assemble.bench import Bench
from tests.traces.dialects.recorded import span, telemetry


@pytest.mark.parametrize("gap", [20, 400])
@pytest.mark.parametrize("name", ["turns-healthy", "turns-routed", "turns-retried", "feedback"])
def test_turns_that_arrive_over_minutes_end_as_the_same_runs(name, gap):
    spans, _ = telemetry(f"invocations/agents-{name}")
    bench, now = Bench(), spans[0].start_ns / 1e9
    for each in sorted(spans, key=lambda each: each.end_ns):
        bench.at(now, [each])
        bench.at(now := now + (gap if each.parent_id == spans[0].span_id else 1))
    bench.at(now + 1000)
    assert bench.runs == runs_in(spans)
    assert not bench.at(now + 1001, spans) + bench.at(now + 5000)


@pytest.mark.parametrize(
    ("scope", "attributes", "statuses"),
    [
        ("openinference.instrumentation.openai_agents", {}, ["incomplete"]),
        ("strands.telemetry.tracer", {}, ["incomplete"]),
        ("openinference.instrumentation.langchain", {"metadata": {"langgraph_node": "a"}}, ["incomplete"]),
        ("openinference.instrumentation.langchain", {}, []),
        ("openinference.instrumentation.smolagents", {}, []),
        ("langfuse-sdk", {}, []),
        ("pydantic-ai", {}, []),
    ],
)
def test_a_lone_model_call_is_a_crash_only_if_it_needs_an_agent(scope, attributes, statuses):
    call = replace(span(2, 1, "chat", attributes), scope=scope)
    assert [run.status for run in runs_in([call])] == statuses
