"""Finds turns by the spans around them, and where those do not tell, by what the model was asked."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from string import digits

from spangauge.traces.dialects.pauses import turn_so_far
from spangauge.traces.dialects.plain_apps import asks_for_a_tool
from spangauge.traces.dialects.questions import (
    SURELY_A_BATCH,
    Call,
    Round,
    is_asked_again,
    outlast_a_request,
    rounds_of,
)
from spangauge.traces.otlp.records import Span

_TURN = "turn"
_WORD = re.compile(r"[^\W_]+")
_ID = re.compile(r"(?=[a-f]*\d)[\da-f]+")
_NAME_CHARS = 200
_DEEPEST = 16


def turns_among(calls: list[Call], known: Mapping[bytes, int], is_open: bool) -> list[Round]:
    """Takes the calls under one span, depth first. Empty if they are one turn.

    `known` has the spans that covered earlier turns, each with their `Round.length`.
    """
    found, turns = _below(calls, known, is_open, 0), []
    for each in found or [Round(calls)]:
        if len(parts := _by_conversation(each.calls)) == 1:
            turns.append(each)
        else:
            turns += [turn for own in parts for turn in _below(own, {}, is_open, 0) or [Round(own)]]
    return turns if found or len(turns) > 1 else []


def kind_of(span: Span) -> str:
    """Its name without numbers and ids."""
    words = _WORD.findall(span.name[:_NAME_CHARS].lower())
    return " ".join(word.rstrip(digits) for word in words if not _ID.fullmatch(word))


def _by_conversation(calls: list[Call]) -> list[list[Call]]:
    grouped: dict[str | None, list[Call]] = {}
    for call in calls:
        grouped.setdefault(call.session_id, []).append(call)
    if len(grouped) == 1 or None in grouped:
        return [calls]
    shared = (one for one, other in zip(calls[0].above, calls[-1].above, strict=False) if one is other)
    # A conversation does not begin within a tool loop, so such ids are only those of calls.
    if _TURN in map(kind_of, shared) or any(turn_so_far(own[0].step) for own in grouped.values()):
        return [calls]
    return list(grouped.values())


def _below(calls: list[Call], known: Mapping[bytes, int], is_open: bool, depth: int) -> list[Round]:
    """The calls share the span at `depth` above them."""
    top = calls[0].above[depth]
    length = known.get(top.span_id)
    if kind_of(top) == _TURN and length is None:
        return []
    groups = _by_span(calls, depth + 1)
    kinds = Counter(kind_of(span) for span, _ in groups if span)
    if length or not kinds or depth >= _DEEPEST:
        return rounds_of(calls, is_open=is_open, length=length or 0)
    if len(groups) == 1 and length is None:
        return _below(calls, known, is_open, depth + 1)
    if length is None and kinds[_TURN] < 2:
        rounds = rounds_of(calls, is_open=is_open)
        # A span around each model call says nothing of turns.
        if (rounds and len(groups) == len(calls)) or not _are_turns(groups, max(kinds.values()), calls):
            return rounds
    turns: list[Round] = []
    for span, own in groups:
        if turns and _goes_on(turns[-1].calls[-1], own[0], span):
            turns[-1].calls.extend(own)
        else:
            turns += (span and _below(own, known, False, depth + 1)) or [Round(own)]
    return turns if len(turns) > 1 or length is not None else []


def _by_span(calls: list[Call], depth: int) -> list[tuple[Span | None, list[Call]]]:
    groups = (list(own) for _, own in groupby(calls, lambda call: [*map(id, call.above[depth : depth + 1])]))
    return [(own[0].above[depth] if len(own[0].above) > depth else None, own) for own in groups]


def _are_turns(groups: list[tuple[Span | None, list[Call]]], alike: int, calls: list[Call]) -> bool:
    """They may also be the stages of one request. `alike` of the spans are of one kind."""
    sessions = [{call.session_id for call in own} for _, own in groups]
    if all(len(each) == 1 and None not in each for each in sessions) and len(set().union(*sessions)) > 1:
        return all(span for span, _ in groups)
    return alike >= SURELY_A_BATCH and 2 * alike > len(groups) and outlast_a_request(calls)


def _goes_on(last: Call, first: Call, span: Span | None) -> bool:
    """Whether a span only holds the next step of a tool loop, or another try."""
    is_in_a_loop = bool(turn_so_far(first.step))
    if last.step.span.failed:
        return is_asked_again(last, first) and (is_in_a_loop or not span or kind_of(span) != _TURN)
    if last.has_failed or not (asks_for_a_tool(last.step) or (last.ran_a_tool and not last.step.reply)):
        return False
    return is_in_a_loop or not (first.step.prompt and first.step.prompt.turns())
