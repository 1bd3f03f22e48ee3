"""Which open traces are in memory, what they weigh, and what of them only the inbox holds."""

import math
from collections.abc import Collection
from itertools import takewhile

from spangauge.traces.assemble.arrival import Arrival
from spangauge.traces.assemble.bystanders import Bystander, Bystanders
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.recalling import forget_old, recall
from spangauge.traces.assemble.result import Assembled
from spangauge.traces.assemble.saving import Saver
from spangauge.traces.assemble.timers import Timers
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects.base import Role


class Holding:
    def __init__(
        self, saver: Saver | None, timers: Timers, bystanders: Bystanders, plain_wait: float
    ) -> None:
        """A trace that was a bystander is looked at `plain_wait` after its latest span, if not sooner."""
        self._saver = saver
        self._timers = timers
        self._bystanders = bystanders
        self._plain_wait = plain_wait
        self.traces: dict[bytes, OpenTrace] = {}
        self.size = 0
        """Of `traces`. Whoever changes one adds the difference."""
        self.unsaved: dict[bytes, tuple[int, float]] = {}
        """The position and time of each trace's first arrival that only the inbox holds, oldest first."""
        self.touched: set[bytes] = set()
        """Since the last `sync`."""

    def recall(self, trace_ids: Collection[bytes], result: Assembled) -> None:
        """Brings back what the store knows of those that are not in memory."""
        new = self._bystanders.strangers_among([each for each in trace_ids if each not in self.traces])
        if new and self._saver:
            for trace_id, trace in recall(self._saver.shelf, new, result).items():
                self.traces[trace_id] = trace
                self.touched.add(trace_id)
                if trace.saved:
                    trace.due_at = self._timers.due_at(trace_id)
        if self._saver and (refused := self._saver.early_logs.refused):
            for trace_id in filter(refused.__contains__, trace_ids):
                trace = self.open(trace_id)
                trace.cut_until_ns = max(trace.cut_until_ns, refused[trace_id])

    def open(self, trace_id: bytes) -> OpenTrace:
        """Call `recall` first."""
        self.touched.add(trace_id)
        trace = self.traces.get(trace_id)
        if trace is None:
            trace = self.traces[trace_id] = OpenTrace(trace_id)
            for earlier in self._bystanders.release(trace_id):
                self._take_over(trace, earlier)
        return trace

    def note(self, trace: OpenTrace, arrival: Arrival) -> None:
        """The trace took something that could change a run, so the inbox must keep it until it is saved."""
        trace.matters = True
        if trace.id not in self.unsaved:
            self.unsaved[trace.id] = arrival.position, arrival.received_at

    def schedule(self, trace: OpenTrace, due_at: float) -> None:
        """Only ever brings its next review forward."""
        if (due_at := max(due_at, trace.rests_until)) < trace.due_at:
            trace.due_at = due_at
            self._timers.set(trace.id, due_at)

    def only_in_memory(self) -> list[OpenTrace]:
        """The traces with spans that a deletion may have taken from the store, or kept out of it."""
        saved = [trace.id for trace in self.traces.values() if trace.saved]
        lost_until = self._saver.shelf.lost_until(saved) if self._saver and saved else {}
        return [
            self.traces[trace_id]
            for trace_id, at in lost_until.items()
            if any(held.span.start_ns <= at * 1e9 for held in self.traces[trace_id].spans.values())
        ]

    def park(self, share: float, result: Assembled, but: Collection[OpenTrace] = ()) -> None:
        free = [trace for trace in self.traces.values() if trace not in but]
        parked = free[: math.ceil(len(self.traces) * share)]
        for trace in parked:  # saving may raise, so it comes before any trace leaves
            self._tidy(trace, result)
            if self._saver and trace.matters and trace.id in self.unsaved:
                self._saver.save(trace, result)
                del self.unsaved[trace.id]
        for trace in parked:
            if trace.matters and self._saver:
                result.parked_traces += 1
            else:
                self._timers.set(trace.id, math.inf)
            self.size -= self.traces.pop(trace.id).size

    def sync(self, save_until: float, result: Assembled) -> None:
        """Saves the traces that have waited since `save_until`, and lets go of those that are over."""
        saver = self._saver
        touched = list(filter(None, map(self.traces.get, self.touched)))
        for trace in touched:
            self._tidy(trace, result)
        if saver:
            due = list(takewhile(lambda each: self.unsaved[each][1] <= save_until, self.unsaved))
            for trace_id in due:
                saver.save(self.traces[trace_id], result)
                del self.unsaved[trace_id]
        # Only now is it sure that the result will be stored, so that what is forgotten can be recalled.
        for trace in touched:
            if trace.due_at == math.inf and trace.is_empty:
                del self.traces[trace.id]
            elif saver and len(trace.closings) > 2 * trace.remembers:
                forget_old(trace)
        self.touched.clear()

    def _take_over(self, trace: OpenTrace, earlier: Bystander) -> None:
        size = trace.size
        for span, received_at in zip(earlier.spans, earlier.received_at, strict=True):
            if span.span_id not in trace.spans:
                trace.add_span(Held(span, Role.OTHER, received_at))
        self.size += trace.size - size
        self.schedule(trace, earlier.received_at[-1] + self._plain_wait)

    def _tidy(self, trace: OpenTrace, result: Assembled) -> None:
        if trace.sleepers:
            result.obsolete += trace.sleepers.settled
            trace.sleepers.settled = []
        if (
            trace.due_at == math.inf and trace.is_empty
        ):  # it may have a fault, but no run that this could harm
            trace.matters = False
        if not trace.matters:
            self.unsaved.pop(trace.id, None)
        if self._saver and trace.saved:
            if not trace.matters:
                self._saver.discard(trace, result)
            elif trace.saved.is_stale:
                self._saver.save(trace, result)
                self.unsaved.pop(trace.id, None)
