"""When to note on disk that the inbox is listening. After a kill, the outage counts from the last note."""

from spangauge.ingest.inbox.clock import LONGEST_BACKOFF_S

BEAT_S = 2.0
LASTS_S = 3600.0
"""So long after the last request a run is unlikely to be open, and a laptop's disk may rest."""


class Pulse:
    def __init__(self, now: float) -> None:
        self.heard_at = self._noted_at = now

    def hear(self, received_at: float) -> None:
        """A stored request is a note too, so a busy inbox writes nothing more."""
        self.heard_at = self._noted_at = received_at

    def beat(self, now: float, refused_at: float) -> bool:
        """Whether to write a note now. An inbox that refuses requests is not listening."""
        if now - self._noted_at < BEAT_S or now - self.heard_at > LASTS_S:
            return False
        self._noted_at = now
        return refused_at < self.heard_at or now - refused_at > LONGEST_BACKOFF_S
