"""Chooses, span by span, the conventions and the framework that a span is read with."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

from spangauge.traces.dialects import (
    adk_attributes,
    genai,
    mlflow,
    openinference,
    openllmetry,
    spring_ai,
    vercel,
)
from spangauge.traces.dialects.base import Role, RunSpans
from spangauge.traces.dialects.cost import COST_KEYS, stated_cost
from spangauge.traces.dialects.frameworks import FRAMEWORK_SCOPES, framework_of
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.provider import RESPONSE_KEYS, read_response
from spangauge.traces.dialects.step import Kind, Step
from spangauge.traces.otlp.records import LogRecord, Span

EVALUATION_EVENT = "gen_ai.evaluation.result"


class Convention(Protocol):
    @property
    def KEYS(self) -> tuple[str, ...]:
        """A span that follows this convention has one of these attributes."""

    def kind_of(self, span: Span) -> Kind | None: ...

    def read(self, step: Step) -> None:
        """Adds to what the GenAI attributes said."""


# The GenAI attributes are read from every step: the other conventions' emitters mix them in.
_OTHER_CONVENTIONS: tuple[Convention, ...] = (
    openinference,
    adk_attributes,
    openllmetry,
    mlflow,
    vercel,
    spring_ai,
)
_KEYS = tuple((key, convention) for convention in _OTHER_CONVENTIONS for key in convention.KEYS)
_FURTHER_KEYS = frozenset([*(key for key, _ in _KEYS), *RESPONSE_KEYS, *COST_KEYS])
"""A span that keeps to the GenAI conventions has none of these."""
_OTHER, _STEP = Role.OTHER, Role.STEP  # nearly every span is one, and a member of an enum is slow to look up


def role_of(span: Span) -> Role:
    if not span.attributes and span.scope not in FRAMEWORK_SCOPES:
        return _OTHER
    framework = framework_of(span)
    kind = _kind_of(span, framework)
    if kind is None:
        return Role.OTHER
    if kind != "agent" and kind != "chain":
        return _STEP
    if framework and (role := framework.role_of(span, kind)):
        return role
    if mlflow.is_plain_function(span):
        return Role.FUNCTION
    return Role.ENTRY if kind == "agent" or genai.kind_of(span) else Role.CHAIN


def is_plain(span: Span) -> bool:
    """Whether its role is OTHER. For the spans of a run, this is quicker than `role_of`."""
    return not (genai.kind_of(span) or role_of(span))


def is_model_log(record: LogRecord) -> bool:
    """Whether a log record can say anything about a run. An application's own logs do not, nor do scores."""
    return record.event_name.startswith("gen_ai.") and record.event_name != EVALUATION_EVENT


def read_step(span: Span) -> Step | None:
    return read_steps([RunSpans("", None, [span], [])])[0].get(span.span_id)


def read_steps(many: Sequence[RunSpans]) -> list[dict[bytes, Step]]:
    """Each run's steps, by span id. One kind at a time is quicker, since its code stays in the caches."""
    found = []
    alike: dict[tuple[Kind, Framework | None], list[Step]] = defaultdict(list)
    logs: dict[int, list[LogRecord]] = defaultdict(list)
    for run_spans in many:
        steps = {}
        for span in run_spans.spans:
            framework = framework_of(span)
            kind = _kind_of(span, framework)
            if kind is not None and kind != "detail":
                step = steps[span.span_id] = Step(kind, span)
                alike[kind, framework].append(step)
        for record in run_spans.logs:
            if record.span_id in steps:
                logs[id(steps[record.span_id])].append(record)
        found.append(steps)
    for (kind, framework), group in alike.items():
        for step in group:
            genai.read(step, logs.get(id(step), ()) if logs else ())
        _read_further(group, kind, framework)
    return found


def _read_further(steps: list[Step], kind: Kind, framework: Framework | None) -> None:
    mixed = [step for step in steps if not _FURTHER_KEYS.isdisjoint(step.span.attributes)]
    for step in mixed:
        for convention in _OTHER_CONVENTIONS:
            if not step.span.attributes.keys().isdisjoint(convention.KEYS):
                convention.read(step)
    if kind == "tool":
        for step in steps:
            if step.tool is None:
                step.tool = step.span.name.removeprefix("execute_tool ")
    elif kind == "agent":
        for step in steps:
            if step.agent is None and step.span.name != "invoke_agent":
                step.agent = step.span.name.removeprefix("invoke_agent ") or None
    if framework:
        calls_models, hint = framework.calls_models, framework.content_hint
        for step in steps:
            step.calls_models = calls_models
            if hint:
                step.content_hint = hint
            framework.amend(step)
    if kind == "model":
        for step in mixed:
            read_response(step)
            step.stated_cost = stated_cost(step.span.attributes)


def _kind_of(span: Span, framework: Framework | None) -> Kind | None:
    if kind := (framework and framework.kind_of(span)) or genai.kind_of(span):
        return kind
    for key, convention in _KEYS:
        if key in span.attributes and (kind := convention.kind_of(span)):
            return kind
    return genai.kind_without_operation(span)
