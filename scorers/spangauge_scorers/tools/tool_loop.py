"""ToolLoop: did the agent go round in circles?"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from spangauge_scorers.core.base import DeclaredScorer, Scope, declared
from spangauge_scorers.core.conversation import Conversation
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.run import Run, ToolCall
from spangauge_scorers.core.showing import as_json, clip
from spangauge_scorers.tools.call_order import side_by_side

LONGEST_CYCLE = 5


@declared
class ToolLoop(DeclaredScorer):
    """Scores 0 if a call, or a short cycle of calls, comes `repeats` times in a row with the same results.

    Repeats that end in a new result are polling, and may number up to `max_polls`. With
    `scope="conversation"` the calls of all turns count as one sequence.

    >>> call = ToolCall(name="find", args={}, result="none", result_captured=True)
    >>> ToolLoop(repeats=3)(run=Run(tool_calls=[call] * 3)).outcome
    'fail'
    """

    repeats: int = 3
    max_polls: int = 20
    scope: Scope = "run"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.repeats < 2:
            raise ValueError(f"repeats must be at least 2, not {self.repeats!r}")
        if self.max_polls < 0:
            raise ValueError(f"max_polls must be at least 0, not {self.max_polls!r}")

    def assess(self, run: Run) -> Feedback:
        if not run.tool_calls_known:
            return self.without_calls()
        calls = list(run.all_tool_calls())
        # A loop is a common reason for a run never to end, so what is visible of such a run still counts.
        if len(calls) >= self.repeats and not run.partial:
            for of_one_agent in _seen_through(run), *[call.children for call in calls if call.children]:
                for cycle, times in self._loops(_branch_by_branch(of_one_agent)):
                    return self._failure(cycle, times)
        if skip := self.without_all_spans(run):
            return skip
        for call in calls:
            if call.args is None or not _has_outcome(call):
                what = "arguments of {} were" if call.args is None else "result of {} was"
                return self.skipped(Skip.NOT_CAPTURED, f"The {what.format(call.name)} not captured.")
        return self.scored(1.0, "No loop among the tool calls." if run.tool_calls else "No tool was called.")

    def assess_conversation(self, conversation: Conversation) -> Feedback:
        runs = conversation.runs
        joined = replace(
            runs[-1],
            tool_calls=[call for run in runs for call in run.tool_calls],
            tool_calls_known=all(run.tool_calls_known for run in runs),
            # Calls missing from the end of an earlier turn are a hole in the middle of the sequence.
            partial=any(run.partial for run in runs) or not all(run.complete for run in runs[:-1]),
        )
        return self.assess(joined)

    def _loops(self, calls: Sequence[ToolCall]) -> Iterator[tuple[Sequence[ToolCall], int]]:
        for period in range(1, min(LONGEST_CYCLE, len(calls) // self.repeats) + 1):
            start = 0
            for end in range(period, len(calls) + 1):
                if end < len(calls) and _repeats(calls[end], calls[end - period]):
                    continue
                times = (end - start) // period
                if times >= self.repeats and (times > self.max_polls or not _moves_on(calls, end, period)):
                    yield calls[start : start + period], times
                start = end - period + 1

    def _failure(self, cycle: Sequence[ToolCall], times: int) -> Feedback:
        shown = " → ".join(f"{call.name}({clip(as_json(call.args))})" for call in cycle)
        if len(cycle) == 1:
            rationale = f"{shown} was called {times} times in a row with the same result."
        else:
            rationale = f"The cycle {shown} ran {times} times with the same results."
        return self.scored(0.0, rationale, "loop: " + ", ".join(sorted({call.name for call in cycle})))


def _seen_through(run: Run) -> list[ToolCall]:
    """Without the requests on which a step limit or an error ended the run: they led to nothing new."""
    calls = list(run.tool_calls)
    if run.complete and run.output is None and not (run.paused or run.answer_unseen):
        while calls and not _has_outcome(calls[-1]):
            calls.pop()
    return calls


def _branch_by_branch(calls: list[ToolCall]) -> list[ToolCall]:
    """The calls of other branches would otherwise break up a branch's loop."""
    if not [call for call in calls if call.branch]:
        return calls
    first: dict[tuple[int, str], int] = {}
    places = [
        [*(first.setdefault(part, at) for part in enumerate(call.branch or ())), at]
        for at, call in enumerate(calls)
    ]
    return [calls[place[-1]] for place in sorted(places)]


def _has_outcome(call: ToolCall) -> bool:
    return call.result_captured or call.result is not None or call.error is not None


def _outcome(call: ToolCall) -> tuple[Any, str | None]:
    return call.result, call.error


def _same_request(call: ToolCall, earlier: ToolCall) -> bool:
    if call.agent and earlier.agent and call.agent != earlier.agent:
        return False
    if call.task != earlier.task:
        return False
    is_same = call.name == earlier.name and call.args is not None and call.args == earlier.args
    return is_same and not side_by_side(call, earlier)


def _repeats(call: ToolCall, earlier: ToolCall) -> bool:
    known = _has_outcome(call) and _has_outcome(earlier)
    return known and _same_request(call, earlier) and _outcome(call) == _outcome(earlier)


def _moves_on(calls: Sequence[ToolCall], end: int, period: int) -> bool:
    """Whether the repeats stopped because the same request got another result."""
    return end < len(calls) and _same_request(calls[end], calls[end - period])
