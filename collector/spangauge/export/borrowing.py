"""Results for the calls that a failing run should have made, from other runs that made them."""

import json
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from spangauge.datasets import ToolResponse
from spangauge.export.evalset import Exported
from spangauge.export.pauses import waiting_calls
from spangauge.store.runs import RunFilter, RunReader
from spangauge_scorers import Run, ToolCall
from spangauge_scorers.core.expectations import EXPECTED_CALLS

RUNS_READ = 300
MOST_SEARCHES = 8
"""Among the latest runs, and as many again among those that passed."""


class _Made(NamedTuple):
    """Where a call is. Questions, arguments and results can be too large to hold for hundreds of runs."""

    run_id: str
    question_hash: int
    args_hash: int


class Lender:
    """Without it, replay would have no answer for the very call that a fix adds."""

    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._calls: dict[RunFilter, list[_Made]] = {}

    def completed(self, exported: Exported) -> Exported:
        (turn,) = exported.case.turns
        responses = list(turn.tool_responses)
        for expected in turn.expectations.get(EXPECTED_CALLS, ()):
            name, args = expected["name"], expected.get("args")
            if any(each.name == name and args in (None, each.args) for each in responses):
                continue
            if call := self._borrow(exported, name, args):
                responses.append(ToolResponse(name, call.result, args=call.args))
        case = replace(exported.case, turns=[replace(turn, tool_responses=responses)])
        return replace(exported, case=case)

    def _borrow(self, exported: Exported, tool: str, args: Any) -> ToolCall | None:
        """The same question vouches for a call whose arguments the expectation leaves open."""
        question_hash, args_hash = hash(exported.run.input), _hash(args)
        for made in chain.from_iterable(map(self._made, _sources(exported, tool))):
            is_alike = made.question_hash == question_hash if args is None else made.args_hash == args_hash
            if is_alike and (stored := self._reader.get(made.run_id)):
                for call in _worked(stored.run, tool):
                    if stored.run.input == exported.run.input if args is None else call.args == args:
                        return call
        return None

    def _made(self, wanted: RunFilter) -> list[_Made]:
        """The calls that worked, the latest first."""
        searches = sum(each.outcome == wanted.outcome for each in self._calls)
        if wanted not in self._calls and searches < MOST_SEARCHES:
            self._calls[wanted] = [
                _Made(stored.run.id, hash(stored.run.input), _hash(call.args))
                for stored in self._reader.scan(wanted, RUNS_READ)
                for call in _worked(stored.run, wanted.tool)
            ]
        return self._calls.get(wanted, [])


def _worked(run: Run, tool: str | None) -> list[ToolCall]:
    waiting = waiting_calls(run.tool_calls) if run.paused else []
    return [
        call
        for call in run.all_tool_calls()
        if call.name == tool and call.result_captured and not call.failed and call not in waiting
    ]


def _hash(args: Any) -> int:
    """Equal for equal arguments, whatever the order of their keys, and for 2 and 2.0."""
    return hash(json.dumps(json.loads(json.dumps(args), parse_int=float), sort_keys=True))


def _sources(exported: Exported, tool: str) -> list[RunFilter]:
    """In a long incident the latest runs all share the fault, so those that passed are read next."""
    run = exported.run
    latest = RunFilter(agent=run.agent, service_name=run.service_name, environment=run.environment, tool=tool)
    failed = (failure.partition(": ")[0] for failure in exported.failures)
    return [latest, *(replace(latest, scorer=name, outcome="pass") for name in failed)]
