"""The most that one trace may hold, and what goes first."""

from operator import attrgetter

from spangauge.traces.assemble.forest import forest_of
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.otlp.records import Span

MAX_SPANS = 50_000
MAX_BYTES = 64 * 2**20
"""After folding, so a history counts once and media hardly at all."""
MAX_LOGS_OF_A_SPAN = 5_000
WAS_CUT = "spangauge.was_cut"
"""The attribute of a span or log record that lost values on its way to the inbox."""
_SHARE_LEFT = 0.75
_FEW_SPANS = 256
_SIZE, _START = attrgetter("size"), attrgetter("start_ns")


def is_over(trace: OpenTrace, share: float = 1.0) -> bool:
    most = MAX_SPANS * share
    return len(trace.spans) > most or len(trace.logs) > most or trace.size > MAX_BYTES * share


def has_room(trace: OpenTrace, spans: list[Span]) -> bool:
    return allows(len(trace.spans) + len(spans), sum(map(_SIZE, spans), trace.size))


def allows(spans: int, size: int) -> bool:
    return spans <= MAX_SPANS and size <= MAX_BYTES


def shed(trace: OpenTrace) -> int:
    """Makes room, and returns how many of the spans that went were an agent's.

    Plain spans with nothing below them go first, and cost nothing. Then the oldest go, so that a run's first
    step, its answer and its root are the last.
    """
    if trace.removed:
        trace.recount()
    if not is_over(trace, _SHARE_LEFT):
        return 0
    trace.remove(_plain_leaves(trace))
    lost, by_age = 0, sorted(trace.spans.values(), key=lambda held: held.span.end_ns)
    openings = _openings(trace)
    by_age[:-2] = sorted(by_age[:-2], key=lambda held: held.span.span_id in openings)
    # In this order, a text counts for the last of its spans to go, so each one frees just its own size.
    trace.recount(by_age)
    # By these spans a run finds the provisional ones that it replaces.
    links = trace.sleepers.open if trace.sleepers else ()
    for held in [each for each in by_age[:-2] if each.span.span_id not in links]:
        if not is_over(trace, _SHARE_LEFT):
            break
        trace.cut_until_ns = max(trace.cut_until_ns, held.span.end_ns)
        size = trace.size - held.span.size - sum(record.size for record in trace.logs_of([held]))
        trace.remove([held])
        trace.size, lost = size, lost + 1
    for span_id in [each for each in trace.logs if each not in trace.spans]:
        if not is_over(trace, _SHARE_LEFT):
            break
        logs = trace.logs.pop(span_id)
        trace.cut_until_ns = max(trace.cut_until_ns, logs[-1].record.time_ns or 2**63)
        trace.size -= sum(log.record.size for log in logs)
        lost += len(logs)
    if lost:
        trace.recount()
    return lost


def trim(trace: OpenTrace, idle_since: float) -> None:
    """Lets go of what a trace that goes on after its runs have closed no longer needs."""
    if trace.closings and len(trace.spans) > _FEW_SPANS:
        idle = [held for held in _plain_leaves(trace) if held.received_at < idle_since]
        if idle:
            trace.remove(idle)
    # Counting takes time for each span that stays, so it waits until as many have gone.
    if trace.removed and trace.removed >= len(trace.spans) - _FEW_SPANS:
        trace.recount()


def _openings(trace: OpenTrace) -> set[bytes]:
    """The first step under each missing span, and its ancestors. They show when a run with no root began."""
    forest, first = forest_of(trace), dict[bytes, Span]()
    for tree in (*forest.runs, *forest.orphans, *forest.plain):
        steps = [held.span for held in tree.members if held.role]
        first[tree.awaits] = min([first.get(tree.awaits, steps[0]), *steps], key=_START)
    return {each.span_id for step in first.values() for each in (step, *(a.span for a in trace.above(step)))}


def _plain_leaves(trace: OpenTrace) -> list[Held]:
    parents = {held.span.parent_id for held in trace.spans.values()}
    return [
        held
        for held in trace.spans.values()
        if held.span.parent_id and not (held.role or held.span.span_id in parents)
    ]
