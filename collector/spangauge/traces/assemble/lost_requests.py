"""Tells a background task whose request we let go from an agent whose root never came.

Both are steps under a missing span. Plain spans are neither saved nor held for long, so the parent of such a
task may have come and gone.
"""

from spangauge.traces.assemble.callers import agent_of
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.result import Assembled
from spangauge.traces.assemble.waits import REMEMBERED_AGENTS
from spangauge.traces.dialects import Rebuilt, needs_an_agent
from spangauge.traces.otlp.records import Span
from spangauge_scorers import Run


class LostRequests:
    def __init__(self) -> None:
        self.read_from_start = False
        """No earlier worker has taken anything from this inbox."""
        self.dropped_any = False
        self.services_with_agents: set[str | None] = set()
        self._plain: set[tuple[str | None, str | None]] = set()
        """The services and names whose turns had no agent span."""
        self._plain_services: set[str | None] = set()

    def notice(self, result: Assembled) -> None:
        self.dropped_any = self.dropped_any or any(reason == "not_ai" for _, reason in result.runless)

    def learn(self, rebuilt: Rebuilt, *, is_plain: bool) -> None:
        """Takes a run that has its root."""
        service = rebuilt.run.service_name
        if len(self._plain) + len(self.services_with_agents) >= REMEMBERED_AGENTS:
            self._plain.clear()
            self._plain_services.clear()
            self.services_with_agents.clear()
        if is_plain:
            self._plain.add((service, rebuilt.run.agent))
            self._plain_services.add(service)
        else:
            self.services_with_agents.add(service)

    @property
    def are_possible(self) -> bool:
        return self.dropped_any or not self.read_from_start

    def may_have_turns(self, service: str | None, steps: list[Tree]) -> bool:
        """A cheap test before `has_no_agent`, which needs a run."""
        if service in self._plain_services:
            return True
        is_named = any(map(agent_of, steps))
        return not (is_named or service in self.services_with_agents or needs_an_agent([steps[0].top]))

    def is_known_as_plain(self, run: Run) -> bool:
        return (run.service_name, run.agent or run.service_name) in self._plain

    def has_no_agent(self, run: Run, spans: list[Span], *, is_named: bool) -> bool:
        """Whether the missing span above these may be a plain one. `run` is what they make without it."""
        shows_one = is_named or run.service_name in self.services_with_agents or needs_an_agent(spans)
        return self.is_known_as_plain(run) or not shows_one
