"""Final runs whose root overtook some of their steps, though nothing showed it when they closed.

Their spans are gone, so they cannot be completed. They become `partial`, and so neither pass nor fail for
what they lack.
"""

from msgspec.structs import replace

from spangauge.traces.assemble.closing import Closing
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.result import Assembled, ClosedRun
from spangauge.traces.assemble.shelf import Shelf
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import Role
from spangauge_scorers import Run

_NEVER_NS = 2**64
_ROUNDING_NS = 10**6
"""JavaScript rounds a span's start, so that a step can seem to end after its root."""


class Overtaken:
    def __init__(self) -> None:
        self._noticed_at: dict[str, tuple[Closing, float]] = {}

    def notice(self, trace: OpenTrace, late: list[Held], now: float) -> None:
        """Takes parents before their children. A step that outlasted the run was background work."""
        hangs_from: dict[bytes, bytes] = {}
        first_end_ns: dict[bytes, int] = {}
        for held in late:
            span = held.span
            top = hangs_from[span.span_id] = hangs_from.get(span.parent_id, span.parent_id)
            if held.role is Role.STEP:
                first_end_ns[top] = min(span.end_ns - _ROUNDING_NS, first_end_ns.get(top, _NEVER_NS))
        earliest_ns = min(first_end_ns.values(), default=_NEVER_NS)
        provisional = {run.kept.run_id for run in trace.sleepers.all()} if trace.sleepers else ()
        for closing in trace.closings:
            if (
                closing.complete
                and earliest_ns <= closing.end_ns
                and any(first_end_ns.get(each, _NEVER_NS) <= closing.end_ns for each in closing.span_ids())
                and (run_id := closing.run_ids()[0]) not in provisional
            ):
                self._noticed_at[run_id] = closing, now

    def mark(self, shelf: Shelf, result: Assembled) -> None:
        """Adds their next form to `result`. In a backlog, the one before it is there too."""
        if not self._noticed_at:
            return
        found = {each.run.id: (each.run, each.closing) for each in result.runs}
        found |= shelf.stored_runs(self._noticed_at.keys() - found.keys())
        for run_id, (noticed, now) in self._noticed_at.items():
            run, closing = found.get(run_id, (None, noticed))
            if run and not run.partial and closing.packed_span_ids == noticed.packed_span_ids:
                closing = replace(closing, revision=closing.revision + 1)
                result.runs.append(ClosedRun(_as_partial(run), closing, now, (run_id,)))
        self._noticed_at.clear()


def _as_partial(run: Run) -> Run:
    return replace(run, partial=True, usage_partial=True, cost_usd=None, content_hint=None)
