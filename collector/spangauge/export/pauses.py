"""A paused run and those that resume it, as the one turn that a case asks again."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from spangauge.store import Database
from spangauge.store.conversations import ConversationReader
from spangauge.store.runs import RunReader, StoredRun
from spangauge_scorers import Run, ToolCall


class WholeTurns:
    def __init__(self, database: Database) -> None:
        self._reader, self._conversations = RunReader(database), ConversationReader(database)

    def of(self, listed: StoredRun) -> StoredRun | None:
        """The turn, under this run's ids. None if the run, or the start of its turn, is not in the store."""
        parts = self.parts_of(listed, {})
        return None if lacks_its_start(parts) else joined(parts, listed.run.id)

    def parts_of(self, listed: StoredRun, at_hand: Mapping[str, StoredRun]) -> list[StoredRun]:
        """Whole runs. Those `at_hand`, by id, are read again only if they are abridged."""

        def read(run_id: str) -> StoredRun | None:
            return self._reader.whole(at_hand[run_id]) if run_id in at_hand else self._reader.get(run_id)

        if (stored := self._reader.whole(listed)) is None:
            return []
        parts, run = [stored], stored.run
        found = self._conversations.get(run.id) if run.paused or run.resumed else None
        if found and run.id in (ids := self._conversations.run_ids(found.id)):
            at = ids.index(run.id)
            for before in map(read, reversed(ids[:at])):
                if not (before and resumes(parts[0].run, before.run)):
                    break
                parts.insert(0, before)
            for after in map(read, ids[at + 1 :]):
                if not (after and resumes(after.run, parts[-1].run)):
                    break
                parts.append(after)
        return parts


def lacks_its_start(parts: list[StoredRun]) -> bool:
    return bool(parts) and parts[0].run.resumed


def resumes(run: Run, before: Run) -> bool:
    return run.resumed and before.paused


def joined(parts: list[StoredRun], run_id: str) -> StoredRun | None:
    if len(parts) < 2:
        return next(iter(parts), None)
    runs, own = [each.run for each in parts], next(each for each in parts if each.run.id == run_id)
    first, calls = runs[0], runs[0].tool_calls
    for later in runs[1:]:
        calls = _continued(calls, later)
    run = replace(
        runs[-1],
        id=run_id,
        trace_id=own.run.trace_id,
        resumed=own.run.resumed,
        agent=first.agent,
        input=first.input,
        inputs=first.inputs,
        history=first.history,
        tool_calls=calls,
        partial=any(each.partial for each in runs),
        context_gap=first.context_gap or runs[-1].context_gap,
        expectations={key: value for each in runs for key, value in each.expectations.items()},
    )
    return own._replace(run=run, scores=[score for each in parts for score in each.scores])


def waiting_calls(calls: list[ToolCall]) -> list[ToolCall]:
    """Those of a paused run whose result, if any, only says that they wait."""
    last_step = (call for call in calls if call.step == calls[-1].step)
    return [call for call in last_step if call.failed is None or (call.result is None and not call.failed)]


def _continued(before: list[ToolCall], later: Run) -> list[ToolCall]:
    """An approved call is in both runs. A result from outside is only in what the later one was given."""
    calls, added = list(before), list(later.tool_calls)
    waiting, given = waiting_calls(before), _results_given(later)
    for at, call in reversed(list(enumerate(before))):
        results = given.get(call.name, [])
        again = [e for e in added if e.step is None and e.name == call.name]
        again = [e for e in again if e.id == call.id] or [e for e in again if e.args in (None, call.args)]
        if again and call.step == before[-1].step:
            calls[at] = replace(again[-1], args=again[-1].args or call.args, step=call.step)
            added = [each for each in added if each is not again[-1]]
        elif call in waiting:
            calls[at] = replace(
                call, result_captured=bool(results), result=results.pop() if results else None
            )
        elif results:
            results.pop()
    return calls + added


def _results_given(run: Run) -> dict[str, list[Any]]:
    results: dict[str, list[Any]] = {}
    for entry in run.context:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            given = json.loads(entry)
            results.setdefault(given["tool"], []).append(given["result"])
    return results
