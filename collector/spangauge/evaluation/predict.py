"""Makes a Run of each turn: by asking the agent, or from the answer that the data holds."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from spangauge.base.errors import UserError
from spangauge.datasets import Case, Turn
from spangauge.datasets.case import recorded_responses
from spangauge.datasets.shapes import at
from spangauge.evaluation.adapters.base import Adapter, Played
from spangauge.evaluation.pace import Call, Overdue, Pace, caller, side_by_side
from spangauge.evaluation.player import held
from spangauge.evaluation.rebuild import run_on
from spangauge.evaluation.remote.agent import RemoteAgent
from spangauge.evaluation.remote.protocol import RemoteReply
from spangauge.evaluation.results import TurnResult
from spangauge.evaluation.taps import Taps
from spangauge.traces.dialects import DialectOptions
from spangauge_scorers import Message, Run, ToolCall
from spangauge_scorers.core.direct import run_from_call
from spangauge_scorers.core.expectations import ACTUAL_CALLS
from spangauge_scorers.core.text import answer_text

logger = logging.getLogger(__name__)

_CLOSING_S = 60


def recorded_rows(items: Sequence[Case | Run]) -> Iterator[TurnResult]:
    turns = [turn for item in items if isinstance(item, Case) for turn in item.turns]
    if turns and not any(
        t.outputs is not None or t.retrieved or ACTUAL_CALLS in t.expectations for t in turns
    ):
        raise UserError(
            "The cases hold no outputs to score. Give an agent to answer them (--agent, or predict_fn). "
            "To score trace files against them, list them under `references` in the configuration."
        )
    for item in items:
        if isinstance(item, Run):
            yield TurnResult(item.id, 1, run_from_call(None, None, None, None, item), is_traced=True)
            continue
        for number, turn in enumerate(item.turns, 1):
            run = run_from_call(turn.inputs, turn.outputs, turn.expectations, turn.retrieved, None)
            yield TurnResult(
                item.id, number, run, needs_review=item.needs_review, source_trace_id=item.trace_id
            )


def as_case(item: Case | Run) -> Case:
    """A recorded run becomes the case of asking its question again."""
    if isinstance(item, Case):
        return item
    if item.input is None:
        raise UserError(f"Run {item.id} cannot be asked again: its input was not captured.")
    inputs = item.inputs if isinstance(item.inputs, dict) else {"question": item.input}
    turn = Turn(item.input, inputs, expectations=item.expectations, tool_responses=recorded_responses(item))
    return Case(item.id, [turn], item.history or [], agent=item.agent)


@dataclass
class _Answer:
    outputs: Any = None
    seen: Run | None = None
    duration_s: float = 0.0
    error: tuple[str, str] | None = None
    """The kind and the message."""
    unrecorded: list[ToolCall] = field(default_factory=list)


def predicted_rows(
    cases: Sequence[Case], agent: Adapter, options: DialectOptions, advance: Callable[[], None], pace: Pace
) -> list[TurnResult]:
    for case in cases:
        with at(f"case {case.id!r}"):
            for turn in case.turns:
                agent.check(turn)
    # Round by round, so that a bad minute of the model's does not hit every run of one case.
    planned = [(case, repeat) for repeat in range(1, pace.repeat + 1) for case in cases]
    taps = Taps()
    listening = agent.receiver if isinstance(agent, RemoteAgent) and agent.receiver else nullcontext()
    with listening, held(agent), taps.installed(), caller(pace) as call:

        def converse(case: Case) -> list[_Answer]:
            answers = list(_converse(case, agent, call, taps, options, pace))
            for _ in answers:
                advance()
            return answers

        try:
            answered = side_by_side([partial(converse, case) for case, _ in planned], pace.concurrency)
        finally:
            with suppress(Overdue):
                call(agent.close, time.monotonic() + _CLOSING_S)
    return [
        row
        for (case, repeat), answers in zip(planned, answered, strict=True)
        for row in _rows(case, repeat, answers, options)
    ]


def _converse(
    case: Case, agent: Adapter, call: Call, taps: Taps, options: DialectOptions, pace: Pace
) -> Iterator[_Answer]:
    dialogue, deadline = Played(agent, case), pace.deadline()
    for position, turn in enumerate(case.turns):
        started = time.perf_counter()
        try:
            with taps.recording(private=agent.private) as tape:
                outputs = call(partial(dialogue.answer, position), deadline)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            logger.debug("Case %r raised", case.id, exc_info=True)
            cause = type(error).__name__, str(error)
            if isinstance(error, Overdue):
                cause = "Timeout", f"the case took longer than the --timeout of {pace.timeout:g} s"
            yield _Answer(error=cause, unrecorded=list(dialogue.player.unrecorded))
            for _ in case.turns[position + 1 :]:
                yield _Answer(error=("NotRun", f"turn {position + 1} of this case raised"))
            return
        duration_s = time.perf_counter() - started
        seen = None
        if not isinstance(outputs, RemoteReply):
            seen = run_on(tape, turn.input, "" if outputs is None else answer_text(outputs), options)
        yield _Answer(outputs, dialogue.completed(seen), duration_s, unrecorded=dialogue.player.unrecorded)


def _rows(case: Case, repeat: int, answers: list[_Answer], options: DialectOptions) -> Iterator[TurnResult]:
    history = list(case.history)
    for number, (turn, answer) in enumerate(zip(case.turns, answers, strict=True), 1):
        error = None
        if answer.error:
            run = run_from_call(turn.inputs, None, turn.expectations, None, None)
            run.error, run.error_message = answer.error
            error = ": ".join(filter(None, answer.error))
        else:
            run = _run(turn, answer, history, options)
            history += [Message("user", turn.input), Message("assistant", run.output)]
        yield TurnResult(
            case.id,
            number,
            run,
            error,
            unrecorded=answer.unrecorded,
            needs_review=case.needs_review,
            source_trace_id=case.trace_id,
            repeat=repeat,
        )


def _run(turn: Turn, answer: _Answer, history: list[Message], options: DialectOptions) -> Run:
    outputs, seen = answer.outputs, answer.seen
    if isinstance(outputs, RemoteReply):
        outputs, seen = outputs.outputs, outputs.run(turn.input, options)
    # Calls that a row recorded earlier must not stand in for those that were just seen.
    expectations = {k: v for k, v in turn.expectations.items() if not (seen and k == ACTUAL_CALLS)}
    run = run_from_call(turn.inputs, outputs, expectations, None, seen)
    run.output = run.output or (None if run.paused else "")
    run.duration_s = answer.duration_s if run.duration_s is None else run.duration_s
    run.history = run.history or list(history)
    if run.retrieved is None:
        run.retrieved = turn.retrieved
    return run
