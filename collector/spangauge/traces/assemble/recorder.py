"""Takes a closed run's spans out of its trace, and records the run: final, provisional, or a correction."""

import math
from collections.abc import Sequence
from itertools import takewhile

from spangauge.traces.assemble.closing import (
    SPAN_ID_BYTES,
    STEP_GAP_NS,
    Closing,
    run_id,
    service_of,
    session_mark,
    stand_in_id,
)
from spangauge.traces.assemble.doubts import Doubts
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.limits import WAS_CUT
from spangauge.traces.assemble.lineage import Lineage
from spangauge.traces.assemble.outages import Outages
from spangauge.traces.assemble.provisional import Provisional
from spangauge.traces.assemble.result import Assembled, ClosedRun
from spangauge.traces.assemble.saving import Saver
from spangauge.traces.assemble.shelf import Kept
from spangauge.traces.assemble.silences import Silences
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import Role
from spangauge.traces.otlp.records import Span
from spangauge_scorers import Run

LIMIT = "spangauge could not keep all of its spans"
OUTAGE = "spangauge was unreachable while it ran, and its exporter may have dropped spans"


class Recorder:
    def __init__(self, saver: Saver | None, silences: Silences) -> None:
        """Without a saver, every run is final."""
        self.saver = saver
        self.silences = silences
        self.result = Assembled()
        self.now = 0.0
        self.outages = Outages()
        self.doubts = Doubts()
        self.lineage = Lineage()
        self.listening_since = -math.inf
        """Senders could not reach us before this time, so it counts against no trace."""

    def as_stored(self, session_id: str | None) -> str | None:
        """The one form in which new spans, saved spans and stored runs can be compared."""
        return self.saver.as_stored(session_id) if self.saver else session_id

    def close(
        self,
        trace: OpenTrace,
        run: Run,
        first: Span,
        members: list[Held],
        awaits: list[bytes] | None = None,
        is_open_ended: bool = False,
        may_lack_steps: bool = False,
        is_turn: bool = False,
        turn_length: int | None = None,
    ) -> None:
        """`awaits` makes the run provisional. It holds the missing spans above the run, if any.

        An open-ended run has no root of its own, so what else comes below those spans may belong to it.
        """
        cut = len([held for held in members if WAS_CUT in held.span.attributes])
        if trace.logs:
            cut += sum(WAS_CUT in record.attributes for record in trace.logs_of(members))
        if cut:
            self.result.ignored_spans["over_limit"] += cut
        # Without its root, a run seems to begin with the first step that was left.
        began_ns = first.start_ns if run.complete else max(0, first.start_ns - STEP_GAP_NS)
        if cut or began_ns <= trace.cut_until_ns:
            run.partial, run.usage_partial, run.limit = True, True, LIMIT
            run.cost_usd = run.content_hint = None
        elif awaits is not None and self.outages.may_have_cut(run, first, members, self.now, is_open_ended):
            run.partial, run.usage_partial, run.limit = True, True, OUTAGE
            run.cost_usd = None
        earlier = self._take_earlier(trace, members)
        inherited = {each for old in earlier if old.closing for each in old.closing.run_ids()}
        run.id = _free_id(trace, run, members[0].span, inherited)
        span_ids = [held.span.span_id for held in members]
        if not run.complete:
            parents = {held.span.parent_id for held in members} - trace.spans.keys()
            span_ids += sorted(parents.union(filter(None, awaits or ())))
        elif is_open_ended and awaits:
            span_ids += awaits
        closing = Closing(
            trace_id=trace.id,
            packed_span_ids=b"".join(span_ids),
            parent_id=first.parent_id,
            service=service_of(first),
            agent=run.agent,
            start_ns=first.start_ns,
            end_ns=first.end_ns if run.complete else max(held.span.end_ns for held in members),
            complete=run.complete,
            session_mark=session_mark(self.as_stored(run.session_id)) if first.parent_id else 0,
            is_turn=is_turn,
            turn_length=turn_length,
            former_ids=tuple(sorted(inherited - {run.id})),
            caller_id=_caller_id(trace, first),
        )
        trace.run_ids.add(run.id)
        if self.saver and awaits is not None:
            closing.run_id, closing.lacked_a_parent = run.id, any(awaits)
        if earlier:
            closing = self._correct(trace, run, closing, members, earlier)
        else:
            self._record(run, closing, (), members)
        if run.complete:
            is_loose = bool(first.parent_id and awaits and any(awaits)) and members[0].role > Role.STEP
            self.lineage.learn(run, first, [held.span for held in members], self.now, is_loose)
        trace.remember(closing, span_ids)
        if awaits is not None:
            self._keep(trace, closing, members, awaits, may_lack_steps=may_lack_steps or run.partial)
        trace.remove(members)

    def close_whole(self, run: Run, spans: list[Span], now: float) -> Closing:
        """A final run that is all there is of its trace. Its root is the last span."""
        root, span_ids = spans[-1], b"".join([span.span_id for span in reversed(spans)])
        closing = Closing(
            root.trace_id, span_ids, b"", service_of(root), run.agent, root.start_ns, root.end_ns, True
        )
        self.result.runs.append(ClosedRun(run, closing, now))
        self.lineage.learn(run, root, spans, now)
        return closing

    def _correct(
        self, trace: OpenTrace, run: Run, closing: Closing, members: list[Held], earlier: list[Provisional]
    ) -> Closing:
        """Replaces the provisional runs that these spans were part of. Gives the closing that then holds."""
        stored = [each.closing for each in earlier if each.closing]
        if stored:
            closing.run_id, closing.revision = run.id, max(each.revision for each in stored) + 1
        logs = len(trace.logs_of(members))
        if len(earlier) == len(stored) == 1 and _is_unchanged(earlier[0], closing, logs):
            return stored[0]
        self.doubts.confirm(run, members)
        self.lineage.corrected(run, closing, stored, self.now)
        self._record(run, closing, stored, members)
        return closing

    def _record(self, run: Run, closing: Closing, replaced: Sequence[Closing], members: list[Held]) -> None:
        replaces = tuple(each.run_id for each in replaced) if replaced else ()
        self.result.runs.append(ClosedRun(run, closing, self.now, replaces))
        arrivals = {held.received_at for held in members}
        if run.complete and len(arrivals) > 1 and self.listening_since <= min(arrivals):
            # Before its root arrives, a run may go by another name or by none.
            names = {"", *(each.agent or "" for each in (closing, *replaced))}
            self.result.silences.update(self.silences.learn([(closing.service, n) for n in names], members))

    def keep_for_parent(
        self, trace: OpenTrace, members: list[Held], awaits: list[bytes], is_open_ended: bool = False
    ) -> None:
        """Steps that make no run alone. The span above them may yet come."""
        # What was stored of them before stays provisional.
        stored = [each.closing for each in self._take_earlier(trace, members) if each.closing]
        for closing in stored:
            trace.remember(closing, closing.span_ids())
            self._keep(trace, closing, members, awaits)
        if not stored:
            self._keep(trace, None, members, awaits, is_open_ended)

    def keep_logs(self, trace: OpenTrace, received_by: float = math.inf) -> None:
        """Records whose span is overdue go on waiting in the store."""
        if self.saver and (logs := trace.early_logs(received_by)):
            if self.saver.early_logs.admit(trace, logs, self.now):
                self.saver.keep_logs(trace, logs, self.result)
            else:
                self.result.ignored_traces["no_spans"] += 1
            trace.remove((), {log.record.span_id for log in logs})

    def drop_late(self, trace: OpenTrace, members: list[Held]) -> None:
        if members:
            self.result.ignored_spans["late"] += len(members)
            trace.remove(members)

    def drop_tree(self, trace: OpenTrace, tree: Tree) -> None:
        tree.is_taken = True
        self.drop_late(trace, tree.members)

    def let_go(self, trace: OpenTrace) -> None:
        """Drops what is left. A provisional run that was opened in vain stays as it was stored."""
        trace.clear()
        while trace.sleepers and trace.sleepers.open:
            for each in trace.sleepers.open.popitem()[1]:
                self.result.obsolete.append(each.part_id)
                if each.closing:
                    trace.remember(each.closing, each.closing.span_ids())

    def _take_earlier(self, trace: OpenTrace, members: list[Held]) -> list[Provisional]:
        earlier = trace.sleepers.replaced_by(members) if trace.sleepers else []
        self.result.obsolete += [each.part_id for each in earlier]
        return earlier

    def _keep(
        self,
        trace: OpenTrace,
        closing: Closing | None,
        members: list[Held],
        awaits: list[bytes],
        is_open_ended: bool = False,
        may_lack_steps: bool = False,
    ) -> None:
        if self.saver:
            run_id, revision = (closing.run_id, closing.revision) if closing else ("", 0)
            missing = list(filter(None, awaits))
            # Its next form is sure to have its steps, but need not have its plain spans.
            member = next((held for held in members if held.role), members[0])
            logs = len(trace.logs_of(members))
            kept = Kept(run_id, revision, missing, member.span.span_id, logs, is_open_ended, may_lack_steps)
            self.saver.keep(trace, kept, members, closing, self.now, self.result)


def _caller_id(trace: OpenTrace, first: Span) -> bytes:
    plain = list(takewhile(lambda held: not held.role, trace.above(first)))
    return plain[-1].span.parent_id if plain else b""


def _free_id(trace: OpenTrace, run: Run, member: Span, inherited: set[str]) -> str:
    """An id passes only from a run to the one that replaces it."""
    name, root_id = run.id, bytes.fromhex(run.id[-2 * SPAN_ID_BYTES :])
    # A missing parent may have given its id to a run that only the store remembers.
    is_unsure = bool(trace.forgotten_until_ns) and not run.complete
    while name not in inherited and (is_unsure or name in trace.run_ids):
        root_id, is_unsure = stand_in_id(root_id, member), False
        name = run_id(trace.id, root_id)
    return name


def _is_unchanged(earlier: Provisional, closing: Closing, logs: int) -> bool:
    stored = earlier.closing
    return (
        stored is not None
        and (stored.run_id, stored.complete, earlier.kept.logs) == (closing.run_id, closing.complete, logs)
        and stored.parent_id == closing.parent_id
        # A turn takes labels from the spans above it.
        and (not stored.is_turn or (closing.is_turn and stored.session_mark == closing.session_mark))
        and set(stored.span_ids()) == set(closing.span_ids())
    )
