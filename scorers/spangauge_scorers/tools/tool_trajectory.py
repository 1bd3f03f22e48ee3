"""ToolTrajectory: did the agent make the expected tool calls?"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from spangauge_scorers.core.base import DeclaredScorer, declared
from spangauge_scorers.core.expectations import ACTUAL_CALLS, EXPECTED_CALLS, note_on, parse_calls
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.run import Run, ToolCall
from spangauge_scorers.core.shared import once_if_shared
from spangauge_scorers.core.showing import listed
from spangauge_scorers.tools.call_alignment import Line, align
from spangauge_scorers.tools.call_diff import differences, matches, pair

MatchType = Literal["EXACT", "IN_ORDER", "ANY_ORDER"]

# ADK makes these calls itself. The model did not choose them.
FRAMEWORK_CALLS = frozenset({"adk_request_confirmation", "adk_request_credential", "adk_handle_model_error"})


@declared
class ToolTrajectory(DeclaredScorer):
    """Scores 1 if the run's tool calls match `expected_tool_calls`, else 0.

    `match_type` is EXACT, IN_ORDER (extra calls are allowed) or ANY_ORDER. `ignore_args` is true, or the
    names of arguments not to compare. `threshold` is the lowest score that passes.

    >>> ToolTrajectory()(run=Run(), expectations={"expected_tool_calls": ["book"]}).outcome
    'fail'
    """

    uses_reference = True
    match_type: MatchType = "EXACT"
    threshold: float = 0.5
    ignore_args: bool | list[str] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        # ADK's own enum is accepted too, by its name.
        self._match_type = str(getattr(self.match_type, "name", self.match_type)).upper()
        if self._match_type not in get_args(MatchType):
            raise ValueError(f"match_type must be EXACT, IN_ORDER or ANY_ORDER, not {self.match_type!r}")
        if isinstance(self.ignore_args, str):
            raise ValueError(
                f"ignore_args must be true, false or a list of names, such as [{self.ignore_args!r}]"
            )
        self._ignored = frozenset(() if isinstance(self.ignore_args, bool) else self.ignore_args)

    def assess(self, run: Run) -> Feedback:
        if run.expectations.get(EXPECTED_CALLS) is None:
            return self.without_reference(run, EXPECTED_CALLS)
        key = EXPECTED_CALLS
        try:
            expected = self._comparable(_expected_calls(run.expectations))
            key = ACTUAL_CALLS
            stated = _stated_calls(run)
        except ValueError as error:
            return self.broke(f"Cannot read {key}: {error}.", "bad_reference")
        if stated is None and (skip := self.without_all_spans(run)):
            return skip
        if stated is None and (run.resumed or (run.paused and run.output is None)):
            return self.skipped(Skip.NOT_APPLICABLE, "A pause split the turn's calls over two runs.")
        actual = self._comparable(run.tool_calls if stated is None else stated)

        notes = _uncaptured_note(expected, actual) + note_on(run, EXPECTED_CALLS)
        if self._match(expected, actual):
            return self.scored(1.0, f"The calls match ({self._match_type}): {_names(actual)}.{notes}")
        found = differences(expected, actual, self._match_type != "EXACT", self._ignored)
        rationale = (
            f"{listed([difference.text for difference in found], ' ')} "
            f"Expected ({self._match_type}): {_names(expected)}. Actual: {_names(actual)}.{notes}"
        )
        return self.scored(0.0, rationale, found[0].kind)

    def diff(self, expected: Sequence[ToolCall], run: Run) -> list[Line]:
        """The comparison call by call. A line is at fault exactly if the calls do not match."""
        stated = _stated_calls(run)
        return align(
            self._comparable(expected),
            self._comparable(run.tool_calls if stated is None else stated),
            in_order=self._match_type != "ANY_ORDER",
            allow_extra=self._match_type != "EXACT",
        )

    def _comparable(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """The calls that count, with only the arguments that count."""
        calls = [call for call in calls if call.name not in FRAMEWORK_CALLS]
        if self.ignore_args is True:
            return [ToolCall(name=call.name) for call in calls]
        if not self._ignored:
            return calls
        return [
            ToolCall(name=call.name, args={k: v for k, v in call.args.items() if k not in self._ignored})
            if call.args
            else call
            for call in calls
        ]

    def _match(self, expected: Sequence[ToolCall], actual: Sequence[ToolCall]) -> bool:
        if self._match_type == "EXACT":
            return len(expected) == len(actual) and all(map(matches, expected, actual))
        if self._match_type == "IN_ORDER":
            remaining = iter(actual)
            return all(any(matches(wanted, call) for call in remaining) for wanted in expected)
        return not pair(expected, actual).missing


@once_if_shared
def _expected_calls(expectations: dict[str, Any]) -> list[ToolCall]:
    return parse_calls(expectations[EXPECTED_CALLS])


def _stated_calls(run: Run) -> list[ToolCall] | None:
    if run.expectations.get(ACTUAL_CALLS) is None:
        return None
    calls = parse_calls(run.expectations[ACTUAL_CALLS])
    return [ToolCall(name=call.name, args=call.args or {}) for call in calls]


def _names(calls: Sequence[ToolCall]) -> str:
    return listed([call.name for call in calls], limit=20) or "no calls"


def _uncaptured_note(expected: Sequence[ToolCall], actual: Sequence[ToolCall]) -> str:
    unchecked = {call.name for call in actual if call.args is None}
    if unchecked:
        unchecked &= {call.name for call in expected if call.args is not None}
    if not unchecked:
        return ""
    return f" Arguments were not captured for {listed(sorted(unchecked))}, so only names were compared."
