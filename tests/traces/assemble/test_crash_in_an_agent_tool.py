"""Real ADK gives an agent that is used as a tool a runner of its own, whose span looks like a root."""

import asyncio

import pytest
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.telemetry import tracing
from google.adk.tools.agent_tool import AgentTool
from google.genai import types
from msgspec.structs import replace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spangauge.traces.otlp.decode import decode_spans
from tests.traces.assemble.service import Service
from tests.traces.dialects.recorded import telemetry

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Scripted(BaseLlm):
    rounds: list[list[str]]

    async def generate_content_async(self, llm_request, stream=False):
        done = sum(any(part.function_response for part in each.parts) for each in llm_request.contents)
        calls = self.rounds[done] if done < len(self.rounds) else []
        parts = [types.Part.from_function_call(name=name, args={"request": "KE703"}) for name in calls]
        yield LlmResponse(content=types.Content(role="model", parts=parts or [types.Part(text="Booked.")]))


def look(request: str) -> str:
    return request


def calling(name, *rounds):
    """An agent whose model asks for these tools, one round after another."""
    agents = {each.name: AgentTool(each) for calls in rounds for each in calls if each is not look}
    names = [["look" if each is look else each.name for each in calls] for calls in rounds]
    return LlmAgent(name=name, model=Scripted(model="scripted", rounds=names), tools=[look, *agents.values()])


def inner(name="inner"):
    return calling(name, [look])


SHAPES = {
    "first call": lambda: calling("boss", [inner()]),
    "later call": lambda: calling("boss", [look], [inner()]),
    "twice": lambda: calling("boss", [inner()], [inner()]),
    "two at once": lambda: calling("boss", [inner(), inner("other")]),
    "two deep": lambda: calling("boss", [calling("middle", [inner()])]),
    "in a stage": lambda: SequentialAgent(name="boss", sub_agents=[inner("a"), calling("b", [inner()])]),
    "a pipeline": lambda: calling("boss", [SequentialAgent(name="ab", sub_agents=[inner("a"), inner("b")])]),
}


@pytest.fixture(params=["1", "2"], ids=["schema 1", "schema 2"])
def spans_of(request, monkeypatch):
    monkeypatch.setenv("ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN", request.param)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("gcp.vertex.agent")
    for method in ("start_span", "start_as_current_span"):
        monkeypatch.setattr(tracing.tracer, method, getattr(tracer, method))

    def run(agent):
        exporter.clear()
        asyncio.run(InMemoryRunner(agent).run_debug("Book KE703.", session_id="s1", quiet=True))
        return decode_spans(encode_spans(exporter.get_finished_spans()).SerializeToString())

    return run


def assert_every_cut_is_one_crash(spans, name):
    service = Service().has_run(spans)
    for sent in range(1, len(spans)):
        assert service.send(spans[:sent], sent) == [(name, "incomplete")], spans[sent - 1].name
    service.restarted(service.now)
    for sent in range(1, len(spans)):
        assert service.send(spans[sent:], sent) == [(name, "ok")], spans[sent - 1].name


@pytest.mark.parametrize("shape", SHAPES)
def test_an_agent_that_dies_anywhere_is_one_crash_of_its_own(spans_of, shape):
    assert_every_cut_is_one_crash(spans_of(SHAPES[shape]()), "boss")


@pytest.mark.parametrize("set_up", ["adk-1x", "adk-default", "adk-openinference"])
def test_so_too_in_the_recordings(set_up):
    spans = sorted(telemetry(f"{set_up}/agent_as_tool")[0], key=lambda each: each.end_ns)
    assert_every_cut_is_one_crash(spans, "travel_agent")


@pytest.mark.parametrize(("first", "name"), [(1, "booking_agent"), (0, "travel_agent")])
def test_a_span_that_is_marked_as_nested_needs_no_history(first, name):
    spans = sorted(telemetry("adk-default/agent_as_tool")[0], key=lambda each: each.end_ns)
    last = next(at for at, each in enumerate(spans) if each.attributes.get("gen_ai.workflow.nested"))
    assert Service().send(spans[first : last + 1]) == [(name, "incomplete")]


def test_the_crash_is_in_the_users_conversation(spans_of):
    """The inner runner makes up a session of its own."""
    spans = spans_of(SHAPES["later call"]())
    service = Service().has_run(spans)
    service.send(spans[: [each.name for each in spans].index("execute_tool inner")])
    assert [run.session_id for run in service.last] == ["s1"]


def test_the_inner_agent_may_also_be_served_alone_under_a_filtered_span(spans_of):
    served = [replace(each, parent_id=each.parent_id or b"filtered") for each in spans_of(inner())]
    service = Service().has_run(served, 3).has_run(spans_of(SHAPES["first call"]()), 40)
    assert service.send(served) == [("inner", "ok")]


def test_an_inner_agent_that_starts_to_be_served_alone_is_soon_no_crash(spans_of):
    whole = spans_of(SHAPES["first call"]())
    served = [replace(each, parent_id=each.parent_id or b"filtered") for each in spans_of(inner())]
    service = Service().has_run(whole)
    seen = [service.has_run(whole, 1).send(served, trace) for trace in range(1, 7)]
    assert seen[4:] == [[("inner", "ok")]] * 2
