"""Finds the turns among the model calls under one span, such as a batch job's or a socket's.

The calls of one turn, such as a query's rewriting and the answer, have different instructions. So there are
several turns only if the same round of instructions comes again and again.
"""

from collections import Counter
from typing import NamedTuple

from spangauge.traces.dialects.pauses import turn_so_far
from spangauge.traces.dialects.step import Step

_SURELY_A_BATCH = 4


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
    kinds = Counter(each.instructions for each in questions)
    if not questions:
        return []
    opener = questions[0].instructions
    if is_batch:  # the instructions may have changed since the first
        opener = next((kind for kind, count in kinds.items() if count > 1), opener)
    groups: list[list[Question]] = []
    for each in questions:
        if not groups or each.instructions == opener:
            groups.append([])
        groups[-1].append(each)
    longest = max(map(len, groups))
    rounds = [
        Round(
            [call for each in group for call in each.calls], len(group) < longest and not _failed(group[-1])
        )
        for group in groups
    ]
    if is_batch:
        return rounds
    whole = sum(not each.is_short for each in rounds)
    # Two or three calls with no instructions at all are as likely to be the steps of one turn.
    is_sure = whole >= _SURELY_A_BATCH or (whole > 1 and (any(kinds) or groups[-1][0].asked_before > 0))
    return rounds if is_sure and _are_alike(groups) and (is_open or whole == len(rounds)) else []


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
