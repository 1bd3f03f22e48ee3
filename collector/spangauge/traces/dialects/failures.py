"""Whether, and why, a span or a tool failed."""

import re
from typing import Any

from spangauge.traces.dialects.values import text
from spangauge.traces.otlp.records import Span

_EXPLANATIONS = ("error_message", "reason", "message", "detail", "details")
_REJECTED_CALL = "AI_InvalidToolInputError: "
"""What Vercel's AI SDK tells the model in place of a result."""
_TRACEBACK = "Traceback (most recent call last):"
_QUALIFIED = re.compile(r"(\w+\.)+[A-Z]\w+")
_CALLED = re.compile(r"([A-Z]\w+)\(")
# The OpenAI Agents SDK puts the exception's words in a dict after its own.
_WRAPPED = re.compile(r"""Error[\w ]*: \{'error': (['"])(.*)\1\}""", re.S)
# It drops the type, which OpenAI's client chooses by the HTTP status that starts the message.
_HTTP_ERROR = re.compile(r"Error code: (\d{3})\b")
_OPENAI_ERRORS = {
    "400": "BadRequestError",
    "401": "AuthenticationError",
    "403": "PermissionDeniedError",
    "404": "NotFoundError",
    "409": "ConflictError",
    "422": "UnprocessableEntityError",
    "429": "RateLimitError",
}
_REPR = re.compile(r"""\w+\((['"])(.*)\1\)""", re.S)
# Frameworks raise these to wait for a person or an outside result: LangGraph, Strands, Pydantic AI, ADK.
_INTERRUPTS = frozenset(
    {"GraphInterrupt", "NodeInterrupt", "InterruptException", "ApprovalRequired", "CallDeferred"}
    | {"NodeInterruptedError"}
)
# LangGraph moves to a node of the parent graph by raising.
_JUMPS = frozenset({"ParentCommand", "GraphBubbleUp"})
# Java's futures wrap an exception, and start their message with its name.
_FUTURES = frozenset({"java.util.concurrent.CompletionException", "java.util.concurrent.ExecutionException"})
_STOPS = frozenset({"GeneratorExit", "CancelledError"})


def is_interrupt(span: Span) -> bool:
    """The span ended in an exception that only pauses the run."""
    return span.failed and error_type(span) in _INTERRUPTS


def raised_interrupt(span: Span) -> bool:
    """As `is_interrupt`, and also where the instrumentation records the exception under an OK status."""
    if not span.events:
        return is_interrupt(span)
    names = (text(each.attributes.get("exception.type")) or "" for each in span.events)
    return is_interrupt(span) or any(name.rpartition(".")[2] in _INTERRUPTS for name in names)


def was_stopped(span: Span) -> bool:
    """The caller stopped reading, or cancelled. That fails a run only if it cut the work short."""
    return span.failed and error_type(span) in _STOPS


def has_failed(span: Span) -> bool:
    """The span has an error status, and not for an exception that only steers the flow of control."""
    if not span.failed:
        return False
    name = error_type(span)
    return not (name in _INTERRUPTS or name in _JUMPS or name == "GeneratorExit")


def error_type(span: Span) -> str | None:
    """The name of the exception that a span failed with, without its module."""
    if not span.failed:
        return None
    for event in reversed(span.events):
        if event.name == "exception" and (name := text(event.attributes.get("exception.type"))):
            # LangSmith calls every error an Exception, and starts its message with the real one's repr.
            said = text(event.attributes.get("exception.message")) or ""
            if name == "Exception" and (real := _CALLED.match(said)):
                return real[1]
            if name in _FUTURES and _QUALIFIED.fullmatch(cause := said.partition(": ")[0]):
                name = cause
            return name.rpartition(".")[2] or name
    # OpenTelemetry's SDKs describe an exception as "Type: message".
    name, colon, _ = span.status_message.partition(": ")
    if colon and (name.isidentifier() or _QUALIFIED.fullmatch(name)):
        return name.rpartition(".")[2]
    # LangChain's instrumentations give the exception's repr.
    if (name := span.status_message.partition("(")[0]) in _INTERRUPTS | _JUMPS | _STOPS:
        return name
    if (wrapped := _WRAPPED.fullmatch(span.status_message)) and (code := _HTTP_ERROR.match(wrapped[2])):
        return "InternalServerError" if code[1] >= "500" else _OPENAI_ERRORS.get(code[1], "APIStatusError")
    return text(span.attributes.get("error.type")) or "Error"


def error_message(span: Span) -> str | None:
    """What a failed span says beyond the error's type, without a traceback."""
    if not (name := error_type(span)):
        return None
    said = [event.attributes.get("exception.message") for event in span.events if event.name == "exception"]
    for each in (*said[-1:], span.status_message, span.attributes.get("error.message")):
        before, _, frames = (text(each) or "").partition(_TRACEBACK)
        message = before.strip() or frames.strip().rpartition("\n")[2]
        if quoted := _WRAPPED.fullmatch(message) or (message.startswith(name) and _REPR.fullmatch(message)):
            message = quoted[2]
        if message := re.sub(rf"^(?:\w+\.)*{re.escape(name)}(?::\s+|:?$|\(\)$)", "", message):
            return message
    return None


def described_error(span: Span) -> str | None:
    """`Type: message`, or as much of it as the span holds. None if it did not fail."""
    if not has_failed(span):
        return None
    name, message = error_type(span), error_message(span)
    if name and message:
        return message if name == "Error" else f"{name}: {message}"
    return name


def error_in(result: Any) -> str | None:
    """The failure that a tool reported in its result instead of raising."""
    if type(result) is not dict:
        return result if type(result) is str and result.startswith(_REJECTED_CALL) else None
    if error := result.get("error"):
        return text(error) or (type(error) is dict and _explanation(error)) or "The result holds an error."
    if result.get("isError") is True or result.get("is_error") is True:
        return text_of_blocks(result.get("content")) or "The result is marked as an error."
    status = result.get("status")
    status = status.lower() if type(status) is str else None
    if status == "error":
        said = _explanation(result) or text_of_blocks(result.get("content"))
        return said or "The result has the status error."
    # Without a reason, "failed" beside other data describes what was looked up, such as a payment.
    if status in ("failed", "failure"):
        return _explanation(result) or (f"The result has the status {status}." if len(result) == 1 else None)
    return None


def text_of_blocks(content: Any) -> str | None:
    """The words in a result that is a string or a list of content blocks, as in MCP."""
    if type(content) is not list:
        return text(content)
    blocks = (text(block.get("text") if type(block) is dict else block) for block in content)
    return "\n".join(filter(None, blocks)) or None


def words_in(result: Any) -> str | None:
    """The words in a result of MCP: its content, one block of it, or the whole."""
    if type(result) is dict:
        return text_of_blocks(result.get("content", [result]))
    return text_of_blocks(result)


def _explanation(result: dict[str, Any]) -> str | None:
    return next((words for key in _EXPLANATIONS if (words := text(result.get(key)))), None)
