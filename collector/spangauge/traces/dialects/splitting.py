"""Shares out the spans under one span among the turns that it covers, in an app with no agent span."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from spangauge.traces.dialects.base import RunSpans
from spangauge.traces.dialects.outline import Placed, depth_first, outline
from spangauge.traces.dialects.plain_apps import stated_session
from spangauge.traces.dialects.questions import Round, rounds_of
from spangauge.traces.dialects.reader import read_steps
from spangauge.traces.dialects.step import Step
from spangauge.traces.otlp.records import Span

_SHARED = -1


class TurnSpans(NamedTuple):
    span_ids: list[bytes]
    """Depth first."""
    is_short: bool
    """Other turns asked the model more, so a call may be still to come."""


def split_into_turns(run_spans: RunSpans, *, is_open: bool, is_batch: bool) -> list[TurnSpans]:
    """By their start, or empty for one turn. Spans that are of several turns or of none are left out."""
    top, steps = run_spans.spans[0], read_steps([run_spans])[0]
    spans, placed = list(depth_first(run_spans.spans, top.span_id)), outline(run_spans, steps)
    rounds = rounds_of(_in_order(spans, placed.models + placed.asides), is_open=is_open, is_batch=is_batch)
    if placed.asides:
        # A helper may be part of every round, as a query's rewriting is. It is never a turn on its own.
        main = {each.step.span.span_id for each in placed.models}
        if not (rounds and all(any(call.span.span_id in main for call in each.calls) for each in rounds)):
            rounds = rounds_of(_in_order(spans, placed.models), is_open=is_open, is_batch=is_batch)
    if not rounds:
        return []
    rounds.sort(key=lambda each: each.calls[0].span.start_ns)
    turn_of = {call.span.span_id: at for at, each in enumerate(rounds) for call in each.calls}
    _spread(spans, turn_of)
    timeline = _Timeline(rounds)
    for span in spans:
        if span.span_id in steps and span.span_id not in turn_of:
            turn_of[span.span_id] = timeline.turn_of(steps[span.span_id])
    _spread(spans, turn_of)
    turns = [TurnSpans([], each.is_short) for each in rounds]
    for span in spans:
        if (at := turn_of.get(span.span_id, _SHARED)) != _SHARED:
            turns[at].span_ids.append(span.span_id)
    return turns


def _in_order(spans: list[Span], calls: list[Placed]) -> list[tuple[Step, str | None]]:
    """Those outside any tool, each with the conversation that it or the nearest span above it states."""
    own = {each.step.span.span_id: each.step for each in calls if not each.tool}
    sessions: dict[bytes, str | None] = {}
    for span in spans:
        sessions[span.span_id] = stated_session([span]) or sessions.get(span.parent_id)
    return [(own[span.span_id], sessions[span.span_id]) for span in spans if span.span_id in own]


def _spread(spans: list[Span], turn_of: dict[bytes, int]) -> None:
    """A span with just one turn's steps below it is that turn's, and so is all else below it."""
    turn_of[spans[0].span_id] = _SHARED
    for span in reversed(spans[1:]):
        if (at := turn_of.get(span.span_id)) is not None and turn_of.setdefault(span.parent_id, at) != at:
            turn_of[span.parent_id] = _SHARED
    for span in spans[1:]:
        if (at := turn_of.get(span.parent_id, _SHARED)) != _SHARED:
            turn_of.setdefault(span.span_id, at)


class _Timeline:
    """Places the steps that no span ties to a turn."""

    def __init__(self, rounds: list[Round]) -> None:
        calls = [(call, at) for at, each in enumerate(rounds) for call in each.calls]
        self._starts = sorted((call.span.start_ns, at) for call, at in calls)
        self._requests: dict[str | None, list[tuple[int, int]]] = {}
        """By a tool's name and by a call's id: when the model calls that asked for it ended."""
        for call, at in sorted(calls, key=lambda each: each[0].span.end_ns):
            for request in call.reply.requests if call.reply else ():
                for key in filter(None, (request.id, request.name)):
                    self._requests.setdefault(key, []).append((call.span.end_ns, at))

    def turn_of(self, step: Step) -> int:
        span = step.span
        if step.kind == "retriever":  # it serves the call that follows
            return self._starts[min(bisect_left(self._starts, (span.end_ns,)), len(self._starts) - 1)][1]
        before = self._requests.get(step.call_id) or self._requests.get(step.tool) or self._starts
        return before[max(bisect_right(before, (span.start_ns + 1,)) - 1, 0)][1]
