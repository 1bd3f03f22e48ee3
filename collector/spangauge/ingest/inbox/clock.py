"""The inbox's own time, which never jumps under a run that is in flight."""

from collections.abc import Callable

OUTAGE_S = 10.0
"""The clock is read all the time. A step this long means that the process or its machine stood still."""
LONGEST_BACKOFF_S = 45.0
"""A Collector tries again within this time, so refusals that are closer together are one outage."""
_SDK_BACKOFF_S = 5.0
"""While other requests are taken, only an SDK's quick tries count. A sender that waits longer has a queue."""
_FEWEST_TRIES, _SHORTEST_TRYING_S = 4, 5.0
"""No sender drops a batch sooner. Told to wait a second, Python's SDK gives up after 5 s and six tries."""


class SteadyClock:
    """Starts at the date, and then only counts what `ticks` adds. Not thread-safe."""

    def __init__(self, date: Callable[[], float], ticks: Callable[[], float], not_before: float) -> None:
        self._date, self._ticks = date, ticks
        self._last_tick = ticks()
        self._time = max(not_before, date())
        self._outages = {not_before: self._time} if not_before else {}
        self._refusing = (0.0, 0.0, 0)
        """The first and the last refusal of a series, and how many it has."""

    def now(self) -> float:
        tick = self._ticks()
        self._step_to(self._time + tick - self._last_tick)
        self._last_tick = tick
        return self._time

    def lead_s(self) -> float:
        """How far this clock is ahead of the date."""
        return self.now() - self._date()

    def catch_up(self) -> None:
        """Jumps forward to the date. Call it only on an empty inbox, when no run is settling."""
        self.now()
        self._step_to(self._date())

    @property
    def refused_at(self) -> float:
        return self._refusing[1]

    def note_refusal(self, accepted_at: float) -> None:
        """Takes the time of the last request that was not refused."""
        (first, last, count), now = self._refusing, self.now()
        backoff_s = _SDK_BACKOFF_S if accepted_at > last else LONGEST_BACKOFF_S
        first, count = (first, count + 1) if count and now - last <= backoff_s else (now, 1)
        self._refusing = first, now, count
        if count >= _FEWEST_TRIES and now - first >= _SHORTEST_TRYING_S:
            self._outages[first] = now

    def note_wait(self, since: float) -> None:
        """Senders have had no answer since then."""
        if (now := self.now()) - since >= OUTAGE_S:
            self._outages[since] = now

    def take_outages(self) -> list[tuple[float, float]]:
        """The start and end of each time in which nothing could arrive, if it is new or has grown."""
        outages, self._outages = self._outages, {}
        return [*outages.items()]

    def _step_to(self, time: float) -> None:
        if time - self._time >= OUTAGE_S:
            self._outages[self._time] = time
        self._time = max(self._time, time)
