"""Works out which agent and which tool call each of a run's steps belongs to."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

import msgspec

from spangauge.traces.dialects.asides import is_guardrail, unmarked_asides
from spangauge.traces.dialects.base import RunSpans
from spangauge.traces.dialects.placed import Placed as Placed
from spangauge.traces.dialects.step import Step
from spangauge.traces.dialects.twins import RESPONSE_ID, absorb, is_execution, take_outcome, without_twins
from spangauge.traces.otlp.records import Span

MAX_CALL_DEPTH = 32
"""Calls nested deeper are listed at this depth, so that a Run can always be written as JSON."""
# Ids settle ties the same way every time.
_ORDER = attrgetter("start_ns", "end_ns", "span_id")
START = attrgetter("step.span.start_ns")


class Outline(msgspec.Struct, gc=False):
    """A run's steps, and the selections that are read from them. Each is by start time."""

    all: list[Placed]
    own: list[Step]
    """Those that are inside no tool call."""
    models: list[Placed]
    retrievers: list[Placed]
    """Those that did not fail."""
    childless_agents: list[Span]
    """Those that are inside no tool call."""
    has_failures: bool = False
    """One of `own` has an error status, or may have been cancelled."""
    asides: list[Placed] = []
    """The model calls of helpers that are in no other list. Only their tokens count."""


def outline(run_spans: RunSpans, read: dict[bytes, Step]) -> Outline:
    """Takes the run's steps by span id. A call that was recorded by two nested spans is one step."""
    every, is_guarded = _steps_in(run_spans, read)
    # A guardrail may also be wrapped around the app's only model call.
    if is_guarded and not any(p.step.span.failed or (p.step.kind == "model" and not p.aside) for p in every):
        for placed in every:
            placed.aside = False
    steps = _selections([p for p in every if not p.aside] if is_guarded else every)
    if len(steps.models) > 1 and not _is_one_tool_loop(steps.own):
        steps = _selections(_without_helpers(steps, run_spans.root))
    if len(steps.all) < len(every):
        kept = set(map(id, steps.models))
        steps.asides = [p for p in every if p.step.kind == "model" and id(p) not in kept]
    return steps


def _is_one_tool_loop(own: list[Step]) -> bool:
    """A tool ran between every two model calls, as in most runs."""
    after_model = False
    for step in own:
        if step.kind == "model":
            if after_model:
                return False
            after_model = True
        elif step.kind == "tool":
            after_model = False
    return True


def _without_helpers(steps: Outline, root: Span | None) -> list[Placed]:
    """Helpers that came before the conversation are marked and kept: it may build on what they were given."""
    calls: list[Placed] = []
    ran_tools: set[int] = set()
    for placed in steps.all:
        if placed.step.kind == "model" and not placed.tool:
            calls.append(placed)
        elif placed.step.kind == "tool" and not placed.tool:
            ran_tools.add(len(calls) - 1)
    if len(calls) < 2:
        return steps.all
    root_id = root and root.span_id
    named = {step.span.span_id: step for step in steps.own if step.span.span_id != root_id}
    makers = [named.get(call.agent) or named.get(call.step.span.parent_id) for call in calls]
    names = [maker.span.name if maker else "" for maker in makers]
    stated = steps.own[0].output if steps.own[0].span.span_id == root_id else None
    asides = unmarked_asides([call.step for call in calls], names, ran_tools, stated and stated.strip())
    main = [call for index, call in enumerate(calls) if index not in asides]
    dropped = set()
    for index in asides:
        call, maker = calls[index], makers[index]
        call.aside = True
        if call.step.reply:  # Its structured output is no call of a tool.
            call.step.reply = msgspec.structs.replace(call.step.reply, requests=[])
        if call.step.span.start_ns > main[0].step.span.start_ns:
            dropped.add(call.step.span.span_id)
            if maker and maker.span.start_ns > main[-1].step.span.start_ns:
                dropped.add(maker.span.span_id)
    return [p for p in steps.all if p.step.span.span_id not in dropped and p.agent not in dropped]


def _selections(every: list[Placed]) -> Outline:
    steps = Outline(every, [], [], [], [])
    for placed in every:
        step = placed.step
        if not placed.tool:
            steps.own.append(step)
            if step.span.failed or step.was_cancelled is not False:
                steps.has_failures = True
        if step.kind == "model":
            steps.models.append(placed)
        elif step.kind == "retriever" and not step.span.failed:
            steps.retrievers.append(placed)
        elif step.kind == "agent" and not (placed.has_children or placed.tool):
            steps.childless_agents.append(step.span)
    return steps


def _steps_in(run_spans: RunSpans, read: dict[bytes, Step]) -> tuple[list[Placed], bool]:
    """Also says whether there is a guardrail. The steps inside one are marked as aside."""
    root_id = run_spans.root.span_id if run_spans.root else None
    is_ordered = _is_depth_first(run_spans.spans)
    steps: list[Placed] = []
    within: dict[bytes, Placed | None] = {}
    scopes = set()
    guarded: set[bytes] = set()
    responses: set[str] = set()
    repeats = False
    for span in run_spans.spans if is_ordered else depth_first(run_spans.spans, root_id):
        step = read.get(span.span_id)
        around = None if span.span_id == root_id else within.get(span.parent_id)
        if span.parent_id in guarded or (step is None and is_guardrail(span)):
            guarded.add(span.span_id)
        if step is None:
            if around and around.step.kind == "tool" and is_execution(span):
                take_outcome(around, span)
        elif not (around and around.step.kind == step.kind and absorb(around, step)):
            around = _place(step, around)
            steps.append(around)
            scopes.add(span.scope)
            if guarded:
                around.aside = span.span_id in guarded
            if step.kind == "model":
                if type(response := span.attributes.get(RESPONSE_ID)) is str:
                    repeats = repeats or response in responses
                    responses.add(response)
            elif span.failed and step.kind == "tool" and is_execution(span):
                take_outcome(around, span)
        within[span.span_id] = around
    if not is_ordered:
        steps.sort(key=START)
    return without_twins(steps) if repeats or len(scopes) > 1 else steps, bool(guarded)


def _is_depth_first(spans: list[Span]) -> bool:
    """As in most runs: each span starts later than the one before it, under that one or its ancestors."""
    path, start_ns = [spans[0].span_id], spans[0].start_ns
    for span in spans[1:]:
        while path[-1] != span.parent_id:
            path.pop()
            if not path:
                return False
        if span.start_ns <= start_ns:
            return False
        path.append(span.span_id)
        start_ns = span.start_ns
    return True


def depth_first(spans: list[Span], root_id: bytes | None) -> Iterator[Span]:
    ids = {span.span_id for span in spans}
    children: defaultdict[bytes, list[Span]] = defaultdict(list)
    pending: list[Span] = []
    # Latest first, so that they come off the stack in order.
    for span in sorted(spans, key=_ORDER, reverse=True):
        if span.parent_id in ids and span.span_id != root_id:
            children[span.parent_id].append(span)
        else:
            pending.append(span)
    while pending:
        yield (span := pending.pop())
        pending += children.pop(span.span_id, ())


def _place(step: Step, around: Placed | None) -> Placed:
    if around is None:
        return Placed(step, b"", b"", 0)
    around.has_children = True
    outer = around.step
    if outer.kind == "tool" and around.depth < MAX_CALL_DEPTH:
        return Placed(step, outer.span.span_id, outer.span.span_id, around.depth + 1)
    agent = outer.span.span_id if outer.kind == "agent" else around.agent
    return Placed(step, agent, around.tool, around.depth)
