"""What assembly keeps in the store, so that neither memory nor the inbox has to hold it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

import msgspec

from spangauge.traces.assemble.closing import Closing
from spangauge.traces.assemble.make_up import Position

KEPT_FOR_S = 86_400.0
"""How long the rest of a provisional run may take to arrive."""
REMEMBERED_S = 14 * 86_400.0
"""How long what was learned of an agent holds."""
LATEST_RUNS = 256
"""How many of its closed runs a trace remembers, unless a span calls for older ones."""

Agent = tuple[str, str]
"""A service, and an agent's name. An empty name stands for the whole service."""
Place = tuple[str, str]
"""A service and an environment."""
Owner = tuple[str | None, str | None, str | None]
"""The service, environment and conversation by which a deletion finds a part."""


class Silence(NamedTuple):
    """In the middle of a run that got its root."""

    at: float
    seconds: float
    awaited: tuple[int, ...] = ()
    """The steps that the run was waiting for. Empty if that is not known."""
    was_delivery: bool = False
    """By their own times the spans show no such silence, so they were held up on their way."""


class Nesting(NamedTuple):
    """What is known of an agent that runs inside another, or the marks of the `outer` agent."""

    place: Place
    name: str
    outer: str | None
    """None once that is in doubt."""
    position: Position
    sends_parents: bool
    """Whether the runs of that place nearly always came with their parent."""
    seen_at: float
    loose_at: tuple[float, ...] = ()
    """When it last ran alone under a missing parent."""
    marks: tuple[int, ...] | None = None


class Kept(msgspec.Struct, array_like=True, gc=False):
    """Describes the spans of a provisional run, or log records that wait for theirs."""

    run_id: str
    """Empty for spans that make no run until their parent comes."""
    revision: int
    awaits: list[bytes]
    """The ids of the missing spans above them."""
    member: bytes
    """The id of one of them."""
    logs: int
    is_open_ended: bool = False
    """They make no run yet, and may with the next span that comes beside them."""
    may_lack_steps: bool = False
    """The run waits for more than the span above it."""
    only_logs: bool = False
    """Log records, and no span. `awaits` holds the spans that they belong to."""


decode_kept = msgspec.msgpack.Decoder(Kept).decode


class Part(NamedTuple):
    """Some spans of one trace, folded and redacted. Only further redaction changes a part."""

    id: int
    trace_id: bytes
    due_at: float
    """When to look at the trace again. For a provisional run, when it was closed."""
    kept: Kept | None
    """None for spans that belong to no stored run yet."""
    service_name: str | None = None
    environment: str | None = None
    session_id: str | None = None
    started_at: float = 0.0
    body: bytes = b""
    ended_at: float = 0.0
    """None of its spans ended later. It is not stored."""
    claims_logs: bool = False
    """It holds log records that waited for their span in another part. That is not stored either."""


class Shelf(Protocol):
    """The store, as the assembler reads it. Any call may raise, and the same feed can then be tried again."""

    def recall(self, trace_ids: Collection[bytes], most: int) -> tuple[list[Closing], list[Part]]:
        """The traces' closed runs, and their parts with only the first four fields filled in.

        Of each trace it gives the `most` runs that were stored last, as many kept parts, and all others.
        """

    def lost_until(self, trace_ids: Collection[bytes]) -> Mapping[bytes, float]:
        """For each of the traces whose parts a deletion has taken or kept out: how far those reached."""

    def bodies(self, part_ids: Collection[int]) -> Mapping[int, bytes]: ...

    def open_traces(self) -> Mapping[bytes, float]:
        """The traces that this inbox's last reader left open, each with its `due_at`."""

    def silences(self) -> Mapping[Agent, list[Silence]]: ...

    def nestings(self, since: float) -> Collection[Nesting]: ...

    def whole_runs(self, since: float) -> Mapping[tuple[Place, str], tuple[int, float]]:
        """By agent: how many runs with a root it has had since then, and when the last began."""
