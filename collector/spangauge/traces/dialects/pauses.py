"""A turn that waits for an approval or an outside result is two runs: one pauses, and one resumes."""

import msgspec

from spangauge.traces.dialects.exchanges import Exchange, pair
from spangauge.traces.dialects.failures import raised_interrupt
from spangauge.traces.dialects.gaps import starts_at_once
from spangauge.traces.dialects.outline import Outline
from spangauge.traces.dialects.step import CallRequest, ModelMessage, Step
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import Run


def is_paused(speaker: Step | None, steps: Outline, last: Exchange | None) -> bool:
    """Whether the run stopped to wait. `last` is its latest model call at the top level."""
    if (speaker and speaker.paused) or awaits_approval(last):
        return True
    asked_ns = last.model.span.start_ns if last and last.model else 0
    for step in steps.own:
        # An interrupt that a later model call followed was dealt with inside the run.
        if (span := step.span).end_ns > asked_ns and (
            (step.paused and step.kind == "tool") or ((span.failed or span.events) and raised_interrupt(span))
        ):
            return True
    if not (last and last.tools):
        return False
    # Some frameworks mark nothing. They record the arguments of a call that waits, and no result.
    return any(
        tool.calls_models
        and tool.args is not None
        and not tool.was_cancelled
        and not (tool.result or tool.error or tool.span.failed or tool.ends_turn or tool.is_handoff)
        for tool in last.tools
    )


def awaits_approval(last: Exchange | None) -> bool:
    """The provider ended its reply by asking leave to call an MCP tool."""
    return bool(last and last.model and last.model.paused)


def read_pause(run: Run, own: list[Exchange]) -> None:
    """Needs the tool calls. While calls wait, there is no answer, and they have no result to miss."""
    if own and not (own[-1].calls or awaits_approval(own[-1])):
        return  # The agent has answered, and waits for what the user says next.
    run.output = run.outputs = None
    for call in run.tool_calls:
        if call.step == run.tool_calls[-1].step and not call.failed:
            call.result_captured = call.result_captured or call.args is not None


def resume(root: Span, steps: Outline, exchanges: list[Exchange], *, began_earlier: bool) -> bool:
    """Whether the run takes up a paused turn. If so, gives its first calls their requests from before."""
    # The outermost steps hold the input: the root, or a span directly inside it.
    if not (
        steps.own[0].resumes or steps.own[:2][-1].resumes or (began_earlier and starts_at_once(root, steps))
    ):
        return False
    unasked = [each for each in exchanges if each.model is None]
    if not (began_earlier or unasked):
        return False  # It was resumed with the user's next message, which begins a turn.
    firsts = {each.place.agent: each.model for each in reversed(exchanges) if each.model}
    given = [request for step in steps.own if step.kind == "chain" for request in _requests_given(step)]
    for agent in {each.place.agent for each in unasked}:
        waiting = {id(each.tools[0]): each for each in unasked if each.place.agent == agent}
        turns = turn_so_far(firsts.get(agent))
        requests = [request for turn in reversed(turns) for request in turn.requests] or given
        results = {result.id: result for turn in turns for result in turn.results if result.id}
        for call in pair(requests, [each.tools[0] for each in waiting.values()]):
            if call.step and call.request:
                call.echoed = results.get(call.request.id or "")
                waiting[id(call.step)].calls = [call]
    return True


def read_earlier_results(run: Run, exchanges: list[Exchange]) -> None:
    """Adds what tools returned before the pause to the context, since the model may rely on it."""
    first = next((each.model for each in exchanges if each.model and not each.place.tool), None)
    turns = turn_so_far(first)
    names = {request.id: request.name for turn in turns for request in turn.requests if request.id}
    results = [(each.name or names.get(each.id or ""), each) for turn in turns for each in turn.results]
    # The run's own results are left out: one that repeats an invented argument is no source for it.
    for call in run.tool_calls:
        if call.step is None and results:
            latest = range(len(results) - 1, -1, -1)
            same_id = [at for at in latest if call.id and results[at][1].id == call.id]
            for at in (same_id or [at for at in latest if results[at][0] in (call.name, None)])[:1]:
                del results[at]
    earlier = [msgspec.json.encode({"tool": name, "result": each.value}).decode() for name, each in results]
    run.context = earlier + run.context
    run.context_steps = [0] * len(earlier) + run.context_steps


def turn_so_far(model: Step | None) -> list[ModelMessage]:
    """The messages of a prompt that follow the user's last, oldest first."""
    turns: list[ModelMessage] = []
    for turn in model.prompt.newest_first() if model and model.prompt else ():
        if turn.role == "user" and not turn.results:
            break
        turns.append(turn)
    return turns[::-1]


def _requests_given(node: Step) -> list[CallRequest]:
    """The calls that a graph's node was handed to run."""
    return [
        CallRequest(each["name"], each["args"], each["id"])
        for each in (node.inputs if type(node.inputs) is list else ())
        if type(each) is dict and [type(each.get(key)) for key in ("name", "args", "id")] == [str, dict, str]
    ]
