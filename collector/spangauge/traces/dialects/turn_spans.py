"""Finds turns by the spans around them, and where those do not tell, by what the model was asked."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import groupby

from spangauge.traces.dialects.pauses import turn_so_far
from spangauge.traces.dialects.plain_apps import asks_for_a_tool
from spangauge.traces.dialects.questions import SURELY_A_BATCH, Call, Round, outlast_a_request, rounds_of
from spangauge.traces.otlp.records import Span

_TURN = "turn"
_NUMBER = re.compile(r"[\s#:_-]*\b[\da-f-]*\d[\da-f-]*\b")
_DEEPEST = 16


def turns_among(calls: list[Call], known: Mapping[bytes, int], is_open: bool, depth: int = 0) -> list[Round]:
    """Takes the calls, depth first, that share the span at `depth` above them. Empty if they are one turn.

    `known` has the spans that covered earlier turns, each with their `Round.length`.
    """
    top = calls[0].above[depth]
    length = known.get(top.span_id)
    if _name(top) == _TURN and length is None:
        return []
    groups = _by_span(calls, depth + 1)
    spans = [span for span, _ in groups if span]
    if length or not spans or depth >= _DEEPEST:
        return rounds_of(calls, is_open=is_open, length=length or 0)
    if len(groups) == 1 and length is None:
        return turns_among(calls, known, is_open, depth + 1)
    if length is None and [_name(span) for span in spans].count(_TURN) < 2:
        rounds = rounds_of(calls, is_open=is_open)
        # A span around each model call says nothing of turns.
        if (rounds and len(groups) == len(calls)) or not _are_turns(groups, calls):
            return rounds
    turns: list[Round] = []
    for span, own in groups:
        if turns and _goes_on(turns[-1].calls[-1], own[0]):
            turns[-1].calls.extend(own)
        else:
            turns += (span and turns_among(own, known, False, depth + 1)) or [Round(own)]
    return turns if len(turns) > 1 or length is not None else []


def _name(span: Span) -> str:
    return _NUMBER.sub("", span.name.lower())


def _by_span(calls: list[Call], depth: int) -> list[tuple[Span | None, list[Call]]]:
    groups = (list(own) for _, own in groupby(calls, lambda call: [*map(id, call.above[depth : depth + 1])]))
    return [(own[0].above[depth] if len(own[0].above) > depth else None, own) for own in groups]


def _are_turns(groups: list[tuple[Span | None, list[Call]]], calls: list[Call]) -> bool:
    """They may also be the stages of one request."""
    sessions = [{call.session_id for call in own} for _, own in groups]
    if all(len(each) == 1 and None not in each for each in sessions) and len(set().union(*sessions)) > 1:
        return all(span for span, _ in groups)
    [(_, count)] = Counter(_name(span) for span, _ in groups if span).most_common(1)
    return count >= SURELY_A_BATCH and 2 * count > len(groups) and outlast_a_request(calls)


def _goes_on(last: Call, first: Call) -> bool:
    """Whether a span only holds the next step of a tool loop."""
    if last.has_failed or not asks_for_a_tool(last.step):
        return False
    return not first.step.prompt or bool(turn_so_far(first.step))
