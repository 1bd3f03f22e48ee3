"""The record of what a run closed. It is stored with the run, and is how late spans are recognised."""

import zlib
from collections.abc import Iterator
from hashlib import blake2b

import msgspec

from spangauge.traces.otlp.records import Span

SPAN_ID_BYTES = 8
STEP_GAP_NS = 10 * 10**9
"""One step of a run starts within this time of the end of the step before."""


def service_of(span: Span) -> str:
    return str(span.resource.get("service.name", ""))


def run_id(trace_id: bytes, root_id: bytes) -> str:
    return f"{trace_id.hex()}-{root_id.hex()}"


def stand_in_id(span_id: bytes, member: Span) -> bytes:
    """For a run that cannot go by that span's id. It is the same every time, and no span's own."""
    return blake2b(span_id + member.span_id, digest_size=SPAN_ID_BYTES).digest()


def checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def session_mark(session_id: str | None) -> int:
    """Takes the id as it is stored, since a checksum would give a redacted one away."""
    return checksum(session_id) if session_id else 0


class Closing(msgspec.Struct, array_like=True, gc=False):
    trace_id: bytes
    packed_span_ids: bytes
    """For a run without a root of its own, also the missing parents."""
    parent_id: bytes
    service: str
    agent: str | None
    start_ns: int
    end_ns: int
    complete: bool
    run_id: str = ""
    """Only set for a run that is or was provisional."""
    revision: int = 0
    """Rises each time that the run is replaced."""
    session_mark: int = 0
    """Tells the conversations of a trace apart. 0 if the run names none."""
    lacked_a_parent: bool = False
    """It closed while a span above it, or above one of its steps, was missing."""
    is_turn: bool = False
    """It has no agent span, and closed before the span above it came. That span may cover other turns."""
    turn_length: int | None = None
    """How many questions a whole turn under that span asks, if this one shows it. 0 if a span marks each."""
    former_ids: tuple[str, ...] = ()
    """Of the runs whose place it took. The store turns away a new run with one of these."""
    caller_id: bytes = b""
    """Where the way up from `parent_id` leaves the plain spans above the run. Empty if there are none."""

    def run_ids(self) -> tuple[str, ...]:
        return self.run_id or run_id(self.trace_id, self.packed_span_ids[:SPAN_ID_BYTES]), *self.former_ids

    def span_ids(self) -> Iterator[bytes]:
        packed = self.packed_span_ids
        return (packed[at : at + SPAN_ID_BYTES] for at in range(0, len(packed), SPAN_ID_BYTES))

    def surrounds(self, orphan: Span) -> bool:
        """Whether a span whose parent never came may have been inside this run."""
        return (
            self.complete
            and self.start_ns <= orphan.start_ns <= self.end_ns
            and orphan.parent_id != self.parent_id
            and service_of(orphan) == self.service
        )

    def overlaps(self, span: Span) -> bool:
        """Whether this run went on during a span of its own service."""
        return (
            span.start_ns < self.end_ns and self.start_ns < span.end_ns and service_of(span) == self.service
        )

    def goes_on_in(self, orphan: Span) -> bool:
        """Whether a span is the slow step that made this run time out."""
        return (
            not self.complete
            and orphan.start_ns <= self.end_ns + STEP_GAP_NS
            and service_of(orphan) == self.service
        )

    def lacked(self, root: Span) -> bool:
        """Whether this is the root that the run was closed without."""
        return (
            not self.complete
            and root.start_ns <= self.start_ns <= root.end_ns
            and service_of(root) == self.service
        )


decode_closing = msgspec.msgpack.Decoder(Closing).decode
