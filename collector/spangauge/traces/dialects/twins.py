"""Makes one step of a call that was recorded twice."""

from spangauge.traces.dialects.failures import described_error, error_message, has_failed, words_in
from spangauge.traces.dialects.placed import Placed
from spangauge.traces.dialects.step import Step
from spangauge.traces.otlp.records import Span

RESPONSE_ID = "gen_ai.response.id"
_MAX_PARALLEL = 64


def without_twins(steps: list[Placed]) -> list[Placed]:
    """Two instrumentations that do not share a context record one call as spans that are not nested."""
    kept: list[Placed] = []
    running: list[Placed] = []
    previous: Placed | None = None
    for placed in steps:
        step = placed.step
        if step.kind in ("model", "tool"):
            running = [
                each for each in running[-_MAX_PARALLEL:] if each.step.span.end_ns > step.span.start_ns
            ]
            twin = next((each for each in running if _are_twins(each.step, step)), None)
            if twin is None and previous and _is_reported_again(previous.step, step):
                twin = previous
            if twin and not placed.has_children and absorb(twin, step):
                running = [each for each in running if each is not twin]
                continue
            running.append(placed)
            previous = placed
        kept.append(placed)
    return kept


def _are_twins(one: Step, other: Step) -> bool:
    if _share_a_response(one, other):
        return True
    if one.kind != other.kind or one.span.scope == other.span.scope:
        return False
    if one.kind == "tool":
        return _is_same_call(one, other)
    facts = zip(_facts(one), _facts(other), strict=True)
    agreements = [mine == theirs for mine, theirs in facts if mine is not None and theirs is not None]
    return all(agreements) if agreements else one.span.end_ns >= other.span.end_ns


def _is_same_call(one: Step, other: Step) -> bool:
    disagree = _differ(one.args, other.args) or _differ(one.call_id, other.call_id)
    return one.tool == other.tool and not disagree


def _share_a_response(one: Step, other: Step) -> bool:
    """Some servers give every response the same id, so the replies must not disagree."""
    response = one.span.attributes.get(RESPONSE_ID)
    return (
        one.kind == other.kind == "model"
        and bool(response)
        and response == other.span.attributes.get(RESPONSE_ID)
        and not _differ(_facts(one)[-1], _facts(other)[-1])
    )


def _is_reported_again(one: Step, other: Step) -> bool:
    """A logging callback may write its span once the call is over."""
    if not _share_a_response(one, other) or _differ(one.input_tokens, other.input_tokens):
        return False
    if one.has_content and other.has_content and one.prompt and other.prompt:
        return one.prompt.turns() == other.prompt.turns()
    return one.span.name != other.span.name


def _facts(model: Step) -> tuple[object, ...]:
    reply = model.reply
    return model.input_tokens, model.output_tokens, reply and (reply.text, [r.name for r in reply.requests])


def absorb(around: Placed, inner: Step) -> bool:
    """Folds a span into the one of its kind around it, if both record the same call."""
    outer = around.step
    if inner.kind == "tool":
        # Two instrumentations of one call. A tool that calls itself has another id or other arguments.
        if is_execution(inner.span) and not is_execution(outer.span):
            # A client may put the server's name before the tool's, and numbers its requests itself.
            if not (outer.tool or "").endswith(inner.tool or ""):
                return False
            take_outcome(around, inner.span)
        elif not _is_same_call(inner, outer):
            return False
        elif is_execution(inner.span) or _returns_the_error(outer, inner.span):
            take_outcome(around, inner.span)
        outer.args = inner.args if outer.args is None else outer.args
        outer.call_id = outer.call_id or inner.call_id
        outer.result = outer.result or inner.result
        return True
    if inner.kind == "retriever":  # The outer one has the last word: it may filter or rerank.
        outer.documents = inner.documents if outer.documents is None else outer.documents
        outer.document_details += inner.document_details
        return True
    if inner.kind != "model" or outer.covers_later_calls:
        return False
    outer.was_cancelled = inner.was_cancelled and not (outer.requested_model or outer.reply)
    outer.has_instructions = outer.has_instructions or inner.has_instructions
    # Tokens are those of the innermost spans, of which there are several after a retry.
    if inner.input_tokens is not None or inner.output_tokens is not None:
        is_retry = around.wraps_model and inner.span.parent_id == outer.span.span_id
        if is_retry:
            outer.input_tokens = (outer.input_tokens or 0) + (inner.input_tokens or 0)
            outer.output_tokens = (outer.output_tokens or 0) + (inner.output_tokens or 0)
        else:
            outer.input_tokens, outer.output_tokens = inner.input_tokens, inner.output_tokens
        around.wraps_model = True
    outer.agent = outer.agent or inner.agent
    outer.version = outer.version or inner.version
    outer.session_id = outer.session_id or inner.session_id
    outer.requested_model = outer.requested_model or inner.requested_model
    outer.served_model = outer.served_model or inner.served_model
    outer.finish_reason = outer.finish_reason or inner.finish_reason
    outer.reply = outer.reply or inner.reply
    outer.logs_arrived |= inner.logs_arrived
    if inner.has_content and not outer.has_content:
        outer.prompt, outer.has_content, outer.content_from_logs = inner.prompt, True, inner.content_from_logs
    return True


def _returns_the_error(outer: Step, inner: Span) -> bool:
    """As opposed to a tool that caught it and found another way."""
    message = error_message(inner)
    return bool(message and outer.result and not outer.span.failed and outer.result.value == message)


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other


def is_execution(span: Span) -> bool:
    """The span is the part of a tool call that does the work, so that its status is the call's."""
    return span.attributes.get("mcp.method.name") == "tools/call" or span.name == "claude_code.tool.execution"


def take_outcome(call: Placed, execution: Span) -> None:
    """MCP reports a failure as a result, which the span around it takes for a success."""
    tool = call.step
    if has_failed(execution):
        call.failed_at_ns = execution.end_ns
        # The span seldom holds more than "tool_error". The result has the tool's own words.
        said = tool.result and words_in(tool.result.value)
        tool.error = said or tool.error or described_error(execution)
    elif call.failed_at_ns is not None and execution.start_ns >= call.failed_at_ns:
        tool.error = None
