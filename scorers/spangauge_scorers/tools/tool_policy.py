"""ToolPolicy: rules about which tools a run calls, in what order and how often."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from spangauge_scorers.core.base import DeclaredScorer, Scope, declared
from spangauge_scorers.core.conversation import Conversation
from spangauge_scorers.core.expectations import ACTUAL_CALLS, parse_calls
from spangauge_scorers.core.feedback import Feedback
from spangauge_scorers.core.options import check_limit, need_one, texts
from spangauge_scorers.core.run import Run, ToolCall
from spangauge_scorers.core.showing import listed
from spangauge_scorers.tools.call_order import side_by_side, with_batches
from spangauge_scorers.tools.tool_trajectory import FRAMEWORK_CALLS

_ROUNDING_S = 1e-6


class _Made(NamedTuple):
    call: ToolCall
    batch: object
    top: ToolCall
    """The call at the top of its turn that it is, or is inside."""
    top_batch: object


class _Breach(NamedTuple):
    kind: str
    rationale: str


@declared
class ToolPolicy(DeclaredScorer):
    """Scores 1 if the tool calls, failed ones and inner agents' included, keep every rule, else 0.

    `required` and `forbidden` name tools, or globs. `before` maps a tool to those that need it first.
    `max_calls` is one limit, or a limit for each tool. With `scope="conversation"` the rules hold for
    the calls of all turns together.

    >>> ToolPolicy(forbidden="delete_*")(run=Run(tool_calls=[ToolCall(name="delete_user")])).outcome
    'fail'
    """

    required: str | list[str] | None = None
    forbidden: str | list[str] | None = None
    before: dict[str, str | list[str]] | None = None
    max_calls: int | dict[str, int] | None = None
    scope: Scope = "run"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._required = texts("required", self.required)
        self._forbidden = texts("forbidden", self.forbidden)
        if self.before is not None and not isinstance(self.before, Mapping):
            raise ValueError("before must map a tool to those that need it first, as {check_seats: book}")
        self._before = [
            (first, then)
            for first in texts("before", self.before)
            for then in texts("before", (self.before or {})[first] or "")
        ]
        given = {} if self.max_calls is None else self.max_calls
        limits = given if isinstance(given, Mapping) else {"*": given}
        self._max_calls = {tool: limits[tool] for tool in texts("max_calls", limits)}
        for limit in self._max_calls.values():
            check_limit("max_calls", "" if limit is None else limit)
        need_one(self, "required", "forbidden", "before", "max_calls")
        for tool in self._required:
            if any(fnmatchcase(tool, pattern) for pattern in self._forbidden):
                raise ValueError(f"required names {tool!r}, which is also forbidden")
        for first, then in self._before:
            if first == then or (then, first) in self._before:
                raise ValueError(f"before asks for {first!r} both before and after {then!r}")

    def assess(self, run: Run) -> Feedback:
        if self.scope == "conversation":
            return self.assess_conversation(Conversation([run]))
        return self._assess([run], [])

    def assess_conversation(self, conversation: Conversation) -> Feedback:
        return self._assess(conversation.runs, [message.tool_calls for message in conversation.earlier])

    def _assess(self, runs: list[Run], earlier: list[list[ToolCall]]) -> Feedback:
        made, skip = list(earlier), None
        for run in runs:
            stated = run.expectations.get(ACTUAL_CALLS)
            if stated is None and not run.tool_calls_known:
                return self.without_calls()
            try:
                made.append(run.tool_calls if stated is None else parse_calls(stated))
            except ValueError as error:
                return self.broke(f"Cannot read {ACTUAL_CALLS}: {error}.", "bad_reference")
            if stated is None:
                skip = skip or self.without_all_spans(run)
        calls = [each for turn in made for each in _made_in(turn)]
        names = [each.call.name for each in calls]
        breaches = list(self._too_much(names))
        # A call that was seen is certain. That one is absent is certain only if no span is missing.
        if skip is None:
            breaches += self._too_little(calls, names)
        if breaches:
            return self.scored(0.0, listed([each.rationale for each in breaches], " "), breaches[0].kind)
        return skip or self.scored(1.0, "The tool calls follow the policy.")

    def _too_much(self, names: list[str]) -> Iterator[_Breach]:
        for name in dict.fromkeys(names):
            if any(fnmatchcase(name, pattern) for pattern in self._forbidden):
                yield _Breach(f"forbidden call: {name}", f"{name} was called, which is forbidden.")
        for tool, limit in self._max_calls.items():
            if (count := sum(fnmatchcase(name, tool) for name in names)) > limit:
                what = "any tool" if tool == "*" else tool
                yield _Breach(
                    f"too many calls: {what}", f"Calls to {what}: {count}, over the limit of {limit}."
                )

    def _too_little(self, calls: list[_Made], names: list[str]) -> Iterator[_Breach]:
        for tool in self._required:
            if not any(fnmatchcase(name, tool) for name in names):
                yield _Breach(f"missing call: {tool}", f"{tool} is required, but was not called.")
        for first, then in self._before:
            needed = [at for at, name in enumerate(names) if fnmatchcase(name, first)]
            for at, name in enumerate(names):
                if name == first or not fnmatchcase(name, then):
                    continue
                if not any(_precedes(calls[each], calls[at], is_listed_first=each < at) for each in needed):
                    parallel = any(_in_parallel(calls[each], calls[at]) for each in needed)
                    how = "in parallel with" if parallel else "without an earlier call to"
                    yield _Breach(f"order: {first} before {then}", f"{name} was called {how} {first}.")
                    break


def _made_in(turn: list[ToolCall]) -> Iterator[_Made]:
    tops = set(map(id, turn))
    for call, batch in with_batches(turn):
        if id(call) in tops:
            top, top_batch = call, batch
        if call.name not in FRAMEWORK_CALLS:
            yield _Made(call, batch, top, top_batch)


def _in_parallel(one: _Made, other: _Made) -> bool:
    began_together = one.top_batch == other.top_batch and one.top is not other.top
    return began_together or one.batch == other.batch or side_by_side(one.call, other.call)


def _precedes(one: _Made, other: _Made, *, is_listed_first: bool) -> bool:
    first, then = one.call, other.call
    if one.batch == other.batch and not side_by_side(first, then):
        return False
    if first.offset_s is None or first.duration_s is None or then.offset_s is None:
        return is_listed_first
    # Between parallel calls the list's order says only which was asked for first, so the clock decides.
    if _in_parallel(one, other):
        return first.offset_s + first.duration_s <= then.offset_s + _ROUNDING_S
    return is_listed_first
