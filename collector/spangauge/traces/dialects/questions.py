"""Finds turns by what the model was asked.

The calls of one turn, such as a query's rewriting and the answer, have different instructions. So there are
several turns only if the same round of instructions comes again and again.
"""

from collections import Counter
from typing import NamedTuple

from spangauge.traces.dialects.pauses import turn_so_far
from spangauge.traces.dialects.step import Step
from spangauge.traces.otlp.records import Span

SURELY_A_BATCH = 4
_LONGEST_REQUEST_NS = 300 * 10**9
_OPENING_CHARS = 24
"""Instructions that hold a date, a name or documents still begin alike."""


class Call(NamedTuple):
    step: Step
    above: tuple[Span, ...]
    """Outermost first."""
    session_id: str | None
    ran_a_tool: bool = False

    @property
    def has_failed(self) -> bool:
        return self.step.span.failed or any(span.failed for span in self.above[1:])


class Round(NamedTuple):
    calls: list[Call]
    length: int = 0
    """How many questions a whole round has. 0 if a span marks the turn."""
    is_short: bool = False
    """It has fewer, and not because it failed."""


class _Question(NamedTuple):
    """What a model was newly asked."""

    text: str | None
    asked_before: int
    instructions: str
    session_id: str | None
    calls: list[Call]
    """The first, its retries and those that go on after its tools."""


_Groups = list[list[_Question]]


def rounds_of(calls: list[Call], *, is_open: bool, length: int = 0) -> list[Round]:
    """Takes the calls depth first. Empty if they are all one turn.

    `is_open` says that more calls may come. `length` is that of earlier rounds under the same span.
    """
    if not (questions := _by_conversation(_questions(calls))):
        return []
    groups = _grouped(questions)
    if length:
        return _rounds(groups, length)
    for each in (groups, _grouped(questions, _OPENING_CHARS)) if outlast_a_request(calls) else ():
        if length := _usual_length(each):
            return _rounds(each, length)
    rounds = _rounds(groups, max(map(len, groups)))
    whole = sum(not each.is_short for each in rounds)
    # Two or three calls with no instructions at all are as likely to be the steps of one turn.
    has_signs = any(each.instructions for each in questions) or groups[-1][0].asked_before > 0
    is_sure = whole >= SURELY_A_BATCH or (whole > 1 and has_signs)
    return rounds if is_sure and _are_alike(groups) and (is_open or whole == len(rounds)) else []


def outlast_a_request(calls: list[Call]) -> bool:
    starts = [call.step.span.start_ns for call in calls]
    return max(starts) - min(starts) > _LONGEST_REQUEST_NS


def is_asked_again(last: Call, call: Call) -> bool:
    before, new = _question(last), _question(call)
    return bool(before and new and before.text == new.text and before.session_id == new.session_id)


def _grouped(questions: list[_Question], chars: int | None = None) -> _Groups:
    """Each group begins with the instructions of the first."""
    groups: _Groups = []
    for each in questions:
        if each.instructions[:chars] == questions[0].instructions[:chars]:
            groups.append([])
        groups[-1].append(each)
    return groups


def _usual_length(groups: _Groups) -> int:
    [(length, count)] = Counter(map(len, groups)).most_common(1)
    return length if count >= SURELY_A_BATCH and 2 * count > len(groups) else 0


def _rounds(groups: _Groups, length: int) -> list[Round]:
    """A group holds several rounds if those after the first began with other instructions."""
    rounds = []
    for group in groups:
        size = len(group) if len(group) % length else length
        for at in range(0, len(group), size):
            calls = [call for each in group[at : at + size] for call in each.calls]
            rounds.append(Round(calls, length, size < length and not calls[-1].has_failed))
    return rounds


def _are_alike(groups: _Groups) -> bool:
    longest = max(groups, key=len)
    pairs = (pair for group in groups for pair in zip(group, longest, strict=False))
    return all(one.instructions == other.instructions for one, other in pairs)


def _by_conversation(questions: list[_Question]) -> list[_Question]:
    """Brings each turn's questions together, if turns went on side by side."""
    grouped: dict[str | None, list[_Question]] = {}
    for each in questions:
        grouped.setdefault(each.session_id, []).append(each)
    return questions if None in grouped else [each for group in grouped.values() for each in group]


def _questions(calls: list[Call]) -> list[_Question]:
    questions: list[_Question] = []
    waiting: dict[tuple[str | None, bytes | str | None], _Question] = {}
    """By a text, and by what tells apart the users who wrote it: a tool call's id, a parent, or nothing."""
    for call in calls:
        step, new = call.step, _question(call)
        known = questions[-1] if new and questions and _repeats(new, questions[-1]) else None
        if said := turn_so_far(step):
            ids = [result.id for result in said[-1].results if result.id]
            # Where the provider keeps the history, a call holds nothing but the results.
            keys = [(new and new.text, mark) for mark in (*ids, step.span.parent_id, None)]
            known = next(filter(None, map(waiting.get, keys)), known)
        if not (asked := known or new):
            continue
        if not known:
            questions.append(asked)
        asked.calls.append(call)
        if step.reply and step.reply.requests:
            for mark in (*(each.id for each in step.reply.requests), step.span.parent_id, None):
                waiting[asked.text, mark] = waiting[None, mark] = asked
    return questions


def _repeats(new: _Question, last: _Question) -> bool:
    is_same_turn = new.asked_before <= last.asked_before and new.session_id == last.session_id
    is_retry = last.calls[-1].step.span.failed
    return new.text == last.text and (is_same_turn or is_retry or new.instructions != last.instructions)


def _question(call: Call) -> _Question | None:
    prompt = call.step.prompt
    turns = prompt.turns() if prompt else []
    asked = [turn for turn in turns if turn.role == "user" and not turn.results]
    if not (prompt and asked):
        return None
    system = next((turn.text for turn in turns if turn.role == "system"), None)
    return _Question(
        asked[-1].text, len(asked) - 1, prompt.instructions() or system or "", call.session_id, []
    )
