"""One look at an open trace: it is read back, what is due in it closes, and its next look is timed."""

import math

from spangauge.traces.assemble import limits
from spangauge.traces.assemble.closer import Closer
from spangauge.traces.assemble.holding import Holding
from spangauge.traces.assemble.recorder import Recorder
from spangauge.traces.assemble.timers import Timers
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.assemble.waits import Waits

_SPANS_PER_REST_S = 2000
"""Looking at a trace costs time for each of its spans, so a large one rests between looks."""
_LONGEST_REST_S = 20.0
_MANY_CLOSINGS = 16


class Reviewer:
    def __init__(
        self,
        waits: Waits,
        closer: Closer,
        recorder: Recorder,
        holding: Holding,
        timers: Timers,
        save_after_s: float,
    ) -> None:
        self._waits = waits
        self._closer = closer
        self._recorder = recorder
        self._saver = recorder.saver
        self._holding = holding
        self._timers = timers
        self._save_after_s = save_after_s
        self.loaded_bytes = 0
        """Read back from the store since the caller last reset this."""

    def review(self, trace: OpenTrace, now: float, *, hurries: bool = False, leaves: bool = False) -> None:
        size = trace.size
        try:
            if self._saver and (trace.saved or trace.sleepers):
                self._saver.load(trace, self._recorder.result)
                self.loaded_bytes += trace.size - size
            was_empty = trace.is_empty
            due_at = self._closer.review(trace, now, hurries=hurries, leaves=leaves)
            if trace.size:
                limits.trim(trace, now - self._waits.idle_timeout)
        finally:
            self._holding.size += trace.size - size
        has_agent = any(held.role for held in trace.spans.values())
        trace.matters = bool(trace.logs or has_agent or (trace.spans and trace.fault))
        rest_s = min(len(trace.spans) / _SPANS_PER_REST_S, _LONGEST_REST_S)
        trace.rests_until = now + rest_s if now < math.inf else -math.inf
        # A look costs far less than saving all of it.
        if not trace.saved and trace.id in self._holding.unsaved:
            trace.rests_until = min(
                trace.rests_until, self._holding.unsaved[trace.id][1] + self._save_after_s
            )
        if trace.is_empty and not was_empty and len(trace.closings) > _MANY_CLOSINGS:
            due_at = now + self._waits.parent_wait  # more will come, and recalling so many is slow
        trace.due_at = due_at if due_at == math.inf else max(due_at, trace.rests_until)
        self._timers.set(trace.id, trace.due_at)
        self._holding.touched.add(trace.id)

    def make_room_in(self, trace: OpenTrace, now: float) -> None:
        self.review(trace, now, hurries=True)
        size = trace.size
        self._recorder.result.ignored_spans["over_limit"] += limits.shed(trace)
        self._holding.size += trace.size - size
