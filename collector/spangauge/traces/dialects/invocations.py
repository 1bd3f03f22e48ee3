"""Finds the turns among several invocations of agents under one entry span. They may also be stages."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise, takewhile

from spangauge.traces.dialects.base import RunSpans
from spangauge.traces.dialects.frameworks.openai_agents import OpenAIAgents
from spangauge.traces.dialects.outline import depth_first, outline
from spangauge.traces.dialects.reader import read_steps
from spangauge.traces.dialects.step import Step
from spangauge.traces.dialects.values import decoded
from spangauge.traces.otlp.records import Span

_PASSAGE = re.compile(r'[^"\\\n]{4,}')


def may_cover_turns(root: Span, spans: Iterable[Span]) -> bool:
    return root.scope in OpenAIAgents.scopes and sum(span.parent_id == root.span_id for span in spans) > 1


def split_invocations(run_spans: RunSpans) -> list[list[bytes]]:
    """Each turn's spans, depth first. A turn sends an agent an earlier question of its own and a new one."""
    steps, top = read_steps([run_spans])[0], run_spans.spans[0].span_id
    spans, placed = list(depth_first(run_spans.spans[1:], None)), outline(run_spans, steps)
    calls = (each for each in placed.models + placed.asides if each.agent and not each.tool)
    agents = {each.step.span.span_id: steps[each.agent].agent for each in calls}
    heard: defaultdict[str | None, set[str | None]] = defaultdict(set)
    asked: list[str | None] = []
    replies: list[tuple[str | None, str]] = []
    last: Step | None = None
    cuts, start, asked_at, is_first = [0], 0, 0, False
    for at, span in enumerate(spans):
        if span.parent_id == top:
            start, is_first = at, True
        if span.span_id not in agents or not (prompt := steps[span.span_id].prompt):
            continue
        agent, before, turns = agents[span.span_id], asked, prompt.turns()
        asked = [turn.text for turn in turns if turn.role == "user" and not turn.results]
        if is_first and asked[-1:] != before[-1:]:
            asked_at = start  # A router may be asked the message before the agent is.
        if is_first and last and len(asked) > 1 and asked != before and turns[-1].role == "user":
            # A retry asks the same again, and a map over documents sends no reply between its messages.
            goes_on = asked[-1:] != before[-1:] if last.span.failed else turns[-2].role != "user"
            if asked[-2] in heard[agent] and goes_on and not _is_feedback(asked[-1] or "", agent, replies):
                cuts.append(asked_at if asked_at > cuts[-1] else start)
        heard[agent].update(asked)
        last, is_first = steps[span.span_id], False
        replies.append((agent, (last.reply and last.reply.text) or ""))
    return [[span.span_id for span in spans[first:end]] for first, end in pairwise([*cuts, len(spans)])]


def _is_feedback(message: str, agent: str | None, replies: list[tuple[str | None, str]]) -> bool:
    """The message quotes what another agent has said since this one spoke."""
    remarks = [decoded(text) for _, text in takewhile(lambda each: each[0] != agent, reversed(replies))]
    texts = (each if type(each) is str else json.dumps(each, ensure_ascii=False) for each in remarks)
    return any(passage in message for text in texts for passage in _PASSAGE.findall(text))
