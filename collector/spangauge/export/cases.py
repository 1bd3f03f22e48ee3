"""What a run is expected to have done, and the Case that asks for it again."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from spangauge.datasets import Case, Turn
from spangauge.datasets.case import recorded_responses, written_call
from spangauge_scorers import Message, Run
from spangauge_scorers.core.expectations import (
    ACTUAL_CALLS,
    AMBIGUOUS,
    CASE_ID,
    EXPECTED_CALLS,
    EXPECTED_RESPONSE,
    NOTES,
    parse_calls,
)
from spangauge_scorers.core.text import earlier_messages, question_text

_NOT_EXPECTATIONS = (ACTUAL_CALLS, AMBIGUOUS, CASE_ID, NOTES)


def expectations_of(run: Run, correction: Mapping[str, Any], *, golden: bool) -> dict[str, Any]:
    """Key by key: the correction, else the reference, else, in a golden set alone, what the run did."""
    own = {EXPECTED_RESPONSE: run.output, EXPECTED_CALLS: run.tool_calls} if golden else {}
    found: dict[str, Any] = {}
    for source in (own, run.expectations, correction):
        for key, value in source.items():
            if value is None or value == "" or key in _NOT_EXPECTATIONS:
                continue
            with suppress(ValueError):  # an application can state calls that nobody can read
                found[key] = list(map(written_call, parse_calls(value))) if key == EXPECTED_CALLS else value
    return found


def history_from(earlier: Iterable[Run], last: Run) -> list[Message]:
    """For a run whose own telemetry does not repeat the conversation."""
    said = (
        message
        for run, following in pairwise([*earlier, last])
        if run.output or run.input != following.input  # else it paused, and the next run has the same turn
        for message in (Message("user", run.input), Message("assistant", run.output))
    )
    return [message for message in said if message.text]


def case_of(run: Run, history: list[Message], expectations: dict[str, Any]) -> Case:
    turn = Turn(
        run.input or "",
        _inputs(run, history),
        expectations=expectations,
        tool_responses=recorded_responses(run),
    )
    return Case(run.id, [turn], history, trace_id=run.trace_id, needs_review=not expectations)


def _inputs(run: Run, history: list[Message]) -> dict[str, Any]:
    """The application's own arguments if they lead back to the question, so that its function takes them."""
    is_own = isinstance(run.inputs, dict) and question_text(run.inputs) == run.input
    inputs = run.inputs if is_own else {"question": run.input}
    spoken = [
        {"role": each.role, "content": each.text} for each in history if each.text and each.role != "tool"
    ]
    if not spoken or earlier_messages(inputs):
        return inputs
    if earlier_messages(inputs) is not None:  # its messages hold this turn alone
        inputs = {"question": run.input}
    return {**inputs, "history": spoken}
