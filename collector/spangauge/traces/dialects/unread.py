"""Notices model calls among spans that made no run."""

from spangauge.traces.dialects.reader import read_step
from spangauge.traces.otlp.records import Span

_MODEL_KEYS = frozenset(
    (
        "gen_ai.system",
        "gen_ai.request.model",
        "gen_ai.prompt",
        "llm.model_name",
        "llm.request.type",
        "llm.model",
    )
)
_OPERATION_KEYS = ("gen_ai.operation.name", "openinference.span.kind", "llm.request.type")


def is_model_call(span: Span) -> bool:
    step = read_step(span)
    return step is not None and step.kind == "model"


def calls_asked_for(span: Span) -> int | None:
    """How many tool calls a model call's reply shows. None for any other span."""
    step = read_step(span)
    if step is None or step.kind != "model":
        return None
    return len(step.reply.requests) if step.reply else 0


def looks_like_a_model_call(span: Span) -> bool:
    """For a span that no convention could read."""
    attributes = span.attributes
    if _MODEL_KEYS.isdisjoint(attributes):
        return False
    return (
        "embed" not in " ".join([span.name, *(str(attributes.get(key)) for key in _OPERATION_KEYS)]).lower()
    )
