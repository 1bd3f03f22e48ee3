"""Adds spans to open traces and runs their timers, on the time at which the inbox received each request."""

import math
from collections.abc import Sequence

from spangauge.traces.assemble import limits
from spangauge.traces.assemble.arrival import Arrival
from spangauge.traces.assemble.bystanders import Bystanders
from spangauge.traces.assemble.closer import Closer
from spangauge.traces.assemble.held import Held, HeldLog
from spangauge.traces.assemble.holding import Holding
from spangauge.traces.assemble.outages import GIVEN_UP_AFTER_S, RETRIED_FOR_S
from spangauge.traces.assemble.rebuilding import Rebuilder
from spangauge.traces.assemble.recalling import recall_since
from spangauge.traces.assemble.recorder import Recorder
from spangauge.traces.assemble.result import Assembled
from spangauge.traces.assemble.reviewing import Reviewer
from spangauge.traces.assemble.saving import Saver
from spangauge.traces.assemble.shelf import REMEMBERED_S
from spangauge.traces.assemble.silences import Silences
from spangauge.traces.assemble.timers import Burst, Timers
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.assemble.waits import Waits
from spangauge.traces.assemble.whole_runs import WholeRuns
from spangauge.traces.assemble.withheld import Withheld
from spangauge.traces.dialects import DialectOptions, is_model_log, plumbing_sieve, reduce_plain, role_of
from spangauge.traces.dialects.base import Role
from spangauge.traces.otlp.records import LogRecord, Span

SAVE_AFTER_S = 5.0
"""An open trace's spans are saved this long after they arrive, and the inbox can then let go of them."""
_LOADED_BYTES = 32 * 2**20
_INNER_AGENT = Role.INNER_AGENT
_SILENCES_FRESH_S = 60.0


class Assembler:
    """Store all that one call returns before making the next: from then on the saver's shelf must know it.

    Without a saver nothing is saved or recalled, and every run is final.
    """

    def __init__(
        self,
        waits: Waits,
        options: DialectOptions,
        saver: Saver | None = None,
        started_at: float = -math.inf,
        listening_since: float | None = None,
    ) -> None:
        """No wait counts the time before `listening_since`, which is `started_at` unless it is given."""
        since = started_at if listening_since is None else listening_since
        self._waits = waits
        self._keep = frozenset(options.keep_attributes)
        self.sieve = plumbing_sieve(self._keep)
        """Lets decoding skip the attributes that would be dropped here at once."""
        self._saver = saver
        self._withheld = saver.withheld if saver else Withheld()
        self._started_at = started_at
        self._first_position = 1 if listening_since is None else 0  # an inbox's, or a partition's
        self._outages = {since: since}
        """The end of each, by its start."""
        self._heard_at = -math.inf
        self._recorder = Recorder(saver, Silences(waits.idle_timeout))
        self.outages = self._recorder.outages
        if listening_since is None:  # without Kafka the receiver stops with us, and its port is closed
            self.outages.shortest_s = GIVEN_UP_AFTER_S
        self._closer = Closer(waits, Rebuilder(options, saver), self._recorder)
        self._bystanders = Bystanders(waits, self._keep)
        self._whole = WholeRuns(options)
        self._timers = Timers()
        self._holding = Holding(saver, self._timers, self._bystanders, waits.missing_wait)
        self._reviewer = Reviewer(
            waits, self._closer, self._recorder, self._holding, self._timers, SAVE_AFTER_S
        )
        self.burst = Burst()
        self._read_shelf_at: float | None = None

    @property
    def open_traces(self) -> int:
        """Those in memory."""
        return len(self._holding.traces) + len(self._whole.settling) + len(self._bystanders)

    @property
    def open_bytes(self) -> int:
        return self._holding.size + self._whole.size + self._bystanders.size + self._withheld.size

    def oldest(self) -> tuple[int, float] | None:
        """The position and time of the arrival from which a restart must read the inbox again."""
        return next(iter(self._holding.unsaved.values()), None)

    def excuse(self, began_at: float, ended_at: float) -> None:
        """Senders could not reach the inbox in this time, so it counts against no trace."""
        self._outages[began_at] = ended_at
        self.outages.add(began_at, ended_at)

    def feed(self, arrivals: Sequence[Arrival], clock: float) -> Assembled:
        self._read_shelf(clock)
        if arrivals and arrivals[0].position == self._first_position:
            self._closer.lost_requests.read_from_start = True
        grouped = [arrival.spans_by_trace() for arrival in arrivals]
        mentioned = {trace_id for by_trace in grouped for trace_id in by_trace}
        mentioned.update(record.trace_id for arrival in arrivals for record in arrival.logs)
        self._holding.recall(mentioned, self._recorder.result)
        for arrival, by_trace in zip(arrivals, grouped, strict=True):
            now = arrival.received_at
            self._advance(now)
            if by_trace or arrival.logs:
                self._heard_at = now
                self.outages.hushes.hear(by_trace.values(), now)
            before = self._holding.size + self._whole.size
            for trace_id, spans in by_trace.items():
                if self._hold_lightly(trace_id, spans, arrival):
                    continue
                trace = self._open(trace_id)
                # Near a limit, room is made as they come, so that the root does not find the trace full.
                for some in [spans] if limits.has_room(trace, spans) else [[span] for span in spans]:
                    self._add_spans(trace, some, arrival)
            for record in arrival.logs:
                self._add_log(record, arrival)
            for trace_id, error in arrival.unreadable.items():
                if trace_id in mentioned or trace_id in self._holding.traces or trace_id in self._whole:
                    faulty = self._open(trace_id)
                    faulty.fault = error
                    self._holding.note(faulty, arrival)
            added = max(0, self._holding.size + self._whole.size - before)
            self._advance(self.burst.hurried_clock(now, now + self._waits.settle, added))
        self._advance(clock)
        return self._collect(clock - SAVE_AFTER_S)

    def drain(self, clock: float) -> Assembled:
        """Closes the runs that only wait to settle, and saves the others."""
        settled_at = clock + self._waits.settle
        self._open_whole_runs(math.inf)
        for trace in sorted(self._holding.traces.values(), key=lambda each: (each.due_at, each.id)):
            if trace.due_at <= max(settled_at, trace.rests_until):
                self._reviewer.review(trace, settled_at)
        return self.hand_over(clock)

    def hand_over(self, clock: float) -> Assembled:
        """Saves every open trace for the next reader of the inbox."""
        self._close_ended(self._holding.only_in_memory(), clock)
        return self.save()

    def save(self) -> Assembled:
        """Saves every open trace now."""
        return self._collect(math.inf)

    def park(self, share: float) -> Assembled:
        """Frees the memory of this share of the traces, those that were opened first. No run is the worse.

        A trace that lost saved spans to a deletion is the exception, so it goes only when no other is left.
        Withheld content goes instead if it takes more memory than they do. Most of it is never needed.
        """
        if self._withheld.size > self.open_bytes / 2:
            self._withheld.drop_oldest(share)
            return self._collect(-math.inf)
        self._closer.lost_requests.dropped_any = True
        if self._bystanders.size > self._holding.size + self._whole.size:
            self._recorder.result.count_runless(self._bystanders.drop(share))
        else:
            self._open_whole_runs(math.inf)
            spared = self._holding.only_in_memory()
            if len(spared) == len(self._holding.traces):
                self._close_ended(spared, max(self._heard_at, self._recorder.now))
                spared = []
            self._holding.park(share, self._recorder.result, but=set(spared))
        return self._collect(-math.inf)

    def _close_ended(self, traces: list[OpenTrace], clock: float) -> None:
        """A run that only waits for the span above it would be lost with the memory."""
        for trace in traces:
            self._reviewer.review(trace, clock + self._waits.settle, leaves=True)

    def _read_shelf(self, clock: float) -> None:
        if self._saver and (self._read_shelf_at is None or clock > self._read_shelf_at + _SILENCES_FRESH_S):
            silences = self._recorder.silences
            silences.known = {**self._saver.shelf.silences(), **self._recorder.result.silences}
            if self._read_shelf_at is None:
                shelf, since = self._saver.shelf, clock - REMEMBERED_S
                self._recorder.lineage.recall(shelf.whole_runs(since), shelf.nestings(since))
                for trace_id, due_at in shelf.open_traces().items():
                    self._timers.set(trace_id, max(due_at, self._started_at + self._waits.settle))
            self._withheld.expire(clock)
            self._read_shelf_at = clock

    def _hold_lightly(self, trace_id: bytes, spans: list[Span], arrival: Arrival) -> bool:
        """Most traces need no opening: they show no agent, or are one run that came whole."""
        if trace_id in self._holding.traces or trace_id in self._whole:
            return False
        if self._bystanders.take(trace_id, spans, arrival.received_at):
            return True
        origin = arrival.position, arrival.received_at
        if self._bystanders.has_seen(trace_id) or not self._whole.take(trace_id, spans, *origin):
            return False
        self._holding.unsaved[trace_id] = origin
        return True

    def _open(self, trace_id: bytes) -> OpenTrace:
        trace = self._holding.open(trace_id)
        if whole := self._whole.release(trace_id):
            self._add_spans(trace, whole.spans, Arrival(whole.position, whole.received_at))
        elif closing := self._whole.closed.pop(trace_id, None):
            trace.remember(closing, closing.span_ids())
        return trace

    def _open_whole_runs(self, received_by: float) -> None:
        for trace_id in self._whole.oldest(received_by):
            self._open(trace_id)

    def _close_whole_runs(self, clock: float) -> None:
        """One that must wait longer, as after an outage, is opened and gets a timer."""
        settle, since = self._waits.settle, self._recorder.listening_since
        while due := self._whole.settled(clock, settle):
            for trace_id, whole, rebuilt in due:
                now, may_close = whole.received_at + settle, whole.received_at >= since
                if may_close and rebuilt and (closing := self._closer.close_whole(whole.spans, rebuilt, now)):
                    self._whole.release(trace_id)
                    self._whole.closed[trace_id] = closing
                else:
                    self._open(trace_id)

    def _add_spans(self, trace: OpenTrace, spans: list[Span], arrival: Arrival) -> None:
        if trace.forgotten_until_ns and self._saver:
            start_ns = min(span.start_ns for span in spans)
            recall_since(self._saver.shelf, trace, start_ns, self._recorder.result)
        size, count, matters, may_decide = trace.size, len(trace.spans), trace.matters, False
        for span in spans:
            if span.span_id in trace.spans or span.span_id in trace.closed_ids:
                self._recorder.result.ignored_spans["duplicate"] += 1
                continue
            try:
                role = role_of(span)
            except Exception as error:
                role, trace.fault = Role.OTHER, error
            if not role:
                reduce_plain([span], self._keep)
            trace.add_span(held := Held(span, role, arrival.received_at))
            if (trace.sleepers and trace.sleepers.notice(held)) or role:
                matters = True
            if role >= _INNER_AGENT or not span.parent_id or span.parent_is_remote:
                may_decide = True
        if len(trace.spans) == count:
            return
        self._holding.size += trace.size - size
        if matters or trace.fault:
            self._holding.note(trace, arrival)
        if limits.is_over(trace):
            self._reviewer.make_room_in(trace, arrival.received_at)
        if trace.matters and (may_decide or trace.waiting or trace.closings or trace.sleepers):
            self._holding.schedule(trace, arrival.received_at + self._waits.settle)
        elif may_decide:
            self._holding.schedule(trace, arrival.received_at + self._waits.missing_wait)
        elif trace.due_at == math.inf:
            self._holding.schedule(trace, arrival.received_at + self._waits.idle_timeout)

    def _add_log(self, record: LogRecord, arrival: Arrival) -> None:
        if not is_model_log(record):
            return
        trace = self._open(record.trace_id)
        if trace.forgotten_until_ns and self._saver:
            recall_since(self._saver.shelf, trace, record.time_ns, self._recorder.result)
        is_awaited = trace.sleepers and trace.sleepers.notice_log(record.span_id)
        if record.span_id in trace.closed_ids and not is_awaited:
            self._closer.note_late_log(trace, record)
            return
        earlier, size = trace.logs.get(record.span_id, ()), trace.size
        if len(earlier) >= limits.MAX_LOGS_OF_A_SPAN:
            trace.cut_until_ns = max(trace.cut_until_ns, record.time_ns or 2**63)
            self._recorder.result.ignored_spans["over_limit"] += 1
            return
        trace.add_log(HeldLog(record, arrival.received_at, arrival.position, sent_bytes=record.size))
        self._holding.size += trace.size - size
        self._holding.note(trace, arrival)
        if limits.is_over(trace):
            self._reviewer.make_room_in(trace, arrival.received_at)
        wait = self._waits.settle if trace.waiting or is_awaited else self._waits.idle_timeout
        self._holding.schedule(trace, arrival.received_at + wait)

    def _advance(self, clock: float) -> None:
        for began_at in [began_at for began_at in self._outages if began_at <= clock]:
            until = min(self._outages[began_at], clock)
            if self._outages[began_at] <= clock:
                del self._outages[began_at]
            # An inbox can stay full for hours and still take some requests. Only a silence stops the waits.
            if self._heard_at > began_at + RETRIED_FOR_S:
                if until < self._heard_at + RETRIED_FOR_S:
                    continue
                self._run_timers(self._heard_at + RETRIED_FOR_S)
            self._recorder.listening_since = max(self._recorder.listening_since, until)
        self._run_timers(clock)

    def _run_timers(self, clock: float) -> None:
        recorder = self._recorder
        if self._bystanders.size:
            recorder.result.count_runless(self._bystanders.expire(clock, recorder.listening_since))
        while timer := self._next_timer(clock):
            due_at, trace_id = timer
            if trace_id not in self._holding.traces:
                if self._reviewer.loaded_bytes > _LOADED_BYTES:  # many parked traces may be due at once
                    self._timers.set(trace_id, math.nextafter(clock, math.inf) + 0.1)
                    continue
                self._holding.recall([trace_id], recorder.result)
            self._reviewer.review(self._open(trace_id), due_at)

    def _next_timer(self, clock: float) -> tuple[float, bytes] | None:
        """First closes the whole runs that are due by then. A later one's wait may depend on this trace."""
        if self._whole.size:
            timer = self._timers.first_due(clock)
            self._close_whole_runs(timer[0] if timer else clock)
        return self._timers.first_due(clock)

    def _collect(self, save_until: float) -> Assembled:
        result = self._recorder.result
        for trace_id in self._whole.closed:
            self._holding.unsaved.pop(trace_id, None)
        self._open_whole_runs(save_until)
        self._holding.sync(save_until, result)
        self._whole.closed.clear()
        self._withheld.drop(result.obsolete)
        result.drop_replaced()
        result.nestings = self._recorder.lineage.take_news()
        self._closer.lost_requests.notice(result)
        self._recorder.result, self._reviewer.loaded_bytes = Assembled(), 0
        return result
