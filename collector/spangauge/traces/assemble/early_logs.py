"""Log records that have come long before their span: whose they are, and how many may wait in the store."""

from collections import OrderedDict
from collections.abc import Collection

from spangauge.traces.assemble.held import HeldLog
from spangauge.traces.assemble.shelf import KEPT_FOR_S, Owner
from spangauge.traces.assemble.waits import REMEMBERED_AGENTS
from spangauge.traces.dialects import place_of, stated_session

MOST_IN_VAIN = 10_000
"""At once, and then in each day. Behind a sampler, most of a service's records never get a span."""
_ANOTHER_AFTER_S = KEPT_FOR_S / MOST_IN_VAIN
_MOST_REFUSED = 20_000
NOBODY: Owner = None, None, None


class Allowance:
    """Bounds the traces that each service has in the store with nothing but log records."""

    def __init__(self) -> None:
        self._clear_at: dict[str | None, float] = {}
        self.refused: OrderedDict[bytes, int] = OrderedDict()
        """The latest traces whose records were dropped, each with the time of its last."""

    def take(self, log: HeldLog, now: float) -> bool:
        service = place_of(log.record.resource)[0]
        clear_at = max(self._clear_at.get(service, now), now)
        if clear_at > now + KEPT_FOR_S - _ANOTHER_AFTER_S / 2:
            return False
        if len(self._clear_at) >= REMEMBERED_AGENTS:
            self._clear_at.clear()
        self._clear_at[service] = clear_at + _ANOTHER_AFTER_S
        return True

    def refuse(self, trace_id: bytes, logs: list[HeldLog]) -> None:
        self.refused[trace_id] = max(log.time_ns for log in logs)
        if len(self.refused) > _MOST_REFUSED:
            self.refused.popitem(last=False)

    def give_back(self, log: HeldLog) -> None:
        """Its wait was not in vain."""
        if (service := place_of(log.record.resource)[0]) in self._clear_at:
            self._clear_at[service] -= _ANOTHER_AFTER_S


def by_owner(logs: list[HeldLog], at_work: Collection[Owner]) -> dict[Owner, list[HeldLog]]:
    """Records that state no conversation go by that of the trace's work, if it is all of one.

    Otherwise they name only their place, and go when any conversation is deleted.
    """
    likely = next(iter(at_work)) if len(at_work) == 1 else NOBODY
    grouped: dict[Owner, list[HeldLog]] = {}
    for log in logs:
        session_id = stated_session([log.record])
        owner = likely if likely[2] and not session_id else (*place_of(log.record.resource), session_id)
        grouped.setdefault(owner, []).append(log)
    return grouped
