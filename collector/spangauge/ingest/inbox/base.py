"""The inbox: requests that were acknowledged and are not yet known to be stored as runs."""

from concurrent.futures import Future
from typing import NamedTuple, Protocol

from spangauge.traces.otlp.records import Signal


class InboxUnavailable(Exception):
    """The inbox cannot take a request now. The sender should try again."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class TooLarge(Exception):
    """The inbox can never take this request."""


class PartlyTaken(Exception):
    """The request is durable, except for spans or log records that the inbox can never hold."""

    def __init__(self, left_out: int, cause: str) -> None:
        super().__init__(cause)
        self.left_out = left_out


class Entry(NamedTuple):
    position: int
    """Rises with every entry, and is never used twice."""
    received_at: float
    """Never falls from one entry to the next."""
    signal: Signal
    payload: bytes
    """An OTLP export request as protobuf."""


class Delivery(NamedTuple):
    entries: list[Entry]
    clock: float
    """No entry after these was, or will be, received before this time."""


class InboxStats(NamedTuple):
    entries: int
    size_bytes: int
    unread_entries: int
    oldest_unread_at: float | None


class InboxWriter(Protocol):
    def append(self, signal: Signal, payload: bytes) -> Future[None]:
        """Done once the request is durable. Fails with InboxUnavailable or PartlyTaken. Raises TooLarge.

        An event loop calls it, so it waits neither for the write nor for a connection.
        """

    def note_refusal(self) -> None:
        """A sender was told to try again, and may give up instead."""


class MeasuredInbox(Protocol):
    def stats(self) -> InboxStats: ...


class InboxReader(MeasuredInbox, Protocol):
    def read(self, timeout_s: float) -> Delivery:
        """The next few megabytes, waiting if there are none. A new reader starts at the oldest entry."""

    def release(self, position: int) -> None:
        """Let go of every entry before this position."""
