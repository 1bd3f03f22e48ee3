"""Joins the three records of a tool call: the model's request, the tool's span, and the next model input."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable

import msgspec

from spangauge.traces.dialects.failures import error_in
from spangauge.traces.dialects.messages import result_in
from spangauge.traces.dialects.outline import START, Placed
from spangauge.traces.dialects.step import CallRequest, Result, Step

_NEAR_STEPS = 200
"""Keeps a long run with no tool spans from costing the square of its length."""


class Call(msgspec.Struct, gc=False):
    name: str
    request: CallRequest | None = None
    step: Step | None = None
    echoed: Result | None = None
    """The result as the next model call was sent it. Only read if the span does not hold it."""


class Exchange(msgspec.Struct, gc=False):
    """A model call and the tool calls that followed it in the same conversation."""

    place: Placed
    model: Step | None
    """None for a tool call that no model call came before."""
    tools: list[Step] = []
    calls: list[Call] = []
    """In the order the model asked. Those it was not seen to ask for come last, by start time."""
    successor: Step | None = None
    """The next model call of the conversation."""


def exchanges_in(steps: list[Placed]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    latest: dict[bytes, Exchange] = {}
    askers: dict[tuple[bytes, str | None], Exchange] = {}
    for placed in steps:
        step, current = placed.step, latest.get(placed.agent)
        if step.kind == "model":
            if current:
                current.successor = step
            latest[placed.agent] = current = Exchange(placed, step)
            exchanges.append(current)
            for request in step.reply.requests if step.reply else ():
                askers[placed.agent, request.id] = current
        elif step.kind == "tool":
            # In a graph with parallel branches, the latest model call need not be the one that asked.
            if step.call_id:
                current = askers.get((placed.agent, step.call_id), current)
            if current:
                current.tools.append(step)
            else:
                exchanges.append(Exchange(placed, None, [step]))
    for exchange in exchanges:
        requests = exchange.model.reply.requests if exchange.model and exchange.model.reply else []
        if not (requests or exchange.tools):
            continue
        if 0 < len(requests) < len(exchange.tools):
            exchange.tools = _last_attempts(requests, exchange.tools)
        exchange.calls = pair(requests, exchange.tools)
        for call in exchange.calls:
            if exchange.successor and (call.step is None or call.step.result is None):
                _recover_results(exchange.calls[: len(requests)], exchange.successor)
                if len(exchange.calls) > len(requests):
                    exchange.calls = _pair_by_results(exchange.calls, len(requests))
                break
        for tool in exchange.tools:
            if tool.is_handoff:
                exchange.calls = _without_handoff(exchange.calls, tool)
        if len(exchange.calls) > len(exchange.tools):
            _pair_with_agents(exchange, steps)
    return exchanges


def _pair_by_results(calls: list[Call], asked: int) -> list[Call]:
    """A function of another name, such as a dispatcher, ran a request if the model was sent its result."""
    spare: defaultdict[bytes | None, deque[Step]] = defaultdict(deque)
    for call in calls[asked:]:
        if (tool := call.step) and tool.trusts_request and (tool.result or tool.span.failed):
            spare[_as_sent(tool.result) if tool.result else None].append(tool)
    for call in calls[:asked]:
        # One that raised has no result, and the model is told of that in the app's own words.
        if call.step is None and call.echoed and (queue := spare[_as_sent(call.echoed)] or spare[None]):
            call.step = queue.popleft()
    paired = {id(call.step) for call in calls[:asked]}
    return [call for call in calls if call.request or id(call.step) not in paired]


def _as_sent(result: Result) -> bytes:
    return msgspec.json.encode(result_in(result.value), order="sorted")


def _pair_with_agents(exchange: Exchange, steps: list[Placed]) -> None:
    """A request that names an agent may have no tool span. The agent's own then stands for the call."""
    first = bisect_left(steps, exchange.place.step.span.start_ns, key=START)
    near = steps[first : first + _NEAR_STEPS]
    for placed in near:
        step = placed.step
        if step is exchange.successor:
            return
        if step.kind == "agent" and step.calls_models and placed.tool == exchange.place.tool:
            waiting = (call for call in exchange.calls if call.step is None and call.name == step.agent)
            if call := next(waiting, None):
                own = [each.step for each in near if each.agent == step.span.span_id]
                call.step = Step("tool", step.span, tool=call.name, result=_last_words(own))


def _last_words(steps: list[Step]) -> Result | None:
    """An agent's last reply, or what it gave to a tool that ends its turn."""
    if steps and steps[-1].ends_turn and steps[-1].args is not None:
        return Result(steps[-1].args)
    reply = steps[-1].reply if steps else None
    return Result(reply.text) if reply and not reply.requests else None


def _last_attempts(requests: list[CallRequest], tools: list[Step]) -> list[Step]:
    """Middleware may run one requested call again after it failed. The model sees only the last outcome."""
    asked = Counter(request.name for request in requests)
    spare = Counter(tool.tool for tool in tools if tool.tool in asked)
    spare.subtract(asked)
    later: dict[Hashable, Step] = {}
    kept = []
    for tool in reversed(tools):
        key = tool.tool, tool.call_id or msgspec.json.encode(tool.args, order="sorted")
        again = later.get(key)
        failed = tool.span.failed or tool.error or (tool.result and error_in(tool.result.value))
        if failed and again and again.span.start_ns >= tool.span.end_ns and spare[tool.tool] > 0:
            spare[tool.tool] -= 1
        else:
            kept.append(tool)
        # Some instrumentations learn a call's id only from its result, which a failed attempt lacks.
        later[key] = later[tool.tool, msgspec.json.encode(tool.args, order="sorted")] = tool
    return kept[::-1]


def _without_handoff(calls: list[Call], handoff: Step) -> list[Call]:
    """The span does not name the tool that the model called, so its request is one that has no span.

    Of several handoffs only one runs, and its span is marked as failed.
    """
    if handoff.span.failed:
        return [call for call in calls if call.step and call.step is not handoff]
    request = next((call for call in reversed(calls) if call.step is None), None)
    return [call for call in calls if call.step is not handoff and call is not request]


# From the surest evidence to the weakest. Ids alone will not do: some frameworks renumber them.
_KEYS: tuple[Callable[[str | None, str | None, object], Hashable], ...] = (
    lambda name, call_id, args: call_id and (name, call_id),
    lambda name, call_id, args: args is not None and (name, msgspec.json.encode(args, order="sorted")),
    lambda name, call_id, args: name,
)


def pair(requests: list[CallRequest], tools: list[Step]) -> list[Call]:
    if len(requests) == len(tools) == 1 and requests[0].name == tools[0].tool:
        return [Call(requests[0].name, requests[0], tools[0])]
    calls = [Call(request.name, request) for request in requests]
    for key_of in _KEYS:
        if not (requests and tools):
            break
        waiting: defaultdict[Hashable, deque[Call]] = defaultdict(deque)
        for call, request in zip(calls, requests, strict=True):
            if call.step is None and (key := key_of(request.name, request.id, request.args)):
                waiting[key].append(call)
        unpaired = []
        for tool in tools:
            if queue := waiting.get(key_of(tool.tool, tool.call_id, tool.args)):
                queue.popleft().step = tool
            else:
                unpaired.append(tool)
        tools = unpaired
    return calls + [Call(tool.tool or "", None, tool) for tool in tools]


def _recover_results(calls: list[Call], successor: Step) -> None:
    requests = [call.request for call in calls if call.request]
    results = _results_for(requests, successor) if requests else []
    by_id = {result.id: result for result in results if result.id}
    if len(by_id) == len(requests) and by_id.keys() == {request.id for request in requests}:
        for call, request in zip(calls, requests, strict=True):
            call.echoed = by_id[request.id or ""]
    elif len(results) == len(calls) and all(
        result.name in (None, call.name) for call, result in zip(calls, results, strict=True)
    ):
        for call, result in zip(calls, results, strict=True):
            call.echoed = result


def _results_for(requests: list[CallRequest], successor: Step) -> list[Result]:
    """The results at the end of a model's input, if they answer these requests and not some later ones."""
    results: list[Result] = []
    for turn in successor.prompt.newest_first() if successor.prompt else ():
        if turn.requests:
            # Arguments that could not be parsed may come back as none.
            same = [(e.name, e.args or {}) for e in turn.requests] == [
                (r.name, r.args or {}) for r in requests
            ]
            return results[::-1] if same else []
        results.extend(reversed(turn.results))
    # Where the provider keeps the history, the input holds the results without their requests.
    ids = {request.id for request in requests}
    if all(each and each.startswith("fc_") for each in ids):  # OpenLLMetry gives the items' ids instead.
        return results[::-1]
    return [result for result in reversed(results) if result.id and result.id in ids]
