"""Some of LangChain's instrumentations keep only a reply's text on the model's span.

The graph's node around it returns the whole message, with the provider's calls and how the reply ended.
"""

from typing import Any

from spangauge.traces.dialects import provider
from spangauge.traces.dialects.messages import as_message, read_message, stated_reason
from spangauge.traces.dialects.outline import Placed
from spangauge.traces.dialects.values import structured
from spangauge.traces.otlp.records import Span

_OUTPUT_BY_SCOPE = {
    "opentelemetry.instrumentation.langchain": "traceloop.entity.output",
    "langfuse-sdk": "langfuse.observation.output",
    "mlflow.tracing.provider": "mlflow.spanOutputs",
}


def read_node_outputs(models: list[Placed], spans: list[Span]) -> None:
    """Adds to each node's last model call what the node's own copy of the reply says."""
    if not models or models[-1].step.span.scope not in _OUTPUT_BY_SCOPE:
        return
    last_in = {placed.step.span.parent_id: placed.step for placed in models}
    for node in spans:
        model = last_in.get(node.span_id)
        written = node.attributes.get(_OUTPUT_BY_SCOPE.get(node.scope, ""))
        if not (model and model.reply and type(written) is str):
            continue
        model.may_keep_turns = '"id": "resp_' in written
        is_special = provider.is_worth_reading(written)
        lacks_reason = model is models[-1].step and not model.finish_reason
        message = _last_reply(structured(written)) if is_special or lacks_reason else None
        if message is None:
            continue
        # OpenLLMetry writes the blocks of a reply that has no words as JSON text.
        blocks = message.get("content")
        texts = [each for each in model.reply.texts if not _is_copy(each, blocks)]
        # A node may also hand back the conversation as it got it, which ends on an earlier reply.
        if "".join(texts) == "".join(read_message(message).texts):
            model.reply.texts = texts
            model.finish_reason = model.finish_reason or stated_reason(message)
            if is_special:
                provider.read_objects(model, [blocks, message["response_metadata"]])


def _is_copy(words: str, blocks: Any) -> bool:
    return type(blocks) is list and words.startswith(("{", "[")) and structured(words) in (blocks, *blocks)


def _last_reply(output: Any) -> dict[str, Any] | None:
    pending = [output]
    while pending:
        value = pending.pop()
        if type(value) is list:
            pending += value
        elif type(value) is dict:
            message = as_message(value)
            if message is None:
                pending += value.values()
            elif message["role"] == "ai" and "response_metadata" in message:
                return message
    return None
