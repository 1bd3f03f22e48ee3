"""What the assembler and the dialects agree on."""

from enum import IntEnum

import msgspec

from spangauge.base.prices import PriceList, price_list
from spangauge.traces.otlp.records import LogRecord, Span
from spangauge_scorers import Run


class Role(IntEnum):
    """What a span says about the run around it. The outermost span that can root a run is its root."""

    OTHER = 0
    """Says nothing about agents: HTTP, SQL, plumbing."""
    STEP = 1
    """A model, tool or retriever call, or another span that is only ever inside a run."""
    INNER_AGENT = 2
    """An agent that its framework always wraps in an ENTRY span, so a missing local parent is a missing root.

    It still roots a run if its parent is remote, is a span that arrived, or does not exist.
    """
    FUNCTION = 3
    """Any traced function, such as a web handler.

    It counts as a CHAIN if it calls a model or tool itself, or answers one request with the help of agents.
    """
    CHAIN = 4
    """A whole application, one node of a graph, or nothing to do with agents.

    It is a node if it shares a missing parent with other steps. It is a run only if it holds an agent's work.
    """
    ENTRY = 5
    """An agent, workflow or graph invocation."""


class DialectOptions(msgspec.Struct, frozen=True):
    retrieval_tools: frozenset[str] = frozenset()
    """The tools whose results count as retrieved documents."""
    keep_attributes: tuple[str, ...] = ()
    """The span and resource attributes to copy into `Run.attributes`."""
    team_attribute: str = "team"
    """The resource attribute to copy into `Run.team`."""
    prices: PriceList = msgspec.field(default_factory=price_list)
    reads_plain_apps: bool = True
    """Model calls with no agent span around them make runs too."""


class RunSpans(msgspec.Struct, gc=False):
    """The telemetry of one run, without duplicates and in no particular order."""

    id: str
    root: Span | None
    """None if it never came. The spans may then form several trees."""
    spans: list[Span]
    """The root included."""
    logs: list[LogRecord]
    is_plain: bool = False
    """No span is an agent's. The root is a web request, say, or the model call itself."""


class Rebuilt(msgspec.Struct, gc=False):
    run: Run
    awaits_spans: bool = False
    """A span is visibly missing: a requested call has none, say, or an agent has no model call."""
    start_is_unproven: bool = False
    """The first prompt is no turn's opening, an agent did nothing, or a step failed under a healthy root."""
    awaits_logs: bool = False
    """A model span has no content, and its log records have not all arrived, if there will be any."""
    content_from_logs: bool = False
    requested_model: str | None = None
    """What the call that gave `run.model` asked for."""
    is_model_served: bool = False
    """`run.model` is the name in a reply, and not that in a request."""
    shows_agent: bool = True
    """False for look-alikes: a chain that called no model or tool, or a lone model call without a root."""
    is_unfinished: bool = False
    """The turn goes on in another trace."""
    has_ended: bool = False
    """Without an agent span: the last step is a model call that failed or asked for no tool."""
