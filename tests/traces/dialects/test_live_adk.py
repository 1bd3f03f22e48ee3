"""Turns of real ADK that end on a tool call or are cancelled, which the recorded traces do not show."""

import asyncio

import pytest
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.telemetry import tracing
from google.adk.tools import FunctionTool, LongRunningFunctionTool, ToolContext
from google.genai import types
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from spangauge.traces.otlp.decode import decode_spans
from spangauge_scorers import Completion, ToolLoop
from tests.support.adk_release import needs_adk
from tests.traces.dialects.recorded import SECOND, named, rebuilt


class OneCallModel(BaseLlm):
    call: types.FunctionCall

    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=types.Content(role="model", parts=[types.Part(function_call=self.call)]))


class Booking(BaseModel):
    flight: str


def book(flight: str) -> str:
    return flight


def show(flight: str, tool_context: ToolContext) -> str:
    tool_context.actions.skip_summarization = True
    return flight


@pytest.fixture(params=["1", "2"], ids=["schema 1", "schema 2"])
def exported(request, monkeypatch):
    monkeypatch.setenv("ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN", request.param)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # ADK's modules share one tracer. Redirect it, since the global provider can be set only once.
    tracer = provider.get_tracer("gcp.vertex.agent")
    for method in ("start_span", "start_as_current_span"):
        monkeypatch.setattr(tracing.tracer, method, getattr(tracer, method))
    return lambda: decode_spans(encode_spans(exporter.get_finished_spans()).SerializeToString())


@pytest.fixture
def spans_of(exported):
    def run(tool_name, **settings):
        model = OneCallModel(
            model="scripted", call=types.FunctionCall(name=tool_name, args={"flight": "KE703"})
        )
        runner = InMemoryRunner(LlmAgent(name="travel_agent", model=model, **settings))
        asyncio.run(runner.run_debug("Book KE703.", quiet=True))
        return exported()

    return run


def test_a_structured_answer_given_through_a_tool(spans_of):
    result = rebuilt(spans_of("set_model_response", tools=[book], output_schema=Booking))
    assert (result.run.output, result.run.outputs) == ('{"flight": "KE703"}', {"flight": "KE703"})
    assert not result.awaits_spans


def test_a_call_that_waits_for_approval_has_neither_failed_nor_succeeded(spans_of):
    result = rebuilt(spans_of("book", tools=[FunctionTool(book, require_confirmation=True)]))
    assert [(call.name, call.failed) for call in result.run.tool_calls] == [("book", None)]
    assert (result.run.status, result.run.output, result.awaits_spans) == ("paused", None, False)


def test_a_turn_that_ends_with_its_tool_lacks_no_span(spans_of):
    spans = spans_of("show", tools=[show])
    # Pin the times, so that a busy machine cannot open a gap that a model call would fit in.
    end_ns = named(spans, "execute_tool")[0].end_ns
    for span in spans:
        span.end_ns = min(span.end_ns, end_ns)
    run = rebuilt(spans).run
    assert (run.partial, run.output, run.tool_calls[0].result) == (False, "KE703", "KE703")


@needs_adk("2", "ADK 1 sends it as a user's message with no mark")
def test_a_dynamic_instruction_is_not_the_users_words(spans_of):
    run = rebuilt(spans_of("show", tools=[show], static_instruction="Be kind.", instruction="Be brief.")).run
    assert (run.input, run.history) == ("Book KE703.", [])
    assert "Be kind." in run.instructions and "Be brief." in run.instructions


class HangingModel(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        await time_out()
        yield


async def time_out():
    """Cancels the whole turn, as `asyncio.wait_for` around it would."""
    next(task for task in asyncio.all_tasks() if task.get_name() == "turn").cancel()
    await asyncio.Event().wait()


@pytest.mark.parametrize("content", ["SPAN_ONLY", "NO_CONTENT"])
@pytest.mark.parametrize(
    ("model", "waited_for"),
    [
        (OneCallModel(model="scripted", call=types.FunctionCall(name="time_out", args={})), "time_out"),
        (HangingModel(model="hanging"), "hanging"),
    ],
    ids=["in a tool", "in a model call"],
)
def test_a_turn_that_times_out_has_failed(exported, monkeypatch, content, model, waited_for):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", content)
    runner = InMemoryRunner(LlmAgent(name="travel_agent", model=model, tools=[time_out]))

    async def turn():
        await asyncio.wait([asyncio.create_task(runner.run_debug("Book KE703.", quiet=True), name="turn")])

    asyncio.run(turn())
    spans = exported()
    cancelled_ns = max(span.start_ns for span in spans)
    deadline_ns = min(span.start_ns for span in spans) + 60 * SECOND
    for span in spans:  # as if it had hung until then
        span.end_ns = deadline_ns if span.end_ns >= cancelled_ns else span.end_ns
    run = rebuilt(spans).run
    assert (run.status, run.error, run.partial) == ("error", "CancelledError", False)
    assert Completion()(run=run).rationale.endswith(f"while it waited for {waited_for}.")


def test_a_long_running_tool_that_returns_nothing_is_a_pause(spans_of):
    def approve(flight: str) -> None:
        pass

    assert rebuilt(spans_of("approve", tools=[LongRunningFunctionTool(approve)])).run.status == "paused"


@pytest.mark.filterwarnings("ignore:SequentialAgent is deprecated")
@pytest.mark.parametrize("stages", [3, 1], ids=["three agents", "one agent in three pipelines"])
def test_only_one_agent_s_repeats_are_a_loop(exported, stages):
    model = OneCallModel(model="scripted", call=types.FunctionCall(name="show", args={"flight": "KE703"}))
    agents = [LlmAgent(name=f"stage_{n % stages}", model=model, tools=[show]) for n in range(3)]
    wrapped = [SequentialAgent(name=f"part_{n}", sub_agents=[each]) for n, each in enumerate(agents)]
    runner = InMemoryRunner(SequentialAgent(name="pipeline", sub_agents=wrapped))
    asyncio.run(runner.run_debug("Book KE703.", quiet=True))
    run = rebuilt(exported()).run
    run.partial = False  # a busy machine can open a gap that a model call would fit in
    assert [call.agent for call in run.tool_calls] == [each.name for each in agents]
    assert ToolLoop()(run=run).outcome == ("pass" if stages == 3 else "fail")
