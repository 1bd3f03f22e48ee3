"""Log records that have come long before their span: whose they are, and how many may wait in the store."""

import secrets
from collections import OrderedDict
from collections.abc import Collection, Iterator
from contextlib import suppress

from spangauge.traces.assemble.held import HeldLog
from spangauge.traces.assemble.packing import DAMAGE, Packer, Unpacked, reach_ns, unpack
from spangauge.traces.assemble.quota import Quota
from spangauge.traces.assemble.redaction import joined
from spangauge.traces.assemble.result import Assembled
from spangauge.traces.assemble.shelf import KEPT_FOR_S, Kept, Owner, Part, Shelf
from spangauge.traces.assemble.trace import OpenTrace, Saved
from spangauge.traces.dialects import owner_of, place_of, stated_session

MOST_IN_VAIN = 10_000
"""At once, and then in each day. Behind a sampler, most of a service's records never get a span."""
_MOST_REFUSED = 20_000
_NOBODY: Owner = None, None, None


class EarlyLogs:
    def __init__(self, shelf: Shelf, packer: Packer) -> None:
        self._shelf = shelf
        self._packer = packer
        self._quota = Quota(MOST_IN_VAIN, KEPT_FOR_S / MOST_IN_VAIN)
        """By service, for the traces that it has in the store with nothing but log records."""
        self.refused: OrderedDict[bytes, int] = OrderedDict()
        """The latest traces whose records were dropped, each with the time of its last."""

    def admit(self, trace: OpenTrace, logs: list[HeldLog], now: float) -> bool:
        if trace.spans or trace.closings or self._quota.take(place_of(logs[0].record.resource)[0], now):
            return True
        self.refused[trace.id] = max(log.time_ns for log in logs)
        if len(self.refused) > _MOST_REFUSED:
            self.refused.popitem(last=False)
        return False

    def parts(
        self, trace: OpenTrace, logs: list[HeldLog], result: Assembled
    ) -> Iterator[tuple[Kept, Part, Unpacked]]:
        """The runs that were at work tell what is secret in these records, and whose they are."""
        is_shared = len(trace.closings) > 1 or any(held.role for held in trace.spans.values())
        seals, owners = trace.seals, {_NOBODY} if is_shared else set()
        for body in result.bodies(self._shelf, at_work(trace, logs)).values():
            with suppress(*DAMAGE):  # loading it will report that
                run = unpack([body])
                seals = joined(seals, run.seals)
                owners.add(owner_of(held.span for held in run.spans))
        for owner, own in by_owner(logs, owners).items():
            content = Unpacked([], own, trace.cut_until_ns, seals=seals)
            body = self._packer.pack(content, also=seals).body
            kept = Kept("", 0, sorted({log.record.span_id for log in own}), b"", len(own), only_logs=True)
            # They may be kept several times, and their day still runs from their arrival.
            part = self._part(trace.id, min(log.received_at for log in own), own, owner, body)
            yield kept, part._replace(kept=kept), content

    def reopen(self, trace: OpenTrace, part_id: int, logs: list[HeldLog]) -> None:
        """Their part goes as an open one does: once all that it holds is in a run or saved anew."""
        saved = trace.saved = trace.saved or Saved()
        saved.parts.append(part_id)
        saved.is_stale = True
        if logs:
            self._quota.give_back(place_of(logs[0].record.resource)[0])

    def open_part(self, trace: OpenTrace, logs: list[HeldLog], owner: Owner, body: bytes) -> Part:
        return self._part(trace.id, trace.due_at, logs, owner, body)

    def _part(self, trace_id: bytes, due_at: float, logs: list[HeldLog], owner: Owner, body: bytes) -> Part:
        started_at, ended_at = min(log.time_ns for log in logs) / 1e9, reach_ns((), logs) / 1e9
        owner = owner[0], owner[1], owner[2] and self._packer.redaction.value(owner[2])
        return Part(secrets.randbits(63), trace_id, due_at, None, *owner, started_at, body, ended_at)


def at_work(trace: OpenTrace, logs: list[HeldLog]) -> list[int]:
    """The parts of the provisional runs that these records may belong to."""
    times = [log.time_ns for log in logs]
    return trace.sleepers.at_work(min(times), max(times)) if trace.sleepers and times else []


def by_owner(logs: list[HeldLog], owners: Collection[Owner] = ()) -> dict[Owner, list[HeldLog]]:
    """Records that state no conversation go by that of the trace's work, if it is all of one.

    Otherwise they name only their place, and go when any conversation is deleted.
    """
    likely = next(iter(owners)) if len(owners) == 1 else _NOBODY
    grouped: dict[Owner, list[HeldLog]] = {}
    for log in logs:
        session_id = stated_session([log.record])
        owner = likely if likely[2] and not session_id else (*place_of(log.record.resource), session_id)
        grouped.setdefault(owner, []).append(log)
    return grouped
