"""Finds the turns among the model calls under one span, such as a batch job's or a socket's.

The calls of one turn, such as a query's rewriting and the answer, have different instructions. So there are
several turns only if the same round of instructions comes again and again.
"""

from collections import Counter
from typing import NamedTuple

from spangauge.traces.dialects.pauses import turn_so_far
from spangauge.traces.dialects.step import Step

_SURELY_A_BATCH = 4
_LONGEST_REQUEST_NS = 300 * 10**9


class Question(NamedTuple):
    """What a model was newly asked."""

    text: str | None
    asked_before: int
    instructions: str | None
    session_id: str | None
    calls: list[Step]
    """The first, its retries and those that go on after its tools."""


class Round(NamedTuple):
    calls: list[Step]
    is_short: bool
    """It has fewer questions than others, and not because a call failed."""


def rounds_of(calls: list[tuple[Step, str | None]], *, is_open: bool, is_batch: bool) -> list[Round]:
    """Takes the calls depth first, each with its conversation. Empty if they are all one turn.

    `is_open` says that more calls may come, and `is_batch` that the span is known to cover many turns.
    """
    questions = _by_conversation(_questions(calls))
    if not questions:
        return []
    groups = _grouped(questions, may_change=True)
    if is_batch or _outlasts_a_request(groups):
        return _rounds(groups)
    rounds = _rounds(groups := _grouped(questions, may_change=False))
    whole = sum(not each.is_short for each in rounds)
    # Two or three calls with no instructions at all are as likely to be the steps of one turn.
    has_signs = any(each.instructions for each in questions) or groups[-1][0].asked_before > 0
    is_sure = whole >= _SURELY_A_BATCH or (whole > 1 and has_signs)
    return rounds if is_sure and _are_alike(groups) and (is_open or whole == len(rounds)) else []


def _grouped(questions: list[Question], *, may_change: bool) -> list[list[Question]]:
    """Each group begins with the instructions of the first. If they `may_change`, with their successor."""
    to_come = Counter(each.instructions for each in questions)
    groups: list[list[Question]] = []
    opener = questions[0].instructions
    for each in questions:
        to_come[each.instructions] -= 1
        is_full = bool(groups) and len(groups[-1]) >= (len(groups[-2]) if len(groups) > 1 else 0)
        if may_change and is_full and not to_come[opener] and to_come[each.instructions]:
            opener = each.instructions
        if each.instructions == opener:
            groups.append([])
        groups[-1].append(each)
    return groups


def _rounds(groups: list[list[Question]]) -> list[Round]:
    longest = max(map(len, groups))
    return [
        Round(
            [call for each in group for call in each.calls], len(group) < longest and not _failed(group[-1])
        )
        for group in groups
    ]


def _outlasts_a_request(groups: list[list[Question]]) -> bool:
    """Work that repeats itself for this long is many turns, even if a few of them are odd."""
    shapes = Counter(tuple(each.instructions for each in group) for group in groups)
    repeated = sum(count for count in shapes.values() if count >= _SURELY_A_BATCH)
    starts = [group[0].calls[0].span.start_ns for group in groups]
    return 2 * repeated > len(groups) and max(starts) - min(starts) > _LONGEST_REQUEST_NS


def _are_alike(groups: list[list[Question]]) -> bool:
    longest = max(groups, key=len)
    pairs = (pair for group in groups for pair in zip(group, longest, strict=False))
    return all(one.instructions == other.instructions for one, other in pairs)


def _failed(question: Question) -> bool:
    return question.calls[-1].span.failed


def _by_conversation(questions: list[Question]) -> list[Question]:
    """Brings each turn's questions together, if turns went on side by side."""
    if not all(each.session_id for each in questions):
        return questions
    grouped: dict[str | None, list[Question]] = {}
    for each in questions:
        grouped.setdefault(each.session_id, []).append(each)
    return [each for group in grouped.values() for each in group]


def _questions(calls: list[tuple[Step, str | None]]) -> list[Question]:
    questions: list[Question] = []
    waiting: dict[tuple[str | None, bytes | str | None], Question] = {}
    """By a text, and by what tells apart the users who wrote it: a tool call's id, a parent, or nothing."""
    for call, session_id in calls:
        if not (new := _question(call, session_id)):
            continue
        known = questions[-1] if questions and _repeats(new, questions[-1]) else None
        if said := turn_so_far(call):
            marks = [*(result.id for result in said[-1].results if result.id), call.span.parent_id, None]
            known = next(filter(None, (waiting.get((new.text, mark)) for mark in marks)), known)
        if not known:
            questions.append(known := new)
        known.calls.append(call)
        requests = call.reply.requests if call.reply else ()
        for mark in (*(each.id for each in requests), call.span.parent_id, None) if requests else ():
            waiting[new.text, mark] = known
    return questions


def _repeats(new: Question, last: Question) -> bool:
    is_same_turn = new.asked_before == last.asked_before and new.session_id == last.session_id
    return new.text == last.text and (is_same_turn or new.instructions != last.instructions or _failed(last))


def _question(model: Step, session_id: str | None) -> Question | None:
    turns = model.prompt.turns() if model.prompt else []
    asked = [turn for turn in turns if turn.role == "user" and not turn.results]
    if not (model.prompt and asked):
        return None
    system = next((turn.text for turn in turns if turn.role == "system"), None)
    return Question(asked[-1].text, len(asked) - 1, model.prompt.instructions() or system, session_id, [])
