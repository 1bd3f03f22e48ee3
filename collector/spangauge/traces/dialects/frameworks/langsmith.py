"""LangSmith's OpenTelemetry export. `gen_ai.prompt` and `gen_ai.completion` hold any input and output."""

from typing import Any

from spangauge.traces.dialects.application import joined
from spangauge.traces.dialects.bodies import read_bodies
from spangauge.traces.dialects.frameworks.tracing_sdk import TracingSdk
from spangauge.traces.dialects.genai import TOOL_DEFINITIONS
from spangauge.traces.dialects.metadata import metadata_value
from spangauge.traces.dialects.step import Kind, Result, Step
from spangauge.traces.dialects.tokens import read_token_details
from spangauge.traces.dialects.values import mapping, text
from spangauge.traces.otlp.records import Span

_KINDS: dict[str | None, Kind] = {"chain": "chain", "llm": "model", "tool": "tool", "retriever": "retriever"}


class LangSmith(TracingSdk):
    scopes = ("langsmith",)
    content_hint = "LANGSMITH_HIDE_INPUTS=false LANGSMITH_HIDE_OUTPUTS=false"

    def kind_of(self, span: Span) -> Kind | None:
        # The operation misleads: a prompt template is a chat, and a retriever is an embedding.
        kind = text(span.attributes.get("langsmith.span.kind"))
        return None if kind in (None, "embedding") else _KINDS.get(kind, "detail")

    def content(self, step: Step) -> tuple[Any, Result | None]:
        get = step.span.attributes.get
        # What is hidden is an empty object.
        given, returned = mapping(get("gen_ai.prompt")) or None, mapping(get("gen_ai.completion"))
        if step.kind == "chain" and given and given.keys() == {"input"} and type(given["input"]) is dict:
            given = given["input"]  # An object, such as the command that resumes a graph.
        if not returned or step.span.failed:
            return given, None
        value = returned["output"] if returned.keys() == {"output"} else returned
        if step.kind == "chain" and type(value) is list and value and all(type(v) is str for v in value):
            value = joined(value)
        return given, Result(value)

    def read_model(self, step: Step, given: Any, returned: Any) -> None:
        read_token_details(step, mapping(metadata_value(step.span, "usage_metadata")) or {})
        read_bodies(step, given, returned, step.span.attributes.get(TOOL_DEFINITIONS))
