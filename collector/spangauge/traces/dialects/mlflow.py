"""MLflow's `mlflow.*` attributes. Every value is JSON text, even a plain name."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from spangauge.traces.dialects.application import joined, read_inputs, read_outputs
from spangauge.traces.dialects.bodies import read_bodies
from spangauge.traces.dialects.messages import as_message
from spangauge.traces.dialects.metadata import metadata_value
from spangauge.traces.dialects.step import Kind, Result, Step
from spangauge.traces.dialects.tokens import read_token_details
from spangauge.traces.dialects.values import count, first_of, json_or_text, mapping, text
from spangauge.traces.otlp.records import Span

KEYS = ("mlflow.spanType",)
FUNCTION_NAME = "mlflow.spanFunctionName"
_CONTENT_HINT = "mlflow.tracing.configure(span_processors=[])"
_MOST_ARGUMENTS = _MOST_WORDS = 64
_KINDS: dict[str, Kind] = {
    "AGENT": "agent",
    "CHAIN": "chain",
    "WORKFLOW": "chain",
    "UNKNOWN": "chain",
    "CHAT_MODEL": "model",
    "LLM": "model",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
}


def kind_of(span: Span) -> Kind | None:
    return _KINDS.get((text(span.attributes.get("mlflow.spanType")) or "").strip('"'))


def is_plain_function(span: Span) -> bool:
    """What `@mlflow.trace` gives without a span type."""
    return span.attributes.get("mlflow.spanType") == '"UNKNOWN"'


def answers_with(function: Span, agents: list[Span]) -> bool:
    """Whether a function is one turn: it hands an agent its question, and then gives its answer or fails.

    A batch job hands on the items of a list, and not the list itself.
    """
    given = list(_arguments(function))
    if not any(value in given for agent in agents for value in _question(agent)):
        return False
    if function.failed:
        return True
    read(step := Step("chain", function))
    # A single word, such as "ok", only acknowledges the request.
    if not step.output or (step.output.isascii() and step.output.isalpha()):
        return False
    # So do words of the function's own, such as "Reply sent". An answer may be edited or masked in part.
    said = " ".join(str(json_or_text(agent.attributes.get("mlflow.spanOutputs"))[1]) for agent in agents)
    words = step.output.split()[:_MOST_WORDS]
    return sum(len(word) if word in said else -len(word) for word in words) >= 0


def _question(agent: Span) -> Iterable[Any]:
    """Its other arguments, such as a user's id, may be the same for a whole batch."""
    read_inputs(step := Step("agent", agent), mapping(agent.attributes.get("mlflow.spanInputs")))
    return [step.input] if step.input else _arguments(agent)


def _arguments(span: Span) -> Iterator[Any]:
    """The texts and lists that it took, also inside an object or as the last message of a chat."""
    pending: list[Any] = [mapping(span.attributes.get("mlflow.spanInputs"))]
    for value in islice(pending, _MOST_ARGUMENTS):
        if type(value) is dict:
            pending += value.values()
        elif value and type(value) in (str, list):
            yield value
            if type(value) is list and (message := as_message(value[-1])):
                pending.append(message.get("content"))


def read(step: Step) -> None:
    get = step.span.attributes.get
    step.content_hint = _CONTENT_HINT
    step.session_id = text(json_or_text(step.session_id)[1]) or step.session_id
    step.session_id = step.session_id or text(metadata_value(step.span, "thread_id"))
    _, given = json_or_text(get("mlflow.spanInputs"))
    known, returned = json_or_text(get("mlflow.spanOutputs"))
    if step.kind == "model":
        _read_model(step, given, returned)
    elif step.kind == "tool":
        step.args = given if type(given) is dict else step.args
        step.result = Result(returned) if known else step.result
    elif step.kind == "retriever":
        step.read_documents(returned)
    else:
        streamed = any(event.name.startswith("mlflow.chunk.item.") for event in step.span.events)
        # A generator that gave nothing has no chunks. Unlike a function's, its span has no function's name.
        streamed = streamed or (returned == [] and FUNCTION_NAME not in step.span.attributes)
        if streamed and type(returned) is list and all(type(chunk) is str for chunk in returned):
            returned = joined(returned)
        read_inputs(step, given)
        read_outputs(step, returned)


def _read_model(step: Step, given: Any, returned: Any) -> None:
    get = step.span.attributes.get
    request = given if type(given) is dict else {}
    response = returned if type(returned) is dict else {}
    step.requested_model = text(request.get("model")) or text(json_or_text(get("mlflow.llm.model"))[1])
    step.served_model = text(response.get("model"))
    if usage := mapping(get("mlflow.chat.tokenUsage")) or mapping(response.get("usage")):
        step.input_tokens = count(first_of(usage, "input_tokens", "prompt_tokens"))
        step.output_tokens = count(first_of(usage, "output_tokens", "completion_tokens"))
        read_token_details(step, usage)
        read_token_details(step, mapping(first_of(response, "usage", "usage_metadata")) or {})
    if step.has_content:
        return
    step.has_content = "mlflow.spanInputs" in step.span.attributes
    read_bodies(step, given, returned, get("mlflow.chat.tools"))
