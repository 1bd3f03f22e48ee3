"""Moves an open trace's spans to the store and back."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from spangauge.traces.assemble.closing import Closing
from spangauge.traces.assemble.early_logs import EarlyLogs, at_work, by_owner
from spangauge.traces.assemble.folding import Pieces
from spangauge.traces.assemble.held import Held, HeldLog
from spangauge.traces.assemble.packing import DAMAGE, Packed, Packer, Unpacked, outline_of, unpack
from spangauge.traces.assemble.provisional import Provisional
from spangauge.traces.assemble.recalling import recall_since
from spangauge.traces.assemble.redaction import Seals, joined
from spangauge.traces.assemble.result import Assembled
from spangauge.traces.assemble.shelf import Kept, Owner, Part, Shelf
from spangauge.traces.assemble.trace import OpenTrace, Saved
from spangauge.traces.assemble.withheld import Withheld
from spangauge.traces.assemble.word_index import WordIndex
from spangauge.traces.dialects import DialectOptions, owner_of, rebuild, stated_session
from spangauge.traces.dialects.base import Rebuilt, Role, RunSpans
from spangauge.traces.otlp.records import LogRecord, Span

_NEAR_SPANS = 128


class Saver:
    """It writes nothing itself: new and obsolete parts go into an `Assembled`."""

    def __init__(self, shelf: Shelf, packer: Packer) -> None:
        self.shelf = shelf
        self._packer = packer
        self.early_logs = EarlyLogs(shelf, packer)
        self.withheld = Withheld()

    def as_stored(self, session_id: str | None) -> str | None:
        """A conversation's id may be a person's address or number."""
        return session_id and self._packer.redaction.value(session_id)

    def load(self, trace: OpenTrace, result: Assembled) -> None:
        """Brings back the trace's saved spans, and those of the provisional runs that they rouse."""
        if trace.saved and trace.saved.to_load:
            bodies = result.bodies(self.shelf, trace.saved.to_load)
            if len(bodies) < len(trace.saved.to_load):  # a deletion came after the trace was recalled
                for at in self.shelf.lost_until([trace.id]).values():
                    trace.cut_until_ns = max(trace.cut_until_ns, int(at * 1e9))
            restored = _unpacked(trace, bodies.values())
            starts = [
                *(held.span.start_ns for held in restored.spans),
                *(log.record.time_ns for log in restored.logs),
            ]
            if starts:
                recall_since(self.shelf, trace, min(starts), result)
            _restore(trace, restored, were_asleep=False)
            trace.saved.to_load = []
        while (sleepers := trace.sleepers) and sleepers.roused:
            bodies = self.withheld.filled(result.bodies(self.shelf, [run.part_id for run in sleepers.roused]))
            for run in [run for run in sleepers.roused if self._is_better_as_stored(trace, run)]:
                sleepers.settled.append(run.part_id)
                bodies.pop(run.part_id, None)
            # A part that has expired or was deleted leaves its run as it is.
            roused, sleepers.roused = [run for run in sleepers.roused if run.part_id in bodies], []
            trace.forget([run.closing for run in roused if run.closing])
            for run in roused:
                restored = _unpacked(trace, [bodies[run.part_id]])
                if run.kept.only_logs:
                    self.early_logs.reopen(trace, run.part_id, restored.logs)
                else:
                    sleepers.open.setdefault(run.kept.member, []).append(run)
                _restore(trace, restored, were_asleep=True)

    def _is_better_as_stored(self, trace: OpenTrace, run: Provisional) -> bool:
        """A plain span's labels are not worth a turn's scores, which it would lose to a limit since."""
        if not (run.closing and run.is_turn):
            return False
        has_words = self._packer.saves_content or run.part_id in self.withheld
        is_whole = has_words and run.closing.start_ns > trace.cut_until_ns
        return not is_whole and any(
            each in trace.spans and not trace.spans[each].role for each in run.kept.awaits
        )

    def save(self, trace: OpenTrace, result: Assembled) -> None:
        """Adds a part with what is new, or replaces all parts if they hold spans that have left.

        A log record with no span may be anyone's, so it is saved apart, and again once its span has come.
        It reads all that it needs before it changes anything, so it can be tried again.
        """
        saved = trace.saved or Saved()
        if is_whole := not saved.parts or (saved.is_stale and not saved.to_load):
            saved = Saved()
        spans = [held for held in trace.spans.values() if is_whole or not held.is_saved]
        logs = [log for logs in trace.logs.values() for log in logs if is_whole or not log.is_saved]
        outdated = [key for key, own in saved.early.items() if any(_has_span(trace, log) for log in own)]
        again = [log for key in outdated for log in saved.early[key]]
        placed = [log for log in again + logs if _has_span(trace, log)]
        apart = _apart(trace, logs, again)
        early = [log for _, own in apart for log in own]
        self._survey(trace, saved, early, result)
        content = _content(trace, spans, placed)
        packed = self._packer.pack(content, saved.pieces, trace.seals, [own for _, own in apart])
        if packed.new and saved.parts:
            self._hide_in(self._words(saved, result).parts_with(packed.new.spellings), packed, result)
        self._hide_in_logs(trace, packed, result)
        if is_whole:
            self.discard(trace, result)
        trace.saved, trace.seals = saved, packed.seals if is_whole else joined(trace.seals, packed.seals)
        records: list[Held | HeldLog] = [*spans, *logs]
        for each in records:
            each.is_saved = True
        saved.pieces.update(packed.pieces)
        for key in outdated:
            del saved.early[key]
            result.obsolete.append(key)
        owner_ids = [held.span.span_id for held in spans] + [log.record.span_id for log in placed]
        owners = [trace.spans[span_id] for span_id in dict.fromkeys(owner_ids)]
        saved.note_sessions(filter(None, (stated_session([log.record]) for log in early)))
        parts = self._open_parts(trace, saved, owners, packed.body) if owners or not early else []
        if outdated:
            parts[0] = parts[0]._replace(claims_logs=True)
        for (owner, own), body in zip(apart, packed.apart, strict=True):
            parts.append(self.early_logs.open_part(trace, own, owner, body))
            saved.early[parts[-1].id] = own
        for part in parts:
            saved.parts.append(part.id)
            result.parts[part.id] = part

    def redacted(self, trace: OpenTrace, given: RunSpans) -> tuple[RunSpans, Seals]:
        """For a run of which some was read back redacted. The rest is redacted alike, or a call would not
        match its request, and a secret that only the saved spans labelled would stay."""
        held = [Held(span, Role.OTHER, 0.0) for span in given.spans]
        copies = self._packer.redacted(_content(trace, held, [HeldLog(each, 0.0, 0) for each in given.logs]))
        spans, logs = [each.span for each in copies.spans], [each.record for each in copies.logs]
        records: list[Span | LogRecord] = [*spans, *logs]
        pieces = Pieces()
        for record in records:
            pieces.fold(record)
        return replace(given, root=given.root and spans[0], spans=spans, logs=logs), copies.seals

    def rebuild_redacted(self, trace: OpenTrace, given: RunSpans, options: DialectOptions) -> Rebuilt:
        spans, seals = self.redacted(trace, given)
        rebuilt = rebuild(spans, options)
        rebuilt.run = self._packer.redaction.finished(rebuilt.run, seals)
        return rebuilt

    def discard(self, trace: OpenTrace, result: Assembled) -> None:
        result.obsolete += trace.saved.parts if trace.saved else ()
        trace.saved = None

    def keep(
        self,
        trace: OpenTrace,
        kept: Kept,
        members: list[Held],
        closing: Closing | None,
        now: float,
        result: Assembled,
    ) -> None:
        """The spans of a provisional run, with the plain spans above it.

        Unless it is whole, its later steps may hang from plain spans that have nothing below them so far.
        """
        own = {held.span.span_id for held in members}
        tops = {held.span.parent_id: held.span for held in members if held.span.parent_id not in own}
        plain = {e.span.span_id: e for top in tops.values() for e in trace.above(top) if not e.role}
        above = [held for span_id, held in plain.items() if span_id not in own]
        near = [] if closing and closing.complete else _bare_plain_spans(trace, own | plain.keys())
        content = _content(trace, members + above + near, trace.held_logs_of(members))
        packed = self._packer.pack(content)
        self._hide_in_logs(trace, packed, result)
        part = self._part(trace, now, kept, members + above, packed.body)
        self._shelve(trace, Provisional(part.id, kept, closing), part, content, result)

    def keep_logs(self, trace: OpenTrace, logs: list[HeldLog], result: Assembled) -> None:
        for kept, part, content in self.early_logs.parts(trace, logs, result):
            self._shelve(trace, Provisional(part.id, kept, None), part, content, result)

    def _shelve(
        self, trace: OpenTrace, sleeper: Provisional, part: Part, content: Unpacked, result: Assembled
    ) -> None:
        result.parts[part.id] = part
        trace.keep(sleeper)
        if not self._packer.saves_content:
            self.withheld.add(part, Packer().pack(content).body)

    def _survey(self, trace: OpenTrace, saved: Saved, early: list[HeldLog], result: Assembled) -> None:
        """Learns the pieces and seals of the parts that new spans, and logs without one, go on from."""
        kept = [run.part_id for run in trace.sleepers.roused] if trace.sleepers else []
        kept += at_work(trace, early)
        seals = []
        for part_id, packed in result.bodies(self.shelf, saved.to_survey + kept).items():
            with suppress(*DAMAGE):  # loading it will report that
                body = outline_of(packed)
                seals.append(body.seals)
                saved.pieces.update(() if part_id in kept else body.pieces)
        if seals:
            trace.seals = joined(trace.seals, *seals)
        saved.to_survey = []

    def _words(self, saved: Saved, result: Assembled) -> WordIndex:
        """Only a trace with private values needs it, so it is brought up to date here."""
        words = saved.words = saved.words or WordIndex()
        unread = saved.parts[len(words.parts) :]
        bodies = result.bodies(self.shelf, unread)
        for part_id in unread:
            text = ""
            with suppress(KeyError, *DAMAGE):  # a deletion may have taken it
                text = outline_of(bodies[part_id]).text()
            words.add(part_id, text)
        return words

    def _hide_in(self, part_ids: list[int], later: Packed, result: Assembled) -> None:
        """A value may stand without its label in the spans that were saved before."""
        for part_id, packed in result.bodies(self.shelf, part_ids).items():
            with suppress(*DAMAGE):
                if body := self._packer.without_repeats(packed, later):
                    result.rewritten[part_id] = body

    def _hide_in_logs(self, trace: OpenTrace, later: Packed, result: Assembled) -> None:
        if later.new and trace.sleepers:
            self._hide_in(trace.sleepers.with_logs_only(), later, result)

    def _open_parts(self, trace: OpenTrace, saved: Saved, spans: list[Held], body: bytes) -> list[Part]:
        """A batch job's spans are of many conversations, and deleting any one must reach them.

        Their part then names none, so it goes with any of the trace's. An empty part names each.
        """
        part = self._part(trace, trace.due_at, None, spans, body)
        by_session: dict[str, list[Held]] = {}
        for held in spans:
            if session_id := stated_session([held.span]) or stated_session(trace.logs_of([held])):
                by_session.setdefault(session_id, []).append(held)
        saved.note_sessions(by_session)
        # A span that states no conversation may be of one that only an earlier part names.
        if len(saved.sessions) < 2 or not by_session or len(spans) in map(len, by_session.values()):
            return [part]
        empty = self._packer.pack(Unpacked()).body
        names = [self._part(trace, trace.due_at, None, each, empty) for each in by_session.values()]
        return [part._replace(session_id=None), *names]

    def _part(
        self, trace: OpenTrace, due_at: float, kept: Kept | None, spans: list[Held], body: bytes
    ) -> Part:
        service, environment, session_id = owner_of(held.span for held in spans)
        session_id = self.as_stored(session_id or (None if kept else stated_session(trace.logs_of(spans))))
        started_at = min((held.span.start_ns for held in spans), default=0) / 1e9
        ended_at = max((held.span.end_ns for held in spans), default=0) / 1e9
        owner = service, environment, session_id
        return Part(secrets.randbits(63), trace.id, due_at, kept, *owner, started_at, body, ended_at)


def _has_span(trace: OpenTrace, log: HeldLog) -> bool:
    return log.record.span_id in trace.spans


def _apart(trace: OpenTrace, new: list[HeldLog], again: list[HeldLog]) -> list[tuple[Owner, list[HeldLog]]]:
    """The records with no span, by part. A slow span's get their own, or every save would write them anew."""
    by_span: dict[bytes, list[HeldLog]] = {}
    for log in again:
        by_span.setdefault(log.record.span_id, []).append(log)
    groups = ([log for log in logs if not _has_span(trace, log)] for logs in (*by_span.values(), new))
    return [each for logs in groups for each in by_owner(logs).items()]


def _bare_plain_spans(trace: OpenTrace, but: set[bytes]) -> list[Held]:
    """Only their place in the tree, since they may be of another conversation, which can be deleted."""
    return [
        replace(held, span=replace(held.span, name="", attributes={}, status_message="", events=()))
        for held in islice(reversed(trace.spans.values()), _NEAR_SPANS)
        if not (held.role or held.span.span_id in but)
    ]


def _content(trace: OpenTrace, spans: list[Held], logs: list[HeldLog]) -> Unpacked:
    return Unpacked(spans, logs, trace.cut_until_ns, trace.fault is not None, trace.seals)


def _unpacked(trace: OpenTrace, bodies: Iterable[bytes]) -> Unpacked:
    try:
        return unpack(bodies)
    except Exception as error:  # they are damaged
        trace.fault = error
        return Unpacked()


def _restore(trace: OpenTrace, restored: Unpacked, *, were_asleep: bool) -> None:
    trace.cut_until_ns = max(trace.cut_until_ns, restored.cut_until_ns)
    if restored.seals:
        trace.seals = joined(trace.seals, restored.seals)
    if restored.has_fault:
        trace.fault = trace.fault or ValueError("one of its saved spans could not be read")
    for held in restored.spans:
        span_id = held.span.span_id
        if not (span_id in trace.spans or span_id in trace.closed_ids):
            held.is_saved = held.is_restored = True
            trace.add_span(held)
            if trace.sleepers:
                (trace.sleepers.notice_parent if were_asleep else trace.sleepers.notice)(held)
    _restore_logs(trace, restored.logs)


def _restore_logs(trace: OpenTrace, logs: list[HeldLog]) -> None:
    for held in logs:
        span_id = held.record.span_id
        is_awaited = trace.sleepers and trace.sleepers.notice_log(span_id)
        if is_awaited or span_id not in trace.closed_ids:
            held.is_saved = held.is_restored = True
            trace.add_log(held)
    for span_id in {held.record.span_id for held in logs} & trace.logs.keys():
        trace.logs[span_id].sort(key=lambda log: log.position)
