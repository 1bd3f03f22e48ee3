"""A span or a log record in an open trace."""

import msgspec

from spangauge.traces.dialects.base import Role
from spangauge.traces.otlp.records import LogRecord, Span


class Held(msgspec.Struct, gc=False):
    span: Span
    role: Role
    received_at: float
    is_saved: bool = False
    is_restored: bool = False
    """It was read back from the store, and so is redacted."""
    is_batch: bool = False
    """A function that called one agent twice. That still holds once some of its runs have closed."""


class HeldLog(msgspec.Struct, gc=False):
    record: LogRecord
    received_at: float
    position: int
    is_saved: bool = False
    is_restored: bool = False
    sent_bytes: int = 0

    @property
    def time_ns(self) -> int:
        """A record need not say when it was made."""
        return self.record.time_ns or int(self.received_at * 1e9)

    def is_repeated_by(self, other: "HeldLog") -> bool:
        """For a record of the same span and time."""
        one, two = self.record, other.record
        if self.is_restored != other.is_restored:  # one is redacted, and a digest would give its secrets away
            return (one.event_name, self.sent_bytes) == (two.event_name, other.sent_bytes)
        return (one.event_name, one.body, one.attributes) == (two.event_name, two.body, two.attributes)
