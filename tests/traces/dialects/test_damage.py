"""Runs with spans or log records missing, and attributes cut off or of the wrong type."""

import msgspec
import pytest

from spangauge.traces.dialects import calls_asked_for
from tests.traces.dialects.recorded import NON_ADK, named, rebuilt, telemetry, without

EMITTERS = ["adk-span-content", "adk-logs-content", "adk-legacy", "adk-1x", "adk-openinference"]


def trajectory(run):
    return [(call.name, call.args, call.result, call.failed) for call in run.tool_calls]


@pytest.mark.parametrize("emitter", EMITTERS)
@pytest.mark.parametrize("name", ["sequential", "parallel"])
def test_calls_without_spans_are_read_from_the_messages(emitter, name):
    spans, logs = telemetry(f"{emitter}/{name}")
    whole = rebuilt(spans, logs).run
    tools = [span for span in named(spans, "execute_tool") if "merged" not in span.name]
    for lost in [*([tool] for tool in tools), tools]:
        result = rebuilt(without(spans, *lost), logs)
        assert result.awaits_spans
        assert trajectory(result.run) == trajectory(whole)
        assert result.run.output == whole.output


@pytest.mark.parametrize("emitter", ["adk-span-content", "adk-logs-content", "adk-openinference"])
@pytest.mark.parametrize("index", range(3))
def test_a_missing_model_call_is_noticed(emitter, index):
    spans, logs = telemetry(f"{emitter}/sequential")
    whole = rebuilt(spans, logs).run
    result = rebuilt(without(spans, named(spans, ("generate_content", "call_llm"))[index]), logs)
    assert result.awaits_spans
    assert result.run.partial
    assert result.run.output in (None, whole.output)
    for call, expected in zip(result.run.tool_calls, whole.tool_calls, strict=True):
        assert call.name == expected.name
        assert call.args in (None, expected.args)
        assert call.result in (None, expected.result)


def test_an_earlier_agents_reply_is_not_taken_for_the_answer():
    spans, _ = telemetry("adk-span-content/workflow")
    last_agent = named(spans, "invoke_agent")[-1]
    run = rebuilt([span for span in spans if span.parent_id != last_agent.span_id]).run
    assert (run.partial, run.output) == (True, None)


@pytest.mark.parametrize("emitter", ["adk-span-content", "adk-default", "adk-legacy"])
def test_a_root_alone_is_partial(emitter):
    result = rebuilt(telemetry(f"{emitter}/sequential")[0][:1])
    run = result.run
    assert (result.awaits_spans, run.partial) == (True, True)
    assert (run.output, run.steps, run.content_hint) == (None, None, None)


@pytest.mark.parametrize("name", ["mlflow-genai-semconv/sequential", "kinds/interrupt-on-root"])
def test_a_run_that_lost_its_model_calls_is_not_said_to_export_no_content(name):
    spans = [span for span in telemetry(name)[0] if calls_asked_for(span) is None]
    run = rebuilt(spans).run
    assert (run.input, run.output, run.content_hint) == (None, None, None)


@pytest.mark.parametrize("emitter", EMITTERS)
@pytest.mark.parametrize("lost", [1, 2])
def test_without_its_root_a_run_keeps_its_calls_and_has_no_answer(emitter, lost):
    spans, logs = telemetry(f"{emitter}/sequential")
    whole = rebuilt(spans, logs).run
    run = rebuilt(spans[lost:], logs, rootless=True).run
    assert (run.status, run.output) == ("incomplete", None)
    assert (run.agent, run.version, run.input) == (whole.agent, whole.version, whole.input)
    assert trajectory(run) == trajectory(whole)


@pytest.mark.parametrize("name", ["adk-logs-content/sequential", "adk-legacy-logs-content/parallel"])
def test_logs_are_awaited_until_the_last_reply_is_in(name):
    spans, logs = telemetry(name)
    for arrived in range(len(logs)):
        result = rebuilt(spans, logs[:arrived])
        assert result.awaits_logs
        assert (result.run.output, result.run.partial) == (None, False)


@pytest.mark.parametrize("emitter", [*EMITTERS, *NON_ADK])
@pytest.mark.parametrize("limit", [40, 64, 128, 256, 1000])
def test_cut_off_attributes_are_unknown_and_never_wrong(emitter, limit):
    spans, logs = telemetry(f"{emitter}/sequential")
    whole = rebuilt(spans, logs).run
    for holder in [*spans, *logs, *(event for span in spans for event in span.events)]:
        holder.attributes.update({k: v[:limit] for k, v in holder.attributes.items() if isinstance(v, str)})
    run = rebuilt(spans, logs).run
    assert run.input in (None, whole.input)
    assert run.output in (None, whole.output)
    assert (run.content_hint, run.partial) == (None, False)
    for call, expected in zip(run.tool_calls, whole.tool_calls, strict=True):
        assert call.args in (None, expected.args)
        assert call.result in (None, expected.result)


def variants(value, wrong):
    """The value with each of its parts, in turn, replaced."""
    yield wrong
    if isinstance(value, dict):
        for key in value:
            yield from (value | {key: each} for each in variants(value[key], wrong) if value[key] is not None)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], each, *value[index + 1 :]] for each in variants(item, wrong))
    elif isinstance(value, str) and value.startswith(("{", "[")):
        yield from (
            msgspec.json.encode(each).decode() for each in variants(msgspec.json.decode(value), wrong)
        )


@pytest.mark.parametrize(
    "name", [*(f"{emitter}/parallel" for emitter in EMITTERS), "adk-legacy-logs-content/parallel"]
)
@pytest.mark.parametrize("wrong", [None, -1.5, "", [{}], {"x": []}], ids=repr)
def test_a_value_of_the_wrong_type_at_any_depth_still_gives_a_well_typed_run(name, wrong):
    spans, logs = telemetry(name)
    fields = [(each, "attributes") for each in spans + logs] + [(record, "body") for record in logs]
    for holder, field in fields:
        original = getattr(holder, field)
        for variant in variants(original, wrong):
            if field == "body" or isinstance(variant, dict):
                setattr(holder, field, variant)
                run = rebuilt(spans, logs, rootless=holder is spans[0]).run
                assert msgspec.json.decode(msgspec.json.encode(run), type=type(run)) == run
        setattr(holder, field, original)
