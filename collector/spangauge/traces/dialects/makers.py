"""Who made each tool call: which agent, for which task, and in which parallel branch."""

from collections import defaultdict

from spangauge.traces.dialects.exchanges import Call, Exchange
from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.metadata import metadata_value
from spangauge.traces.dialects.outline import MAX_CALL_DEPTH, Outline, depth_first
from spangauge.traces.dialects.values import text
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import ToolCall

_LONGEST_FILLER = 60
"""Characters of a remark beside a call, such as "One moment"."""


def read_makers(made: list[tuple[ToolCall, Call, Exchange]], steps: Outline, spans: list[Span]) -> None:
    """Fills in the agent, the task and the branch of each call."""
    agents = {each.step.span.span_id: each.step.agent for each in steps.all if each.step.kind == "agent"}
    # A graph gives each call of one reply a node of its own, so a call belongs where it was asked for.
    origins = [(call.request and exchange.model) or call.step for _, call, exchange in made]
    calls = [*filter(None, origins), *(each.step for each in steps.models)]
    paths = _branches(spans, {step.span.span_id for step in calls}) if len(made) > 1 else {}
    is_team = len(set(agents.values())) > 1
    tasks: dict[bytes, int] = {}
    if len(set(agents.values())) < len(agents):
        passing = {exchange.place.agent for _, call, exchange in made if _is_handoff(call, exchange)}
        tasks = _tasks(steps, agents, passing)
    for (tool_call, call, exchange), origin in zip(made, origins, strict=True):
        # A handoff that is a call shows in its own arguments whether the job has changed.
        if tasks and not _is_handoff(call, exchange):
            tool_call.task = tasks.get(exchange.place.agent)
        if is_team:
            tool_call.agent = agents.get(exchange.place.agent)
        if origin:
            tool_call.agent = tool_call.agent or _subgraph(origin.span)
            tool_call.branch = paths.get(origin.span.span_id) or None


def _is_handoff(call: Call, exchange: Exchange) -> bool:
    framework = framework_of((call.step or exchange.place.step).span)
    return framework is not None and call.name == framework.handoff_tool


def _tasks(steps: Outline, agents: dict[bytes, str | None], passing: set[bytes]) -> dict[bytes, int]:
    """By an agent's span id. Its instructions count too, since a loop may pass a draft in them."""
    replies = [(each.agent, reply) for each in steps.models if (reply := each.step.reply) and reply.texts]
    last_words = {agent: reply.text for agent, reply in replies}
    filler = {
        reply.text for _, reply in replies if reply.requests and len(reply.text or "") <= _LONGEST_FILLER
    }
    has_drafts = len({reply.text for _, reply in replies if len(reply.text or "") > _LONGEST_FILLER}) > 1
    given: defaultdict[str | None, dict[bytes, object]] = defaultdict(dict)
    said: set[tuple[str | None, str | None]] = set()
    for placed in steps.models:
        name, prompt, reply = agents.get(placed.agent), placed.step.prompt, placed.step.reply
        if placed.agent in agents and placed.agent not in given[name] and prompt:
            texts = (turn.text for turn in prompt.newest_first() if turn.texts)
            # A remark beside a handoff was no job if the agent has nothing to say to it.
            ignored = () if placed.agent in last_words else filler
            latest = next(
                (words for words in texts if (name, words) not in said and words not in ignored), None
            )
            given[name][placed.agent] = prompt.instructions(), latest
        said.add((name, reply.text if reply else None))
    tasks: dict[bytes, int] = {}
    for rounds in given.values():
        jobs, answers = list(rounds.values()), [last_words.get(agent) for agent in rounds]
        # A loop's first round is given the request and the others the feedback, even if nothing moves.
        if len(jobs) > 2 and jobs[1] == jobs[2] and answers[0] == answers[1] == answers[2]:
            jobs[0] = jobs[1]
        numbers = {job: number for number, job in enumerate(dict.fromkeys(jobs))}
        if len(numbers) > 1:
            tasks.update(zip(rounds, map(numbers.__getitem__, jobs), strict=True))
    # Among agents that only exchange remarks, a handoff's arguments decide for the other calls too.
    return {agent: task for agent, task in tasks.items() if has_drafts or agent not in passing}


def _subgraph(span: Span) -> str | None:
    """LangGraph's agents have no agent spans. One without a name goes by the nodes that it runs in."""
    nodes = (text(metadata_value(span, "langgraph_checkpoint_ns")) or "").split("|")[:-1]
    if not nodes:
        return None
    return text(metadata_value(span, "lc_agent_name")) or "/".join(node.partition(":")[0] for node in nodes)


def _branches(spans: list[Span], calls: set[bytes]) -> dict[bytes, list[str]]:
    """By span id, the branches around it, as in `ToolCall.branch`. Only spans around `calls` can be one."""
    ordered = list(depth_first(spans, None))
    # A span may be closed long after its work, so it counts only until its last call has ended.
    busy_until: defaultdict[bytes, int] = defaultdict(int)
    for span in reversed(ordered):
        if end_ns := span.end_ns if span.span_id in calls else busy_until.get(span.span_id):
            busy_until[span.parent_id] = max(busy_until[span.parent_id], end_ns)
    forks: dict[bytes, list[bytes]] = {}
    latest: dict[bytes, tuple[list[bytes], int]] = {}
    for span in ordered:
        if span.span_id in busy_until and span.span_id not in calls:
            fork, until_ns = latest.get(span.parent_id, ([], 0))
            # It must overlap all of a fork's branches, or one slow task would make a loop's rounds parallel.
            if span.start_ns >= until_ns:
                fork, until_ns = [], busy_until[span.span_id]
            forks[span.span_id] = fork
            fork.append(span.span_id)
            latest[span.parent_id] = fork, min(until_ns, busy_until[span.span_id])
    paths: dict[bytes, list[str]] = {}
    for span in ordered:
        path, fork = paths.get(span.parent_id, []), forks.get(span.span_id, [])
        if len(fork) > 1 and len(path) < MAX_CALL_DEPTH:
            path = [*path, fork[0].hex(), span.span_id.hex()]
        paths[span.span_id] = path
    return paths
