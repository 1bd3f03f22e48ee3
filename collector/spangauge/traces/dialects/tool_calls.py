"""The tool calls of a run, and the tools that its model calls declared."""

from collections import Counter, defaultdict

from spangauge.traces.dialects.exchanges import Call, Exchange
from spangauge.traces.dialects.failures import described_error, error_in, is_interrupt, text_of_blocks
from spangauge.traces.dialects.makers import read_makers
from spangauge.traces.dialects.messages import result_in
from spangauge.traces.dialects.outline import Outline
from spangauge.traces.dialects.step import Step, tool_declaration
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import Run, ToolCall, ToolDeclaration
from spangauge_scorers.core.shared import once_if_shared


def seconds(start_ns: int, end_ns: int) -> float | None:
    return (end_ns - start_ns) / 1e9 if end_ns >= start_ns else None


def read_tool_calls(run: Run, steps: Outline, exchanges: list[Exchange], spans: list[Span]) -> bool:
    """Fills in the calls and the declared tools. True if the span of a requested call may still come."""
    calls_inside: dict[bytes, list[ToolCall]] = {b"": run.tool_calls}
    model_calls: dict[bytes, int] = {}
    offers: dict[bytes, dict[str, int]] = {}
    unlisted: list[Step] = []
    seen: list[tuple[ToolCall, dict[str, int]]] = []
    made: list[tuple[ToolCall, Call, Exchange]] = []
    kinds = [each.step.kind for each in steps.all]
    may_be_team = kinds.count("agent") > 1 or kinds.count("chain") > 1
    start_ns = spans[0].start_ns
    awaits_span = False
    for exchange in exchanges:
        inside, model = exchange.place.tool, exchange.model
        number = offered = None
        if model:
            number = model_calls[inside] = model_calls.get(inside, -1) + 1
            # Every model call repeats the declarations: read them again only where they may have changed.
            offered = offers.get(model.span.parent_id)
            if model.prompt and (offered is None or _surprises(exchange.calls, offered)):
                tools = model.prompt.tools()
                offered = None if tools is None else _declare(run, tools)
                offers[model.span.parent_id] = offered or {}
        for call in exchange.calls:
            tool_call = _tool_call(call, number, start_ns)
            if may_be_team:
                made.append((tool_call, call, exchange))
            calls_inside.setdefault(inside, []).append(tool_call)
            if offered:
                seen.append((tool_call, offered))
            if call.step:
                if call.request is None and call.step.trusts_request and not call.step.call_id:
                    tool_call.by_app = _shows_requests(run, exchange)
                tool_call.children = calls_inside.setdefault(call.step.span.span_id, tool_call.children)
                if call.step.declaration or (model and offered is None):
                    unlisted.append(call.step)
            elif offered is not None and call.name not in offered:
                tool_call.failed = True
                tool_call.error = tool_call.error or "No such tool was declared."
            else:
                awaits_span = True
    if unlisted and run.tools is not None:
        _declare_unlisted(run, unlisted)
    if run.tools and len(run.tools) > len(_positions(run.tools)):
        versions = Counter(tool.name for tool in run.tools)
        for tool_call, offered in seen:
            if versions[tool_call.name] > 1:
                tool_call.declaration = offered.get(tool_call.name)
    if made:
        read_makers(made, steps, spans)
    return awaits_span


def _shows_requests(run: Run, exchange: Exchange) -> bool:
    """Whether a model's request for a tool that ran here would have been seen."""
    if run.partial or run.resumed:
        return False
    if (model := exchange.model) is None:
        return bool(run.steps and not exchange.place.tool)
    # A masked reply reads as one that asked for nothing, but it has no finish reason.
    return bool(model.reply and (model.reply.requests or model.finish_reason or not exchange.successor))


@once_if_shared
def _positions(tools: list[ToolDeclaration]) -> dict[str, int]:
    return {tool.name: position for position, tool in enumerate(tools)}


def _declare(run: Run, tools: list[ToolDeclaration]) -> dict[str, int]:
    """Where each tool stands in `run.tools`, which gains the new ones. Agents may share a tool's name."""
    if not run.tools:
        run.tools = tools
        return _positions(tools)
    known: defaultdict[str, list[int]] = defaultdict(list)
    for position, tool in enumerate(run.tools):
        known[tool.name].append(position)
    declared, positions = list(run.tools), {}
    for tool in tools:
        positions[tool.name] = next((at for at in known[tool.name] if declared[at] == tool), len(declared))
        if positions[tool.name] == len(declared):
            declared.append(tool)
    if len(declared) > len(run.tools):
        run.tools = declared
    return positions


def _declare_unlisted(run: Run, tools: list[Step]) -> None:
    """One agent's declarations say nothing of the tools of another, whose own were not recorded."""
    listed = {tool.name for tool in run.tools or ()}
    added = {
        step.tool: step.declaration or tool_declaration(step) or ToolDeclaration(step.tool)
        for step in tools
        if step.tool and step.tool not in listed and (step.declaration or not step.span.failed)
    }
    if added:
        run.tools = [*(run.tools or ()), *added.values()]


def _surprises(calls: list[Call], declared: dict[str, int]) -> bool:
    for call in calls:  # noqa: SIM110 (a generator costs more than these few calls)
        if call.step is None or call.name not in declared:
            return True
    return False


def _tool_call(call: Call, model_call: int | None, start_ns: int) -> ToolCall:
    step, request = call.step, call.request
    tool_call = ToolCall(name=call.name, step=model_call)
    if request:
        tool_call.args, tool_call.id = request.args, request.id
    if result := (step and step.result) or call.echoed:
        tool_call.result = result_in(result.value) if result is call.echoed else result.value
        tool_call.result_captured = True
        tool_call.error = error_in(tool_call.result)
        tool_call.failed = tool_call.error is not None
    if step:
        span = step.span
        if step.args is not None and not (step.trusts_request and tool_call.args is not None):
            tool_call.args = step.args
        tool_call.id = step.call_id or tool_call.id
        tool_call.offset_s = seconds(start_ns, span.start_ns)
        tool_call.duration_s = seconds(span.start_ns, span.end_ns)
        if step.error and tool_call.error is None:
            # A span without the result knows only that the call failed. The model was told why.
            told = None if step.result else text_of_blocks(tool_call.result)
            tool_call.error = told or step.error
        if span.failed and tool_call.error is None:
            tool_call.error = described_error(span)
        tool_call.failed = tool_call.error is not None
        if step.paused or step.declined or (is_interrupt(span) if span.failed else step.was_cancelled):
            tool_call.failed = tool_call.error = None
    return tool_call
