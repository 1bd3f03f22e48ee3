"""OpenLLMetry's `traceloop.*` attributes. Its model spans follow the GenAI conventions."""

import re
from typing import Any

from spangauge.traces.dialects.application import read_inputs, read_outputs
from spangauge.traces.dialects.step import Kind, Result, Step
from spangauge.traces.dialects.values import json_or_text, mapping, text
from spangauge.traces.otlp.records import Span

KEYS = ("traceloop.span.kind", "llm.request.type", "traceloop.workflow.name")
_CONTENT_HINT = "TRACELOOP_TRACE_CONTENT=true"
_KINDS: dict[str, Kind] = {"workflow": "chain", "agent": "agent", "tool": "tool", "task": "detail"}
_CLASS_NAME = re.compile(
    r"(?!No[A-Z])(?:[A-Z]\w*)?(?:Stream|StreamManager|Response)|Reply|Result|Answer|Output|Message"
)
"""An object that cannot be serialised is recorded as its class's name. Any other word may be an answer."""
_OWNERS = re.compile(r"^(?:.*<locals>\.)?(?:[A-Z]\w*\.)*")
"""A decorator names a tool by its `__qualname__`."""


def kind_of(span: Span) -> Kind | None:
    get = span.attributes.get
    if get("gen_ai.operation.name") == "vector_db_retrieve":
        return "retriever"
    if get("llm.request.type") in ("chat", "completion"):
        return "model"
    return _KINDS.get(text(get("traceloop.span.kind")) or "")


def read(step: Step) -> None:
    get = step.span.attributes.get
    step.content_hint = _CONTENT_HINT
    step.session_id = step.session_id or text(get("traceloop.association.properties.session_id"))
    if step.kind == "model":
        return
    name = text(get("traceloop.entity.name"))
    _, given = json_or_text(get("traceloop.entity.input"))
    known, returned = json_or_text(get("traceloop.entity.output"))
    given, returned = _arguments(given), _return_value(returned)
    if step.kind == "tool":
        step.tool = _OWNERS.sub("", step.tool or name or "") or None
        step.trusts_request = True
        step.call_id = step.call_id or text(get("traceloop.association.properties.lc_tool_call_id"))
        # The GenAI attributes, where present, hold the same envelopes.
        if "traceloop.entity.input" in step.span.attributes:
            step.args = given if type(given) is dict else None
        if "traceloop.entity.output" in step.span.attributes:
            step.result = Result(returned) if known else None
    elif step.kind == "retriever":
        step.read_documents((mapping(returned) or {}).get("documents"))
    else:
        step.agent = step.agent or name
        read_inputs(step, given)
        if not (type(returned) is str and _CLASS_NAME.fullmatch(returned)):
            read_outputs(step, returned)


def _arguments(envelope: Any) -> Any:
    """A decorator records `args` and `kwargs`; a callback records `inputs` beside its own parameters."""
    if type(envelope) is not dict or "kwargs" not in envelope:
        return envelope
    if "args" not in envelope:
        return envelope.get("inputs")
    positional = envelope["args"]
    if not positional:
        return envelope["kwargs"]
    # The names of positional arguments are not recorded.
    only = positional[0] if type(positional) is list and len(positional) == 1 else None
    return only if type(only) in (str, list) else None


def _return_value(envelope: Any) -> Any:
    if type(envelope) is dict and envelope.keys() in ({"output", "kwargs"}, {"outputs", "kwargs"}):
        return envelope.get("output", envelope.get("outputs"))
    return envelope
