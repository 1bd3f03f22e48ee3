"""Notices model calls whose spans are missing.

Frameworks also run tools that no model asked for, end a turn on a tool's result, and have agents that call no
model. So an oddity counts as a missing span only if there was time for a model call.
"""

import re
from collections import Counter

from spangauge.traces.dialects.exchanges import Exchange
from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.outline import Outline
from spangauge.traces.dialects.step import Prompt
from spangauge.traces.otlp.records import Span

_LONGEST_BOOKKEEPING_NS = 10_000_000
_LONGEST_CHECK_NS = 100_000_000
_LONGEST_SET_UP_NS = 250_000_000
_STATES = (
    ("input.value", "output.value"),
    ("traceloop.entity.input", "traceloop.entity.output"),
    ("langfuse.observation.input", "langfuse.observation.output"),
    ("gen_ai.prompt", "gen_ai.completion"),
)
_REPLY_ID = re.compile(r'"response_metadata": ?\{".{0,2000}?"id": ?"([^"]{1,200})"')
"""A message that the application wrote itself has no such metadata."""
_TIMED_ID = re.compile(r"lc_run--([0-9a-f]{8})-([0-9a-f]{4})-7")
"""LangChain's own ids hold a UUID of version 7, which starts with the time in milliseconds."""


def lacks_last_call(root: Span, steps: Outline, last: Exchange | None, spans: list[Span]) -> bool:
    """The model call that gave the answer is missing. `last` is the latest at the top level of the run."""
    if last is None or last.model is None:
        return True
    if steps.childless_agents and _a_later_agent_lacks_its_call(steps, last.model.span.start_ns):
        return True
    asked_for_tools = last.model.reply.requests if last.model.reply else last.tools
    if not asked_for_tools or any(step.ends_turn for step in (*last.tools, steps.own[-1])):
        return False
    if not last.tools:
        return True
    idle_ns, room_ns = max(tool.span.end_ns for tool in last.tools), _room_ns(steps)
    for span in _chores_after(idle_ns, spans):
        if span.start_ns - idle_ns > room_ns:
            return True
        idle_ns = max(idle_ns, span.end_ns)
    return root.end_ns - idle_ns > room_ns


def _chores_after(time_ns: int, spans: list[Span]) -> list[Span]:
    later = ((span, framework_of(span)) for span in spans if span.start_ns >= time_ns)
    return [span for span, framework in later if framework and span.name.startswith(framework.chores)]


def _a_later_agent_lacks_its_call(steps: Outline, after_ns: int) -> bool:
    """A brief one is the app's own code. It may take longer if it is as silent in each round of a loop."""
    quickest_ns = _quickest_ns(steps)
    brief_ns = min(quickest_ns // 4, _LONGEST_CHECK_NS)
    silent = Counter(agent.name for agent in steps.childless_agents)
    invoked = Counter(step.span.name for step in steps.own)
    rounds = {name for name, count in silent.items() if 1 < count == invoked[name]}
    return any(
        agent.end_ns - agent.start_ns > (quickest_ns // 2 if agent.name in rounds else brief_ns)
        for agent in steps.childless_agents
        if agent.start_ns > after_ns
    )


def lacks_call_before_a_tool(steps: Outline, exchanges: list[Exchange]) -> bool:
    """A tool answered a request, as its call id shows, but no model call that arrived made it."""
    odd = [
        each
        for each in exchanges
        if (each.model is None and not (each.calls and each.calls[0].request))
        or (each.model and each.model.reply and len(each.calls) > len(each.model.reply.requests))
    ]
    if not odd:
        return False
    talking, room_ns = {placed.agent for placed in steps.models}, _room_ns(steps)
    for exchange in odd:
        if exchange.model is None:
            if exchange.place.agent in talking and exchange.tools[0].call_id:
                return True
            continue
        unasked = {id(call.step) for call in exchange.calls if call.request is None}
        # Where tool spans are children of the model's span, its end says nothing.
        ended_ns = min(exchange.model.span.end_ns, exchange.tools[0].span.start_ns)
        for tool in exchange.tools:
            if id(tool) in unasked and tool.call_id and tool.span.start_ns - ended_ns > room_ns:
                return True
            ended_ns = max(ended_ns, tool.span.end_ns)
    return False


def lacks_a_round(steps: Outline, exchanges: list[Exchange]) -> bool:
    """A prompt holds a later request than the reply before it made, and no model call here made that."""
    quickest_ns = 0
    for each in exchanges:
        if not (each.tools and each.successor and each.model and each.model.reply):
            continue
        pause_ns = each.successor.span.start_ns - each.tools[-1].span.end_ns
        # If the call's own tool is missing too, a later one of the same name is taken for it.
        pause_ns = max(pause_ns, each.tools[0].span.start_ns - each.model.span.end_ns)
        if pause_ns > _LONGEST_BOOKKEEPING_NS and each.successor.prompt:
            quickest_ns = quickest_ns or _quickest_ns(steps)
            if pause_ns > quickest_ns // 2 and _follows_unknown_request(each, each.successor.prompt, steps):
                return True
    return False


def _follows_unknown_request(exchange: Exchange, prompt: Prompt, steps: Outline) -> bool:
    requests = [call.request for call in exchange.calls if call.request]
    # An id that is made of the tool's name and a position comes again in each round.
    asked = {each.id for each in requests if each.id and not each.id.startswith(f"{each.name}_")}
    later: set[str | None] = set()
    for turn in prompt.newest_first():
        ids = {request.id for request in turn.requests}
        if ids & asked:
            replies = (placed.step.reply for placed in steps.models) if later else ()
            return bool(later - {None, *(each.id for reply in replies if reply for each in reply.requests)})
        if turn.role == "user" and not turn.results:
            break
        later |= ids
    return (not asked or later == {None}) and _shows_more_requests(exchange, prompt, steps)


def _shows_more_requests(exchange: Exchange, prompt: Prompt, steps: Outline) -> bool:
    """For requests that ids do not tell apart."""
    if not (exchange.model and exchange.model.prompt and exchange.successor):
        return False
    until_ns = exchange.successor.span.start_ns
    replies = [each.step.reply for each in steps.models if each.step.span.start_ns < until_ns]
    in_all = sum(len(reply.requests) for reply in replies if reply)
    in_line = _requests_in_turn(exchange.model.prompt) + len(exchange.calls)
    return _requests_in_turn(prompt) > max(in_all, in_line)


def _requests_in_turn(prompt: Prompt) -> int:
    count = 0
    for turn in prompt.newest_first():
        if turn.role == "user" and not turn.results:
            break
        count += len(turn.requests)
    return count


def lacks_an_agents_start(steps: Outline, own: list[Exchange], exchanges: list[Exchange]) -> bool:
    """A later agent's first prompt ends on the result of a tool that no model call here asked for."""
    firsts = {each.place.agent: each.model for each in reversed(own)}
    asked = {call.name for each in exchanges if each.model for call in each.calls}
    asked.update(r.name for each in own if each.model and each.model.reply for r in each.model.reply.requests)
    agents = list(dict.fromkeys(step.agent for step in steps.own if step.kind == "agent"))
    for model in filter(None, firsts.values()):
        # An agent that ran before its caller began was called in an earlier turn.
        resumed = agents[: agents.index(model.agent)] if model.agent in agents else []
        for turn in model.prompt.newest_first() if model.prompt else ():
            if any(request.name not in asked and request.name not in resumed for request in turn.requests):
                return True
            if not turn.results:
                break
    return False


def lacks_a_graphs_call(steps: Outline, *, is_resumed: bool) -> bool:
    """A graph or a node returned a new reply of a LangChain model, which always has a span, and has none."""
    for placed in steps.all:
        is_whole_turn = placed is steps.all[0] and not (is_resumed or steps.models)
        if placed.step.kind in ("agent", "chain") and (is_whole_turn or not placed.has_children):
            attributes = placed.step.span.attributes
            for given, returned in _STATES:
                replies = _latest_replies(attributes.get(returned))
                new = replies and replies - _latest_replies(attributes.get(given))
                if not all(_predates(reply, steps.all[0].step.span) for reply in new):
                    return True
    return False


def _predates(reply_id: str, span: Span) -> bool:
    """The reply was made before the span began, so it came from a cache."""
    made = _TIMED_ID.match(reply_id)
    return made is not None and int(made[1] + made[2], 16) < span.start_ns // 1_000_000


def _latest_replies(state: object) -> set[str]:
    """The ids of those after the user's last message."""
    if type(state) is not str:
        return set()
    asked_at = max(0, state.rfind('"type": "human"'), state.rfind('"type":"human"'))
    return set(_REPLY_ID.findall(state, asked_at))


def starts_at_once(root: Span, steps: Outline) -> bool:
    """No model call fits between the start of the agent and the first call that has a span."""
    started_ns = root.start_ns
    for step in steps.own:
        if step.kind == "agent":
            started_ns = step.span.start_ns
        elif step.kind in ("model", "tool"):
            return step.span.start_ns - started_ns < min(_quickest_ns(steps), _LONGEST_SET_UP_NS)
    return False


def _quickest_ns(steps: Outline) -> int:
    return min((each.step.span.end_ns - each.step.span.start_ns for each in steps.models), default=0)


def _room_ns(steps: Outline) -> int:
    """A pause longer than this may hide a model call."""
    return min(_quickest_ns(steps) // 4, _LONGEST_BOOKKEEPING_NS)
