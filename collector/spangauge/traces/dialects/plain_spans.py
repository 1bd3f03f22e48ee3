"""What is worth keeping of a span that is no agent's, and whose a trace is before it is a run."""

from collections.abc import Iterable

from spangauge.traces.dialects.frameworks import FRAMEWORK_SCOPES
from spangauge.traces.dialects.labels import place_of
from spangauge.traces.dialects.plain_apps import stated_session
from spangauge.traces.dialects.reader import read_step
from spangauge.traces.otlp.records import Span
from spangauge.traces.otlp.sieve import Sieve
from spangauge_scorers.core.memo import Memo

_PLUMBING = (
    "http.", "url.", "db.", "net.", "network.", "server.", "client.", "peer.", "user_agent.", "rpc.",
    "messaging.", "code.", "thread.", "asgi.",
)  # fmt: skip
_IS_PLUMBING = Memo(lambda key: key.startswith(_PLUMBING), max_keys=4096, max_length=2**18)
_ALWAYS_READ = ("spangauge.", "gen_ai.", "mcp.", "metadata", "langfuse.", "langsmith.")
_LONGEST_LABEL = 1024
_SPAN_BYTES = 1000
"""With its share of a trace's own memory."""
_STEPS_ASKED = 3


def plumbing_sieve(keep: frozenset[str]) -> Sieve:
    """A span with nothing but plumbing is no agent's, unless a framework knows it by its name."""
    return Sieve(lambda key: _IS_PLUMBING[key] and key not in keep, FRAMEWORK_SCOPES)


def reduce_plain(spans: Iterable[Span], keep: frozenset[str]) -> int:
    """Leaves what may label a run or explain a failure, and returns their size.

    `keep` holds the attributes to slice by.
    """
    size = 0
    for span in spans:
        span.size = _SPAN_BYTES + _reduce(span, keep) if span.attributes or span.events else _SPAN_BYTES
        size += span.size
    return size


def _reduce(span: Span, keep: frozenset[str]) -> int:
    span.attributes = kept = {
        key: value
        for key, value in span.attributes.items()
        if key in keep or not (_IS_PLUMBING[key] or (_is_bulky(value) and not key.startswith(_ALWAYS_READ)))
    }
    if not span.failed:
        span.events = ()
    return span.size if span.events else sum(map(len, map(str, kept.values())))


def _is_bulky(value: object) -> bool:
    return type(value) is str and len(value) > _LONGEST_LABEL


def owner_of(spans: Iterable[Span]) -> tuple[str | None, str | None, str | None]:
    """The service, the environment and the conversation id, so that a deletion can find saved spans."""
    spans = list(spans)
    if not spans:
        return None, None, None
    session_id = stated_session(spans)
    for span in () if session_id else spans[:_STEPS_ASKED]:
        try:
            step = read_step(span)
        except Exception:  # closing its run will report it
            continue
        session_id = session_id or (step.session_id if step else None)
    return *place_of(spans[0].resource), session_id
