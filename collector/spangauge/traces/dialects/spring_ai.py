"""Spring AI's `spring.ai.*` attributes. Its model calls follow the GenAI conventions."""

from spangauge.traces.dialects.step import Kind, Step, result_of
from spangauge.traces.dialects.values import mapping, text
from spangauge.traces.otlp.records import Span

KEYS = ("spring.ai.kind",)
_KINDS: dict[str | None, Kind] = {"chat_client": "agent", "tool_call": "tool", "advisor": "detail"}


def kind_of(span: Span) -> Kind | None:
    kind = text(span.attributes.get("spring.ai.kind"))
    # Without its documents a search would only hide that the prompt holds them.
    if kind == "vector_store" and "gen_ai.retrieval.documents" in span.attributes:
        return "retriever"
    return _KINDS.get(kind)


def read(step: Step) -> None:
    get = step.span.attributes.get
    if step.kind == "agent":
        # A chat client has no name.
        step.agent = step.agent or text(step.span.resource.get("service.name"))
        step.session_id = step.session_id or text(get("spring.ai.chat.client.conversation.id"))
    elif step.kind == "tool":
        step.tool = step.tool or text(get("spring.ai.tool.definition.name"))
        step.call_id = step.call_id or text(get("spring.ai.tool.call.id"))
        step.args = step.args or mapping(get("spring.ai.tool.call.arguments"))
        step.result = result_of(get("spring.ai.tool.call.result")) or step.result
