"""Shares out the spans under one span among the turns that it covers, in an app with no agent span."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from spangauge.traces.dialects.base import RunSpans
from spangauge.traces.dialects.outline import Placed, depth_first, outline
from spangauge.traces.dialects.plain_apps import stated_session
from spangauge.traces.dialects.questions import Call, Round
from spangauge.traces.dialects.reader import read_steps
from spangauge.traces.dialects.step import Step
from spangauge.traces.dialects.turn_spans import kind_of, turns_among
from spangauge.traces.otlp.records import Span

_SHARED = -1


class TurnSpans(NamedTuple):
    span_ids: list[bytes]
    """Depth first."""
    length: int
    """How many questions a whole turn asks the model. 0 if a span marks it."""
    is_short: bool
    """It asked fewer, so a call may be still to come."""


def split_into_turns(run_spans: RunSpans, known: Mapping[bytes, int], *, is_open: bool) -> list[TurnSpans]:
    """By their start, or empty for one turn. Spans that are of several turns or of none are left out.

    `known` has the spans that covered earlier turns, each with the `length` of those.
    """
    top, steps = run_spans.spans[0], read_steps([run_spans])[0]
    spans, placed = list(depth_first(run_spans.spans, top.span_id)), outline(run_spans, steps)
    calls = _calls(spans, placed.models + placed.asides, steps)
    rounds = turns_among(calls, known, is_open) if calls else []
    if placed.asides:
        # A helper may be part of every round, as a query's rewriting is. It is never a round on its own.
        main = {id(each.step) for each in placed.models}
        has_main = [not each.length or any(id(call.step) in main for call in each.calls) for each in rounds]
        if not (rounds and all(has_main)) and (calls := _calls(spans, placed.models, steps)):
            rounds = turns_among(calls, known, is_open)
    if not rounds:
        return []
    rounds.sort(key=lambda each: each.calls[0].step.span.start_ns)
    turn_of = {call.step.span.span_id: at for at, each in enumerate(rounds) for call in each.calls}
    _spread(spans, turn_of)
    if not any(each.length for each in rounds):
        for span in _turns_without_a_call(spans, steps, turn_of):
            turn_of[span.span_id] = len(rounds)
            rounds.append(Round([]))
        _spread(spans, turn_of)
    timeline = _Timeline(rounds)
    for span in spans:
        if span.span_id in steps and span.span_id not in turn_of:
            turn_of[span.span_id] = timeline.turn_of(steps[span.span_id])
    _spread(spans, turn_of)
    turns = [TurnSpans([], each.length, each.is_short) for each in rounds]
    for span in spans:
        if (at := turn_of.get(span.span_id, _SHARED)) != _SHARED:
            turns[at].span_ids.append(span.span_id)
    return [each for each in turns if each.span_ids]  # a call with another turn's below it is shared


def _calls(spans: list[Span], models: list[Placed], steps: Mapping[bytes, Step]) -> list[Call]:
    """Those outside any tool, each with the conversation that it or the nearest span above it states."""
    own = {each.step.span.span_id: each.step for each in models if not each.tool}
    path, calls = spans[:1], list[Call]()
    for span in spans[1:]:
        while len(path) > 1 and path[-1].span_id != span.parent_id:
            path.pop()
        if span.span_id in own:
            calls.append(Call(own[span.span_id], tuple(path), stated_session([span, *reversed(path)])))
        elif calls and span.span_id in steps and steps[span.span_id].kind == "tool":
            calls[-1] = calls[-1]._replace(ran_a_tool=True)
        path.append(span)
    return calls


def _turns_without_a_call(
    spans: list[Span], steps: Mapping[bytes, Step], turn_of: dict[bytes, int]
) -> list[Span]:
    """Their steps are no other turn's."""
    tops = [
        each for each in spans[1:] if turn_of.get(each.parent_id) == _SHARED and each.span_id not in steps
    ]
    kinds = {kind_of(each) for each in tops if turn_of.get(each.span_id, _SHARED) != _SHARED}
    above_steps = {step.span.parent_id for step in steps.values()}
    return [
        each
        for each in tops
        if each.span_id in above_steps and each.span_id not in turn_of and kind_of(each) in kinds
    ]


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
        calls = [(call.step, at) for at, each in enumerate(rounds) for call in each.calls]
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
