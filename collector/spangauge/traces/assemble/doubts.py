"""Tells which runs that look whole may yet get more spans, so that theirs are worth keeping.

A batch holds the spans that ended in one stretch of time. So one that is being retried can only be missing
before a run's first span to end, or between two of its spans that came in different requests.
"""

from itertools import pairwise

from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.quota import Quota
from spangauge.traces.assemble.waits import REMEMBERED_AGENTS
from spangauge.traces.dialects import Rebuilt, Role
from spangauge.traces.otlp.records import Span
from spangauge_scorers import Run

MOST_IN_VAIN = 100
"""An agent that was doubted so often for nothing just has such runs."""
_ANOTHER_AFTER_S = 60.0
_LONGEST_ROOM_NS = 250_000_000


class Doubts:
    """Learns whose runs only look as if they lacked something, and bounds what is kept of those."""

    def __init__(self) -> None:
        self._quota = Quota(MOST_IN_VAIN, _ANOTHER_AFTER_S)
        self._filtering: set[str | None] = set()
        """The services that leave spans out on purpose."""

    def are_spent(self, run: Run, now: float) -> bool:
        return self._quota.is_spent((run.service_name, run.agent), now)

    def allow(self, run: Run, now: float) -> bool:
        """Whether this doubtful run may be kept. If so, it is counted."""
        return self._quota.take((run.service_name, run.agent), now)

    def confirm(self, run: Run, members: list[Held]) -> None:
        """Takes a run that got more spans."""
        self._quota.give_back((run.service_name, run.agent), MOST_IN_VAIN)
        if run.service_name in self._filtering and run.complete and not _without_parent(members):
            self._filtering.remove(run.service_name)

    def lost_a_batch(self, run: Run, members: list[Held]) -> bool:
        """For a run with missing parents: whether a batch explains each, and no filter in the exporter."""
        by_end = _by_end(members)
        seams = [a.span.end_ns for a, b in pairwise(by_end) if a.received_at != b.received_at]
        last_seam_ns = max(seams, default=-1)
        # A parent ends after its children, so it was in no batch if they ended after the last seam.
        if any(span.end_ns > last_seam_ns for span in _without_parent(members)):
            if len(self._filtering) >= REMEMBERED_AGENTS:
                self._filtering.clear()
            self._filtering.add(run.service_name)
        return run.service_name not in self._filtering


def may_lack_its_start(rebuilt: Rebuilt, root: Span, first: Span, role: Role) -> bool:
    """For a run whose start is unproven. `first` is the earliest of its spans to end."""
    run = rebuilt.run
    if not run.steps or (run.resumed and all(call.step is not None for call in run.tool_calls)):
        return True  # No model call is here, or none of the calls that waited.
    # Setting up takes time too, so with no prompt to go by there must be more room.
    room_ns = _room_ns(run, root) * (2 if run.input is None else 1)
    return _works_from(first, role, root) - root.start_ns > room_ns


def may_lack_a_batch(rebuilt: Rebuilt, root: Span, members: list[Held]) -> bool:
    run, by_end = rebuilt.run, _by_end(members)
    if rebuilt.start_is_unproven and may_lack_its_start(rebuilt, root, by_end[0].span, by_end[0].role):
        return True
    seams = [(a.span, b) for a, b in pairwise(by_end) if a.received_at != b.received_at]
    # A quick tool leaves no hole. But a model may seem to have asked for one, or a failure be tried again.
    if seams and (run.paused or (run.input is None and (run.steps or 0) > len(run.tool_calls) + 1)):
        return True
    if run.error is None and any(a.failed for a, _ in seams):
        return True
    room_ns = _room_ns(run, root)
    return any(_works_from(b.span, b.role, root) - a.end_ns > room_ns for a, b in seams)


def _without_parent(members: list[Held]) -> list[Span]:
    """The root is the first member, and does not count."""
    present = {held.span.span_id for held in members} | {members[0].span.parent_id}
    return [held.span for held in members if held.span.parent_id not in present]


def _by_end(members: list[Held]) -> list[Held]:
    """A child ends before its parent, even where a coarse clock shows a tie."""
    return sorted(members, key=lambda held: (held.span.end_ns, held.received_at, -held.span.start_ns))


def _works_from(span: Span, role: Role, root: Span) -> int:
    """A span that is only around the work accounts for none of its time."""
    return span.end_ns if role > Role.STEP or span.span_id == root.span_id else span.start_ns


def _room_ns(run: Run, root: Span) -> int:
    """A hole longer than this may hide a step: a quarter of the run's time for each model call."""
    return min((root.end_ns - root.start_ns) // (4 * (run.steps or 1)), _LONGEST_ROOM_NS)
