"""ToolErrors: did a tool fail without the agent recovering?"""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from spangauge_scorers.core.base import DeclaredScorer, declared
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.options import texts
from spangauge_scorers.core.run import Run, ToolCall
from spangauge_scorers.core.showing import clip, listed, without_credentials
from spangauge_scorers.leaks.secrets import without_leaks
from spangauge_scorers.tools.call_order import is_retried, with_batches

# Other scripts go by the letter, since some have no spaces.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^\W_]")


@declared
class ToolErrors(DeclaredScorer):
    """Scores 1 if no tool call failed, or a later call to the same tool succeeded. Needs no reference.

    `expected` names errors that are no fault, by words that the error or the result holds: one text, a list,
    or either under a tool's name, which may be a glob.

    >>> missing = Run(tool_calls=[ToolCall(name="get_order", failed=True, error="Order not found")])
    >>> ToolErrors(expected="not_found")(run=missing).outcome
    'pass'
    >>> ToolErrors()(run=Run(tool_calls=[ToolCall(name="book", failed=True)])).outcome
    'fail'
    """

    expected: str | int | list[str | int] | dict[str, str | int | list[str | int]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        by_tool = self.expected if isinstance(self.expected, dict) else {"*": self.expected}
        self._expected = [(tool, words) for tool, given in by_tool.items() for words in _phrases(given)]

    def assess(self, run: Run) -> Feedback:
        if not run.tool_calls_known:
            return self.without_calls()
        if skip := self.without_all_spans(run):
            return skip
        if not [call for call in run.all_tool_calls() if call.failed is not False]:
            return self.scored(1.0, "No tool call failed." if run.tool_calls else "No tool was called.")
        calls = list(with_batches(run.tool_calls))
        failed: list[ToolCall] = []
        unknown: list[ToolCall] = []
        # Going backwards, each call needs only the batches in which its tool later worked, or may have.
        worked: defaultdict[str, dict[object, ToolCall]] = defaultdict(dict)
        may_have: defaultdict[str, dict[object, ToolCall]] = defaultdict(dict)
        for call, batch in reversed(calls):
            if call.failed is not False and not is_retried(call, batch, worked[call.name]):
                certain = call.failed and not is_retried(call, batch, may_have[call.name])
                (failed if certain else unknown).append(call)
            if not call.failed:
                (may_have if call.failed is None else worked)[call.name][batch] = call
        failed.reverse()
        unknown.reverse()

        excused = [call for call in failed if self._is_expected(call)]
        if excused:
            failed = [call for call in failed if not self._is_expected(call)]
        if failed:
            rationale = listed(failed, " ", show=_failure)
            return self.scored(0.0, rationale, f"tool failed: {failed[0].name}")
        if unknown:
            return self.skipped(Skip.NOT_CAPTURED, f"It is unknown whether {_names(unknown)} succeeded.")
        if excused:
            return self.scored(1.0, f"{_names(excused)} failed with an expected error.")
        if recovered := [call for call, _ in calls if call.failed]:
            return self.scored(1.0, f"{_names(recovered)} failed, but a later call succeeded.")
        return self.scored(1.0, "No tool call failed.")

    def _is_expected(self, call: ToolCall) -> bool:
        wanted = [words for tool, words in self._expected if fnmatchcase(call.name, tool)]
        if not wanted:
            return False
        said = [_words(text) for text in (call.error or "", *_values(call.result))]
        return any(words in text for words in wanted for text in said)


def _phrases(given: str | int | list[str | int] | None) -> list[str]:
    items = given if isinstance(given, list | tuple | set) else [] if given is None else [given]
    phrases = [_words(text) for text in texts("expected", [str(i) if type(i) is int else i for i in items])]  # type: ignore[misc]
    if not all(phrase.strip() for phrase in phrases):
        raise ValueError("expected must hold words of an error, such as not_found")
    return phrases


def _words(text: str) -> str:
    """`NotFound`, `NOT_FOUND` and `not found` come out alike, and 404 is not within 14045."""
    return f" {' '.join(_WORD.findall(text)).casefold()} "


def _values(result: object) -> list[str]:
    """The texts and numbers in a result, such as an error's code beside its message."""
    found, pending = [], [result]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            found.append(str(value))
    return found


def _failure(call: ToolCall) -> str:
    if not call.error:
        return f"{call.name} failed."
    error = without_leaks(without_credentials(call.error, call.args))
    return f"{call.name} failed: {clip(error, 200).rstrip('.')}."


def _names(calls: Sequence[ToolCall]) -> str:
    return listed(list(dict.fromkeys(call.name for call in calls)))
