"""An agent's healthy runs from before an incident: they are its guards, and lend results to its cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from spangauge.datasets import ToolResponse
from spangauge.datasets.gate import phrases_in, steps_with_calls
from spangauge.detection.incidents.incident import Incident
from spangauge.detection.incidents.slices import is_in_slice
from spangauge.export.pauses import WholeTurns
from spangauge.export.picking import looks_healthy
from spangauge.monitor.causes.failures import is_of_agent
from spangauge.monitor.causes.questions import question_key
from spangauge.store import Database
from spangauge.store.incidents import StoredIncident
from spangauge.store.runs import RunFilter, RunReader, StoredRun
from spangauge_scorers import Refusal, Run

RUNS_READ = 500
MOST_LENT = 20
LONGEST_VALUE = 200


class Healthy(NamedTuple):
    """What is held of a run. Hundreds of whole ones can be too large."""

    stored: StoredRun
    question: bytes
    tools: frozenset[str]
    steps: int
    refuses: bool
    is_in_slice: bool
    values: list[frozenset[str]]
    """The argument values of each call."""


def runs_of_agent(incident: Incident) -> RunFilter:
    """A blank name matches any, so check each run with `is_of_agent`."""
    service_name, environment = incident.service_name or None, incident.environment or None
    return RunFilter(agent=incident.agent, service_name=service_name, environment=environment)


class HealthyRuns:
    def __init__(self, database: Database, stored: StoredIncident) -> None:
        self._reader, self._turns, incident = RunReader(database), WholeTurns(database), stored.incident
        every = runs_of_agent(incident)
        self._runs = list(self._read(replace(every, until=incident.started_at), stored))
        if not self._runs and incident.slice:  # with no past, the slice was compared with its neighbours
            self._runs = [each for each in self._read(every, stored) if not each.is_in_slice]
        self._by_question: dict[bytes, list[Healthy]] = defaultdict(list)
        for each in self._runs:
            self._by_question[each.question].append(each)
        self.tools = frozenset(chain.from_iterable(each.tools for each in self._runs))
        self.most_steps = max((each.steps for each in self._runs), default=0)
        self._phrases: dict[tuple[str, str | None], list[tuple[str, str]]] = {}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def twins_of(self, run: Run) -> list[Healthy]:
        """The healthy runs in which the user said the same as in this one."""
        return self._by_question.get(question_key(run), [])

    def phrases_passing(self, scorer: str, failed: Run) -> list[tuple[str, str]]:
        """Of the answers that passed the very version which failed that run, the commonest first."""
        own = stored.scores if (stored := self._reader.get(failed.id)) else []
        key = scorer, next((each.version for each in own if each.scorer == scorer), None)
        if key not in self._phrases:
            found = Counter(
                phrase
                for stored in (each.stored for each in self._runs)
                for each in stored.scores
                # A backfill sees only placeholders.
                if (each.scorer, each.version) == key and each.outcome == "pass" and each.chosen != "backfill"
                for phrase in phrases_in(stored.run.output or "")
            )
            self._phrases[key] = [phrase for phrase, _ in found.most_common()]
        return self._phrases[key]

    def varied(self) -> Iterator[StoredRun]:
        """One for each set of tools in turn, the commonest set first, and in each the blamed slice first."""
        by_tools = defaultdict(list)
        for each in sorted(self._runs, key=lambda each: not each.is_in_slice):
            if not each.refuses:
                by_tools[each.tools].append(each)
        rounds = zip_longest(*sorted(by_tools.values(), key=len, reverse=True))
        return (each.stored for each in chain.from_iterable(rounds) if each)

    def lent_to(self, run: Run, own: list[ToolResponse]) -> list[ToolResponse]:
        """Results for calls that a fix may add: a twin's, and any whose arguments all occur in this run."""
        said = [run.input, *(message.text for message in run.history or ())]
        text = "\n".join(_values([said, *([each.args, each.response] for each in own)])).casefold()

        def occur(values: frozenset[str]) -> bool:
            return all(value in text for value in values)

        wanted = {
            (each.stored.seq, position): each
            for each in self.twins_of(run)[:3]
            for position in range(len(each.values))
        }
        seen = set()
        for each in self._runs:
            for position, values in enumerate(each.values):
                if (key := (values, each.tools, position)) not in seen and occur(values):
                    seen.add(key)
                    wanted.setdefault((each.stored.seq, position), each)
        lent: list[ToolResponse] = []
        for (_, position), each in list(wanted.items())[: 3 * MOST_LENT]:
            if len(lent) < MOST_LENT and (whole := self._turns.of(each.stored)):
                for call in list(whole.run.all_tool_calls())[position : position + 1]:
                    has_it = any((had.name, had.args) == (call.name, call.args) for had in (*own, *lent))
                    if call.result_captured and call.args is not None and not has_it:
                        lent.append(ToolResponse(call.name, call.result, args=call.args))
        return lent

    def _read(self, wanted: RunFilter, about: StoredIncident) -> Iterator[Healthy]:
        incident, blamed = about.incident, about.slice
        for listed in self._reader.find(wanted, RUNS_READ):
            stored = None if listed.run.paused else self._turns.of(listed)  # a turn counts once, at its end
            if not stored or about.is_of_new_release(run := stored.run):
                continue
            if is_of_agent(incident, run) and looks_healthy(stored):
                yield Healthy(
                    listed,
                    question_key(run),
                    frozenset(call.name for call in run.tool_calls),
                    steps_with_calls(run),
                    Refusal()(outputs=run.output).outcome == "fail",
                    blamed is not None and is_in_slice(run, blamed),
                    [
                        frozenset(value[:LONGEST_VALUE].casefold() for value in _values(call.args))
                        for call in run.all_tool_calls()
                    ],
                )


def _values(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(each := pending.pop(), dict):
            pending += each.values()
        elif isinstance(each, list):
            pending += each
        elif each is not None and not isinstance(each, bool):
            yield str(each)
