"""A Run: one top-level agent invocation. None always means that the telemetry does not hold the value."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

import msgspec

Status = Literal["ok", "error", "incomplete", "paused"]
SEARCH_GAP = "the pages that a search found were not captured"
"""The `Run.context_gap` of a model that searched at its provider."""
MEDIA_GAP = "the model was given an image, a sound or a file"
SHOWN_MEDIA = '{"result":"[an image, a sound or a file]"}'
"""The entry of `Run.context` for one that a tool showed. Calls before it can still be checked."""


class ToolCall(msgspec.Struct, kw_only=True, gc=False):
    """One call of the tool `name`, with its `args` and its `result` or `error`.

    >>> call = ToolCall(name="book", args={"seat": "4A"}, failed=False)
    """

    name: str
    args: dict[str, Any] | None = None
    result: Any = None
    failed: bool | None = None
    children: list["ToolCall"] = []
    """The calls of an agent that was used as this tool."""
    id: str | None = None
    error: str | None = None
    result_captured: bool = False
    """Tells a tool that returned null from one whose result is unknown."""
    step: int | None = None
    """Which model call asked for it, from 0. Parallel calls share a step."""
    offset_s: float | None = None
    """Seconds from the start of the run."""
    duration_s: float | None = None
    declaration: int | None = None
    """Where `Run.tools` has several of this name: the position of the one that the model was shown."""
    agent: str | None = None
    """Where the run has several agents: the one that made the call."""
    branch: list[str] | None = None
    """Where parts of the run went on side by side: ids of a fork and of its branch, and so on inwards."""
    task: int | None = None
    """Where an agent was invoked several times: which of the different things that it was given, from 0."""
    by_app: bool = False
    """The application made this call itself: no model was seen to ask for it."""


class Usage(msgspec.Struct, gc=False):
    """The tokens that a run's model calls read and wrote.

    >>> run = Run(usage=Usage(input_tokens=900, output_tokens=40))
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    """Of the input, those read from the provider's cache."""
    cache_write_tokens: int | None = None
    """Of the input, those written to that cache."""
    reasoning_tokens: int | None = None
    """Of the output, those spent on reasoning."""


class Message(msgspec.Struct, gc=False):
    """One message of the conversation that came before a run.

    >>> run = Run(history=[Message(role="user", text="Hello")])
    """

    role: Literal["user", "assistant", "tool"]
    text: str | None = None
    tool_calls: list[ToolCall] = []
    tool: str | None = None
    """For the role `tool`: the tool's name. `text` is then its result, as JSON if it is structured."""


class ToolDeclaration(msgspec.Struct, gc=False):
    """A tool as the model was told of it: its `name`, `description` and `parameters`.

    >>> tool = ToolDeclaration("book", "Books a seat.", {"type": "object"})
    """

    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    """A JSON Schema."""


class Run(msgspec.Struct, kw_only=True, gc=False):
    """One top-level agent invocation. A field is None if the telemetry does not hold it.

    >>> Run(input="Book a seat.", error="TimeoutError").status
    'error'
    """

    id: str = ""
    trace_id: str = ""
    span_id: str | None = None
    """The root span's id, in hex."""
    service_name: str | None = None
    environment: str | None = None
    team: str | None = None
    """Who owns the agent, from a resource attribute."""
    version: str | None = None
    agent: str | None = None
    model: str | None = None
    session_id: str | None = None
    started_at: datetime | None = None
    duration_s: float | None = None
    complete: bool = True
    partial: bool = False
    """Spans are visibly missing, so the run may have made more calls, or said more, than it shows."""
    paused: bool = False
    """The run stopped to wait for an approval or an outside result. A later run resumes the turn."""
    resumed: bool = False
    """The run took up a paused turn. What tools returned before the pause is in `context`."""
    error: str | None = None
    """The type of the exception that ended the run."""
    error_message: str | None = None
    guardrail: str | None = None
    """The name of the guardrail that stopped the run. That is no error."""
    input: str | None = None
    output: str | None = None
    """The answer. An empty string is an answer that was captured and says nothing."""
    retrieved: list[str] | None = None
    usage: Usage = msgspec.field(default_factory=Usage)
    tool_calls: list[ToolCall] = []

    tool_calls_known: bool = True
    """False if a scorer was called with neither a run nor `actual_tool_calls`."""
    usage_partial: bool = False
    """A model call reported no tokens, so `usage` is a lower bound."""
    usage_by_model: dict[str, Usage] = {}
    """The share of `usage` of each model that reported tokens, under `unknown` if it has no name."""
    cost_usd: float | None = None
    """What the model calls cost, in US dollars. None unless the cost of every one of them is known."""
    cost_by_model: dict[str, float] = {}
    """The cost of each model's calls, as far as it is known."""
    inputs: Any = None
    """The input as the application gave it, where that is more than text."""
    outputs: Any = None
    """The answer as the application gave it, where that is more than text."""
    instructions: str | None = None
    tools: list[ToolDeclaration] | None = None
    history: list[Message] | None = None
    """The earlier turns. Empty for the first turn of a conversation."""
    context: list[str] = []
    """What else the models were given, in order: later calls' instructions and injected messages, the ids and
    metadata of documents, and the results of tools that the provider ran. Never the run's own replies."""
    context_steps: list[int] = []
    """For each entry of `context`, the first `ToolCall.step` that had it. Empty if the first had all."""
    context_gap: str | None = None
    """Set if a model was given something that the run does not hold, such as an image: a clause naming it."""
    intermediate: list[str] = []
    """What the agent said before its answer, such as text sent along with a tool call."""
    finish_reason: str | None = None
    """Why the last model call stopped: `stop`, `length`, `content_filter`, or the provider's own word."""
    steps: int | None = None
    """The number of model calls."""
    expectations: dict[str, Any] = {}
    """What the run should have done, under the keys `expected_tool_calls`, `expected_response`, `case_id`."""
    attributes: dict[str, str] = {}
    """The span and resource attributes that the configuration asks to keep."""
    limit: str | None = None
    """Set if a limit of ours cost the run some spans or their content: a clause that says so."""
    content_hint: str | None = None
    """Set if the telemetry holds no content: the setting that turns it on."""
    answer_unseen: bool = False
    """The spans show that the agent finished its turn, but do not hold the answer's text."""

    @property
    def status(self) -> Status:
        if not self.complete:
            return "incomplete"
        if self.error is not None:
            return "error"
        return "paused" if self.paused else "ok"

    @property
    def answer_gap(self) -> str | None:
        """As `context_gap`, for all that the model had been given by the end."""
        return self.context_gap or (MEDIA_GAP if SHOWN_MEDIA in self.context else None)

    def all_tool_calls(self) -> Iterator[ToolCall]:
        """Every call in order, those of inner agents included."""
        for call in self.tool_calls:
            if call.children:
                return _depth_first(self.tool_calls)
        return iter(self.tool_calls)


def _depth_first(calls: list[ToolCall]) -> Iterator[ToolCall]:
    pending = calls[::-1]
    while pending:
        call = pending.pop()
        yield call
        pending.extend(reversed(call.children))
