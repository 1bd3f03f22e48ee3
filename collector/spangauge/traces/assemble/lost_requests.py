"""Tells a background task whose request we let go from an agent whose root never came.

Both are steps under a missing span. Plain spans are neither saved nor held for long, so the parent of such a
task may have come and gone.
"""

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

    def notice(self, result: Assembled) -> None:
        self.dropped_any = self.dropped_any or any(reason == "not_ai" for _, reason in result.runless)

    def learn(self, rebuilt: Rebuilt, *, is_plain: bool) -> None:
        """Takes a run that has its root."""
        if len(self._plain) + len(self.services_with_agents) >= REMEMBERED_AGENTS:
            self._plain.clear()
            self.services_with_agents.clear()
        if is_plain:
            self._plain.add((rebuilt.run.service_name, rebuilt.run.agent))
        else:
            self.services_with_agents.add(rebuilt.run.service_name)

    def may_include(self, run: Run, spans: list[Span]) -> bool:
        """Whether the missing span above these may be one of them. `run` is what they make without it."""
        if self.read_from_start and not self.dropped_any:
            return False
        if (run.service_name, run.agent or run.service_name) in self._plain:
            return True
        return not (run.agent or run.service_name in self.services_with_agents or needs_an_agent(spans))
