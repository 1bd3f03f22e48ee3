"""The spans of one trace that belong to no closed run yet, and what is known of its closed runs."""

import math
from collections.abc import Collection, Iterable

from spangauge.traces.assemble.closing import Closing
from spangauge.traces.assemble.folding import Pieces
from spangauge.traces.assemble.held import Held, HeldLog
from spangauge.traces.assemble.media import SHORTEST
from spangauge.traces.assemble.provisional import Provisional, Sleepers
from spangauge.traces.assemble.redaction import Seals
from spangauge.traces.assemble.shelf import LATEST_RUNS
from spangauge.traces.assemble.word_index import WordIndex
from spangauge.traces.otlp.records import LogRecord, Span

FOLD_FROM_BYTES = 256 * 1024
"""Most traces never grow this large, and are cheaper to hold as they came."""
_NEAR_CLOSINGS = 64
_NO_SEALS: Seals = {}


class Saved:
    """What the store holds of a trace's open spans."""

    __slots__ = ("early", "is_stale", "parts", "pieces", "sessions", "to_load", "to_survey", "words")

    def __init__(self) -> None:
        self.parts: list[int] = []
        self.to_load: list[int] = []
        """The parts whose spans are not in memory."""
        self.to_survey: list[int] = []
        """The parts whose pieces and seals are not known yet."""
        self.early: dict[int, list[HeldLog]] = {}
        """By part, the log records that were saved before their span came."""
        self.pieces: set[int] = set()
        self.sessions: tuple[str, ...] = ()
        """The first two conversations that the parts' records state."""
        self.words: WordIndex | None = None
        self.is_stale = False
        """The parts hold spans that have left the trace."""

    def note_sessions(self, session_ids: Iterable[str]) -> None:
        self.sessions = (*dict.fromkeys([*self.sessions, *session_ids]),)[:2]


class OpenTrace:
    __slots__ = (
        "closed_ids",
        "closings",
        "cut_until_ns",
        "due_at",
        "fault",
        "forgotten_until_ns",
        "has_unfinished_turn",
        "id",
        "logs",
        "matters",
        "pieces",
        "remembers",
        "removed",
        "rests_until",
        "run_ids",
        "runs_under",
        "saved",
        "seals",
        "size",
        "sleepers",
        "spans",
        "split_after",
        "unended",
        "waiting",
    )

    def __init__(self, trace_id: bytes) -> None:
        self.id = trace_id
        self.spans: dict[bytes, Held] = {}
        self.logs: dict[bytes, list[HeldLog]] = {}
        self.size = 0
        self.pieces: Pieces | None = None
        self.removed = 0
        """The spans that have left since `size` was exact."""
        self.saved: Saved | None = None
        self.seals = _NO_SEALS
        """Of the values that were redacted in its saved spans."""
        self.matters = False
        """Losing what it holds could change a run. Plain spans alone are neither saved nor waited for."""
        self.closings: tuple[Closing, ...] | list[Closing] = ()
        self.unended: tuple[Closing, ...] = ()
        """Those of the closings that had no root."""
        self.closed_ids: dict[bytes, str] = {}
        """The spans of its closed runs, each with that run's service."""
        self.run_ids: set[str] = set()
        """Those that its runs have or had, also while a run is being corrected."""
        self.sleepers: Sleepers | None = None
        self.runs_under: dict[tuple[str, bytes], tuple[int, int]] = {}
        """By a service and a span above its whole runs: when the first and the last of them began."""
        self.remembers = LATEST_RUNS
        """How many closings it keeps at least."""
        self.forgotten_until_ns = 0
        """A span that starts before then may bear on a run that only the store knows."""
        self.due_at = math.inf
        self.rests_until = -math.inf
        self.fault: Exception | None = None
        """Why one of its spans could not be read. A run without that span would get false scores."""
        self.cut_until_ns = -1
        """The latest end of what a limit left out. A run that began by then may lack it."""
        self.has_unfinished_turn = False
        self.split_after = -math.inf
        """When it may next be searched for finished turns."""
        self.waiting = False
        """A root is here, so that any arrival may complete its run."""

    @property
    def is_empty(self) -> bool:
        return not (self.spans or self.logs or (self.saved and self.saved.to_load))

    def add_span(self, held: Held) -> None:
        self.spans[held.span.span_id] = held
        self._count(held.span, held.is_restored)

    def add_log(self, held: HeldLog) -> None:
        """Unless it is here already: exporters retry, and the inbox repeats itself after a crash."""
        self._count(held.record, held.is_restored)
        logs = self.logs.setdefault(held.record.span_id, [])
        if any(log.record.time_ns == held.record.time_ns and log.is_repeated_by(held) for log in logs):
            self.size -= held.record.size
        else:
            logs.append(held)

    def _count(self, record: Span | LogRecord, is_restored: bool) -> None:
        if record.size >= SHORTEST or self.size >= FOLD_FROM_BYTES or is_restored:
            self.pieces = self.pieces or Pieces()
            self.pieces.fold(record)
        self.size += record.size

    def remember(self, closing: Closing, span_ids: Iterable[bytes]) -> None:
        if not isinstance(self.closings, list):
            self.closings = []
        self.closings.append(closing)
        self.closed_ids.update(dict.fromkeys(span_ids, closing.service))
        self.run_ids.update(closing.run_ids())
        if not closing.complete:
            self.unended += (closing,)
        elif closing.parent_id:
            self._note_run_under(closing.parent_id, closing)

    def keep(self, provisional: Provisional) -> None:
        """Its spans are in the store, until one arrives that may change it."""
        self.sleepers = self.sleepers or Sleepers()
        self.sleepers.add(provisional)
        self._reopen(provisional.kept.awaits)
        if provisional.closing and provisional.closing.complete:
            for span_id in provisional.kept.awaits:
                self._note_run_under(span_id, provisional.closing)

    def _reopen(self, span_ids: Iterable[bytes]) -> None:
        for span_id in span_ids:
            self.closed_ids.pop(span_id, None)

    def _note_run_under(self, span_id: bytes, closing: Closing) -> None:
        key, start_ns = (closing.service, span_id), closing.start_ns
        first, last = self.runs_under.get(key, (start_ns, start_ns))
        self.runs_under[key] = min(first, start_ns), max(last, start_ns)

    def forget(self, closings: list[Closing]) -> None:
        gone = set(map(id, closings))
        self.closings = [each for each in self.closings if id(each) not in gone]
        self.unended = tuple(each for each in self.unended if id(each) not in gone)
        self._reopen(span_id for each in closings for span_id in each.span_ids())
        # What timed out as one run may have been several, of which some have ended since.
        if not all(each.complete for each in closings):
            for whole in (each for each in self.closings if each.complete):
                self.closed_ids.update(dict.fromkeys(whole.span_ids(), whole.service))
            still_kept = self.sleepers.all() if self.sleepers else ()
            self._reopen(span_id for each in still_kept for span_id in each.kept.awaits)

    def latest_closings(self) -> Iterable[Closing]:
        """Enough to place a late span, at a cost that does not grow with a batch job's runs."""
        return self.closings[-_NEAR_CLOSINGS:]

    def logs_of(self, members: Iterable[Held]) -> list[LogRecord]:
        return [log.record for log in self.held_logs_of(members)] if self.logs else []

    def held_logs_of(self, members: Iterable[Held]) -> list[HeldLog]:
        return [log for held in members for log in self.logs.get(held.span.span_id, ())]

    def early_logs(self, received_by: float = math.inf) -> list[HeldLog]:
        """The records of each span that has not come, if the last of them arrived by then."""
        return [
            log
            for span_id, logs in self.logs.items()
            if span_id not in self.spans and logs[-1].received_at <= received_by
            for log in logs
        ]

    def is_restored(self, members: list[Held]) -> bool:
        """Whether any of them, or of their logs, was read back from the store, and so is redacted."""
        records: list[Held | HeldLog] = [*members, *self.held_logs_of(members)]
        return any(each.is_restored for each in records)

    def corrects(self, members: list[Held]) -> bool:
        """Whether their run would replace a provisional one."""
        reopened = self.sleepers.open if self.sleepers else None
        return bool(reopened and any(held.span.span_id in reopened for held in members))

    def remove(self, members: Collection[Held], missing: Collection[bytes] = ()) -> None:
        """Takes spans out, with their logs and those of the `missing` spans.

        Folded ones count until `recount`, as others may share text.
        """
        freed = 0
        for span_id in missing:
            freed += sum(log.record.size for log in self.logs.pop(span_id))
        for held in members:
            freed += self.spans.pop(held.span.span_id).span.size
            if self.logs:
                freed += sum(log.record.size for log in self.logs.pop(held.span.span_id, ()))
        if self.saved:
            self.saved.is_stale = True
        if self.is_empty:
            self.size, self.pieces, self.removed, self.seals = 0, None, 0, _NO_SEALS
        elif self.pieces:
            self.removed += len(members) + len(missing)
        else:
            self.size -= freed

    def recount(self, spans: Iterable[Held] = ()) -> None:
        """Lets go of the texts that only removed records had. Each other text counts for its last holder.

        `spans` are all of them, in another order than that of their arrival.
        """
        self.pieces, self.size, self.removed = Pieces(), 0, 0
        records: list[Span | LogRecord] = [log.record for logs in self.logs.values() for log in logs]
        records += [held.span for held in spans or self.spans.values()]
        for record in reversed(records):
            self.pieces.fold(record)
            self.size += record.size

    def clear(self) -> None:
        self.spans, self.logs = {}, {}
        self.remove(())

    def last_received_at(self) -> float:
        """When the latest span or log record that is still held arrived."""
        spans = [held.received_at for held in self.spans.values()]
        return max(spans + [logs[-1].received_at for logs in self.logs.values()])

    def above(self, span: Span) -> list[Held]:
        """The span's ancestors that are here, through any service, nearest first."""
        ancestors: list[Held] = []
        while (parent := self.spans.get(span.parent_id)) and len(ancestors) < len(self.spans):  # or a cycle
            ancestors.append(parent)
            span = parent.span
        return ancestors

    def is_under_a_run(self, top: Span) -> bool:
        """Whether the way up from a span meets a run or a step of one."""
        ancestors = self.above(top)
        highest = ancestors[-1].span if ancestors else top
        return any(held.role for held in ancestors) or highest.parent_id in self.closed_ids
