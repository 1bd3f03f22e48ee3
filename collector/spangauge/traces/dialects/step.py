"""One span in words that belong to no convention. None always means that the span does not say."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import msgspec

from spangauge.traces.dialects.values import (
    document_details,
    document_texts,
    first_of,
    json_or_text,
    mapping,
    mappings,
    text,
)
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import ToolCall, ToolDeclaration

_SERVED = ("server_tool_call_response", "_tool_result", "code_execution_result")
_MEDIA = re.compile(
    r"(input_|output_)?(image|audio|video|file|document|blob|uri|binary|media|inline_?[dD]ata)"
)


LIMIT_REACHED = "LimitReached"
"""The error of an agent that its framework stopped without an answer."""

Kind = Literal["agent", "chain", "model", "tool", "retriever", "detail"]
"""A chain is a workflow, a graph or a node of one: unlike an agent, it has no conversation of its own.

A detail belongs to a run and adds nothing to it.
"""


class CallRequest(msgspec.Struct, gc=False):
    """A tool call as the model asked for it."""

    name: str
    args: dict[str, Any] | None
    id: str | None = None


class Result(msgspec.Struct, gc=False):
    """What a tool returned."""

    value: Any
    name: str | None = None
    id: str | None = None


class ModelMessage(msgspec.Struct, gc=False):
    """One message to or from a model, without its reasoning."""

    role: str
    """`system`, `user`, `assistant` or `tool`."""
    texts: list[str] = []
    requests: list[CallRequest] = []
    results: list[Result] = []
    served: list[Any] = []
    """The results of tools that the provider ran itself."""
    has_media: bool = False

    @property
    def text(self) -> str | None:
        return "\n".join(self.texts) if self.texts else None

    @property
    def answer(self) -> str | None:
        """A reply that is only an image or a sound is not empty, but has no text to score."""
        return self.text or (None if self.has_media else "")

    def add_other(self, kind: Any, part: dict[str, Any]) -> None:
        """Takes a part that is neither text nor a call of the application's tools."""
        kinds = [kind] if type(kind) is str else [key for key, value in part.items() if value]
        if any(each.endswith(_SERVED) for each in kinds):
            self.served.append(part)
        elif any(map(_MEDIA.match, kinds)):
            self.has_media = True


class Prompt(msgspec.Struct, kw_only=True, eq=False):
    """What a model was sent. Every call repeats the whole conversation, so each part is read on demand."""

    _turns: list[ModelMessage] | None = None

    def newest_first(self) -> Iterator[ModelMessage]:
        return iter(())

    def turns(self) -> list[ModelMessage]:
        """Oldest first."""
        if self._turns is None:
            self._turns = list(self.newest_first())
            self._turns.reverse()
        return self._turns

    def added_to(self, earlier: "Prompt") -> list[ModelMessage] | None:
        """The further turns, if it is cheap to see that this prompt starts with all those of `earlier`.

        Turns that only repeat the model's own words and calls, or its tools' results, may be left out.
        """
        return None

    def instructions(self) -> str | None:
        return None

    def tools(self) -> list[ToolDeclaration] | None:
        return None


class EditedPrompt(Prompt):
    """Undoes a framework's own wording."""

    _prompt: Prompt
    _edit: Callable[[Iterable[ModelMessage]], Iterator[ModelMessage]]
    """Takes and gives turns newest first."""
    _edit_tools: Callable[[list[ToolDeclaration]], list[ToolDeclaration]] | None = None

    def newest_first(self) -> Iterator[ModelMessage]:
        return self._edit(self._prompt.newest_first())

    def added_to(self, earlier: Prompt) -> list[ModelMessage] | None:
        added = self._prompt.added_to(earlier._prompt) if isinstance(earlier, EditedPrompt) else None
        return added and list(self._edit(reversed(added)))[::-1]

    def instructions(self) -> str | None:
        return self._prompt.instructions()

    def tools(self) -> list[ToolDeclaration] | None:
        tools = self._prompt.tools()
        return self._edit_tools(tools) if tools and self._edit_tools else tools


class Step(msgspec.Struct, gc=False):
    kind: Kind
    span: Span
    agent: str | None = None
    version: str | None = None
    session_id: str | None = None
    was_cancelled: bool | None = False
    """It never returned, which its status need not show. None if content off leaves the same empty span."""

    # An agent or chain, where its own span holds content.
    input: str | None = None
    inputs: Any = None
    output: str | None = None
    outputs: Any = None
    said_nothing: bool = False
    """A graph's messages end on the user's or on an empty reply, and nothing else could hold an answer."""
    calls_models: bool = False
    """Its framework always records model calls."""

    # A retriever call.
    documents: list[str] | None = None
    document_details: list[dict[str, Any]] = []
    """What the documents hold beside their text: ids, links, metadata."""

    # A model call.
    requested_model: str | None = None
    served_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    stated_cost: float | None = None
    may_keep_turns: bool = False
    """Its API can keep the earlier turns, and the span need not show whether it did."""
    covers_later_calls: bool = False
    """A model call inside its span is the next one, and not the same one recorded again."""
    hosted_calls: list[ToolCall] | None = None
    """The MCP calls that the provider made."""
    searched: bool = False
    """The provider searched, and the span lacks what the model read."""
    finish_reason: str | None = None
    prompt: Prompt | None = None
    has_instructions: bool = False
    """Instructions were recorded apart from the messages, even if they turn out to be unreadable."""
    reply: ModelMessage | None = None
    has_content: bool = False
    """Messages were captured, even if they turn out to be unreadable."""
    content_hint: str | None = None
    logs_arrived: bool = False
    content_from_logs: bool = False

    # A tool call.
    tool: str | None = None
    call_id: str | None = None
    args: dict[str, Any] | None = None
    result: Result | None = None
    error: str | None = None
    """A failure that the span's status does not show."""
    trusts_request: bool = False
    """The span is of a function, whose name and arguments need not be those that the model gave."""
    declaration: ToolDeclaration | None = None
    """For a tool that the instrumentation leaves out of a model's declarations."""
    is_handoff: bool = False
    """The framework treats it as a change of agent, and not as a tool call."""
    ends_turn: bool = False
    """No model call need follow. If `output` is set, the call gave the agent's answer.

    On an agent or chain: the state that it returned ends on a tool's result.
    """
    paused: bool = False
    """The tool waits for a person's approval. On an agent or chain: it returned with calls still open."""
    declined: bool = False
    """The tool did not run, because a person refused."""
    resumes: bool = False
    """The agent or chain was invoked to take up a paused turn."""

    def fail(self, error: str, message: str) -> None:
        """For a failure that its framework returns as if it were an answer."""
        self.span = msgspec.structs.replace(self.span, failed=True, status_message=f"{error}: {message}")

    def read_documents(self, documents: Any) -> None:
        self.documents, self.document_details = document_texts(documents), document_details(documents)


def result_of(written: Any) -> Result | None:
    """From JSON or plain text. None if it is absent or was cut off."""
    known, value = json_or_text(written)
    return Result(value) if known else None


def role_named(name: Any) -> str:
    if name in ("assistant", "model", "ai", "tool-call"):
        return "assistant"
    if name in ("system", "developer"):
        return "system"
    return "tool" if name in ("tool", "function", "tool-response") else "user"


def declaration(definition: dict[str, Any]) -> ToolDeclaration | None:
    """Reads a tool definition in the shape of the GenAI conventions, OpenAI, Anthropic or Gemini."""
    if type(definition.get("function")) is dict:
        definition = definition["function"]
    name, description = definition.get("name"), definition.get("description")
    if type(name) is not str:
        return None
    schema = (
        definition.get("parameters")
        or definition.get("parameters_json_schema")
        or definition.get("input_schema")
        or definition.get("inputSchema")
    )
    return ToolDeclaration(
        name, description if type(description) is str else None, schema if type(schema) is dict else None
    )


def declarations(definitions: list[dict[str, Any]] | None) -> list[ToolDeclaration] | None:
    if definitions is None:
        return None
    # Gemini groups its functions.
    listed = [each for one in definitions for each in mappings(one.get("function_declarations")) or [one]]
    return [tool for tool in map(declaration, listed) if tool]


def tool_declaration(step: Step) -> ToolDeclaration | None:
    """The declaration that a tool's own span repeats."""
    attributes = step.span.attributes
    schema = mapping(
        first_of(attributes, "gen_ai.tool.json_schema", "tool.parameters", "spring.ai.tool.definition.schema")
    )
    # Some emitters put the arguments, or only the properties, under these keys.
    if not (step.tool and schema and schema.get("type") == "object" and "properties" in schema):
        return None
    description = first_of(
        attributes, "gen_ai.tool.description", "tool.description", "spring.ai.tool.definition.description"
    )
    return ToolDeclaration(step.tool, text(description), schema)
