"""When senders could not reach us for so long that they may have dropped spans."""

from collections.abc import Iterable, Iterator, Sequence

from spangauge.traces.assemble.closing import service_of
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.hushes import Hushes
from spangauge.traces.assemble.waits import EXPORT_INTERVAL_S
from spangauge.traces.otlp.records import Span
from spangauge_scorers import Run

RETRIED_FOR_S = 10.0
"""An SDK's exporter drops a batch that it cannot deliver within this time."""
GIVEN_UP_AFTER_S = 3.5
"""At a closed port it backs off, and may make its last try much sooner: Python's for gRPC after 4 s."""
_QUEUED_S = 2 * RETRIED_FOR_S + EXPORT_INTERVAL_S
"""So long may a span wait in an SDK, behind the batch before it and in its own."""
_SHORTEST_HOLE_NS = 5 * 10**8
_REMEMBERED = 64


class Outages:
    """In inbox time, which senders' clocks are taken to be near."""

    def __init__(self) -> None:
        self.shortest_s = RETRIED_FOR_S
        self.ends: dict[float, float] = {}
        """By their start."""
        self.last_end_ns = 0.0
        """No outage reaches a run that began after this."""
        self.unwatched: tuple[float, float] | None = None
        """What is left of a time in which no worker ran. Only arrivals show that receivers did."""
        self.inbox_tells = False
        """From its first entry on, the inbox itself tells of silences."""
        self.hushes = Hushes()

    def add(self, began_at: float, ended_at: float) -> None:
        if ended_at - began_at >= self.shortest_s:
            self.ends[began_at] = ended_at
            self.last_end_ns = max(self.last_end_ns, ended_at * 1e9)
            if len(self.ends) > _REMEMBERED:
                del self.ends[min(self.ends)]

    def watch(self, arrivals: Iterable[float], clock: float) -> None:
        """Takes each silence within `unwatched` for an outage."""
        if self.unwatched:
            heard_at, until = self.unwatched
            for at in arrivals:
                self.add(heard_at, min(at, until))
                heard_at = max(heard_at, at)
                if self.inbox_tells:
                    self.unwatched = None
                    return
            self.add(heard_at, min(clock, until))
            self.unwatched = (heard_at, until) if clock < until else None

    def around_holes(self, root: Span, spans: Iterable[Span]) -> list[float]:
        """The ends of the outages during which a run shows no work for a while.

        Its spans of that time may be lost, or still on their way: senders retry their batches in any order.
        """
        near = [
            ((began_at - EXPORT_INTERVAL_S) * 1e9, ended_at * 1e9)
            for began_at, ended_at in self.ends.items()
            if root.start_ns <= ended_at * 1e9 and (began_at - EXPORT_INTERVAL_S) * 1e9 <= root.end_ns
        ]
        holes = list(_holes(root, [*spans])) if near else []
        return [end / 1e9 for start, end in near if any(at <= end and start <= until for at, until in holes)]

    def may_have_cut(
        self, run: Run, root: Span, members: list[Held], now: float, is_open_ended: bool
    ) -> bool:
        """Whether an exporter may have dropped a part of the run."""
        # No root proves that a task ended at its error. Either stands if anything came after the outage.
        if not run.complete or (is_open_ended and run.error and not root.failed):
            heard_at = max(held.received_at for held in members)
            is_cut = any(began_at <= now and heard_at <= ended_at for began_at, ended_at in self.ends.items())
            is_cut = is_cut or self.hushes.may_have_cut(service_of(root), heard_at, now)
            if is_cut or not run.complete:
                return is_cut
        ends = self.around_holes(root, (held.span for held in members))
        # A sender that delivered a root from the midst of an outage keeps trying.
        return any(run.partial or root.end_ns / 1e9 > ended_at - _QUEUED_S for ended_at in ends)


def _holes(root: Span, spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    """The stretches of a run that no innermost span covers."""
    parents = {root.span_id, *(span.parent_id for span in spans)}
    covered = sorted((span.start_ns, span.end_ns) for span in spans if span.span_id not in parents)
    until = root.start_ns
    for start_ns, end_ns in [*covered, (root.end_ns, root.end_ns)]:
        if start_ns - until >= _SHORTEST_HOLE_NS:
            yield until, start_ns
        until = max(until, end_ns)
