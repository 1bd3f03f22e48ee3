"""Tells whether a whole run under a missing span is the inner agent of a run whose root is still to come."""

from functools import cached_property

from spangauge.traces.assemble.callers import Callers
from spangauge.traces.assemble.closing import STEP_GAP_NS, service_of
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import calls_asked_for, framework_of, read_step
from spangauge.traces.otlp.records import Span


class InnerAgents:
    """For one look at a trace. In doubt a run stands alone: its parent can still take it in."""

    def __init__(self, trace: OpenTrace, orphans: list[Tree], callers: Callers) -> None:
        self._trace = trace
        self._orphans = orphans
        self._callers = callers
        self._is_open: dict[bytes, bool] = {}

    def include(self, run: Tree) -> bool:
        if self._has_a_later_stage(run.top):
            return True
        if (service_of(run.top), run.awaits) in self._trace.runs_under:
            return False
        return any(self._leads_to(orphan, run) for orphan in self._orphans)

    def _has_a_later_stage(self, root: Span) -> bool:
        if not (self._orphans and (framework := framework_of(root)) and (first := read_step(root))):
            return False
        later = (each.top for each in self._orphans if each.top.start_ns >= root.end_ns)
        return any(framework.follows(span, first) for span in later)

    def _leads_to(self, orphan: Tree, run: Tree) -> bool:
        top, root = orphan.top, run.top
        return (
            top.start_ns < root.start_ns <= top.end_ns + STEP_GAP_NS
            and top.parent_id != root.parent_id
            and not orphan.is_taken
            and service_of(top) == service_of(root)
            and not self._callers.is_beside(orphan, run)
            and self._may_be_at_work(orphan.awaits, root)
        )

    def _may_be_at_work(self, awaited: bytes, root: Span) -> bool:
        """The span around an inner agent is missing only while the step that called it goes on."""
        steps = self._steps_under.get(awaited, [])
        if awaited not in self._is_open:
            self._is_open[awaited] = _has_an_open_call(steps)
        return self._is_open[awaited] and not (steps and steps[-1].start_ns > root.end_ns)

    @cached_property
    def _steps_under(self) -> dict[bytes, list[Span]]:
        steps: dict[bytes, list[Span]] = {}
        for tree in sorted(self._orphans, key=lambda tree: tree.top.start_ns):
            steps.setdefault(tree.awaits, []).append(tree.top)
        return steps


def _has_an_open_call(steps: list[Span]) -> bool:
    """False if the last model call was followed by as many steps as it is known to have asked for."""
    for followers, step in enumerate(reversed(steps)):
        if (asked := calls_asked_for(step)) is not None:
            return followers < max(asked, 1)
    return True
