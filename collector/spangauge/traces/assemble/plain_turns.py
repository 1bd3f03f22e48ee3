"""Makes runs of the turns of an app that has no agent span. `closer` decides when."""

from bisect import bisect_right
from typing import NamedTuple

from msgspec.structs import replace

from spangauge.traces.assemble.doubts import may_lack_a_batch
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.rebuilding import Rebuilder
from spangauge.traces.assemble.recorder import Recorder
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import Rebuilt, Role, RunSpans, turn_starts
from spangauge.traces.otlp.records import LogRecord, Span

_ROUNDING_NS = 10**7


class Turn(NamedTuple):
    root: Span
    members: list[Held]
    rebuilt: Rebuilt


class PlainTurns:
    def __init__(self, rebuilder: Rebuilder, recorder: Recorder) -> None:
        self._rebuilder = rebuilder
        self._recorder = recorder

    def of(self, trace: OpenTrace, tree: Tree) -> list[Turn]:
        turns = []
        for root, members in _split(tree, trace.logs_of(tree.members)):
            rebuilt = self._rebuilder.run_of(trace, root.span_id, root, members, is_plain=True)
            rebuilt.run.span_id = tree.top.span_id.hex()
            turns.append(Turn(root, members, rebuilt))
        return turns

    def without_request(self, trace: OpenTrace, orphans: list[Tree]) -> list[Turn]:
        """As `of`, under a stand-in for the missing span above them."""
        first, missing = orphans[0].top, orphans[0].awaits
        top = Span(trace.id, missing, missing, resource=first.resource)
        between = {held.span.span_id: held for tree in orphans for held in trace.above(tree.top)}
        members = [held for tree in orphans for held in tree.members]
        return self.of(trace, Tree([Held(top, Role.OTHER, 0.0), *between.values(), *members]))

    def close(self, trace: OpenTrace, turns: list[Turn], tops: list[bytes] | None = None) -> None:
        """`tops` makes them provisional, until more comes under one of these spans, or the span itself."""
        for root, members, rebuilt in turns:
            trace.has_unfinished_turn |= rebuilt.is_unfinished
            if rebuilt.shows_agent:
                self._recorder.close(trace, rebuilt.run, root, members, tops, is_open_ended=bool(tops))
            elif tops and rebuilt.is_unfinished:
                self._recorder.keep_for_parent(trace, members, tops, is_open_ended=True)
                trace.remove([held for held in members if held.role])


def is_in_background(tree: Tree) -> bool:
    """Whether steps outlive the request above them, whose end then says nothing of theirs."""
    top, *below = tree.members
    ended_ns = top.span.end_ns + _ROUNDING_NS
    return not top.role and any(held.role and held.span.end_ns > ended_ns for held in below)


def may_lack_steps(trace: OpenTrace, turns: list[Turn]) -> bool:
    """Whether their request ended at a tool call, or one of them has room for a batch that is late."""
    last = turns[-1].rebuilt
    if last.is_unfinished or (last.shows_agent and not last.has_ended):
        return True
    return any(
        rebuilt.shows_agent and not trace.corrects(members) and may_lack_a_batch(rebuilt, root, members)
        for root, members, rebuilt in turns
    )


def _split(tree: Tree, logs: list[LogRecord]) -> list[tuple[Span, list[Held]]]:
    """Each turn's root and spans. If there are several, each gets a stand-in for the span that they share."""
    top, steps = tree.top, [held.span for held in tree.members if held.role]
    spans = RunSpans("", top, [held.span for held in tree.members], logs)
    if not (starts := turn_starts(spans) if len(steps) > 1 else []):
        if min(each.end_ns for each in steps) <= top.end_ns + _ROUNDING_NS:
            return [(top, tree.members)]
        # A request that waited for no step says nothing of how long the turn took.
        start_ns, end_ns = min(each.start_ns for each in steps), max(each.end_ns for each in steps)
        return [(replace(top, start_ns=start_ns, end_ns=end_ns), tree.members[1:])]
    turns: list[list[Held]] = [[] for _ in range(len(starts) + 1)]
    for held in tree.members[1:]:
        # A span around a model call starts before it, and ends after it has started.
        turns[bisect_right(starts, held.span.start_ns if held.role else held.span.end_ns)].append(held)
    return [(_stand_in(top, members), members) for members in turns if members]


def _stand_in(top: Span, members: list[Held]) -> Span:
    first = min((held.span for held in members), key=lambda span: (span.start_ns, span.span_id))
    end_ns = max(held.span.end_ns for held in members)
    # The id is the run's too, so it must be the same every time, and no span's own.
    span_id = bytes(a ^ b for a, b in zip(top.span_id, first.span_id, strict=True))
    return replace(top, span_id=span_id, start_ns=first.start_ns, end_ns=end_ns, failed=False, events=())
