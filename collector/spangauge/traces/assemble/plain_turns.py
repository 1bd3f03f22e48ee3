"""Makes runs of the turns of an app that has no agent span. `closer` decides when."""

from hashlib import blake2b
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from spangauge.traces.assemble.closing import SPAN_ID_BYTES
from spangauge.traces.assemble.doubts import may_lack_a_batch
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.rebuilding import Rebuilder
from spangauge.traces.assemble.recorder import Recorder
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import Rebuilt, Role, split_into_turns
from spangauge.traces.otlp.records import Span

_ROUNDING_NS = 10**7


class Turn(NamedTuple):
    root: Span
    members: list[Held]
    rebuilt: Rebuilt
    is_short: bool = False
    """Other turns under the same span asked the model more."""


class PlainTurns:
    def __init__(self, rebuilder: Rebuilder, recorder: Recorder) -> None:
        self._rebuilder = rebuilder
        self._recorder = recorder

    def of(self, trace: OpenTrace, tree: Tree, *, is_open: bool = False) -> list[Turn]:
        return self._many(trace, tree, is_open) or [self._turn(trace, tree, *_as_one(tree))]

    def without_request(self, trace: OpenTrace, orphans: list[Tree]) -> list[Turn]:
        """As `of`, under a stand-in for the missing span above them."""
        return self.of(trace, _under_a_stand_in(trace, orphans), is_open=True)

    def among_many(self, trace: OpenTrace, orphans: list[Tree]) -> list[Turn]:
        """As `without_request`, but empty unless the missing span covers several turns."""
        return self._many(trace, _under_a_stand_in(trace, orphans), is_open=True)

    def close(
        self,
        trace: OpenTrace,
        turns: list[Turn],
        tops: list[bytes] | None = None,
        *,
        lack_their_request: bool = False,
    ) -> None:
        """`tops` makes them provisional, until more comes under one of these spans, or the span itself."""
        for root, members, rebuilt, _ in turns:
            trace.has_unfinished_turn |= rebuilt.is_unfinished
            if rebuilt.shows_agent:
                self._recorder.close(
                    trace,
                    rebuilt.run,
                    root,
                    members,
                    tops,
                    is_open_ended=bool(tops),
                    is_turn=lack_their_request,
                )
            elif tops and rebuilt.is_unfinished:
                self._recorder.keep_for_parent(trace, members, tops, is_open_ended=True)
                trace.remove([held for held in members if held.role])

    def close_early(self, trace: OpenTrace, turns: list[Turn], top: bytes) -> None:
        """They are provisional until that span comes. The next turn under it leaves them alone."""
        for root, members, rebuilt, _ in turns:
            if rebuilt.shows_agent:
                self._recorder.close(trace, rebuilt.run, root, members, [top], is_turn=True)
            else:
                self._recorder.keep_for_parent(trace, members, [top])
                trace.remove(members)

    def _many(self, trace: OpenTrace, tree: Tree, is_open: bool) -> list[Turn]:
        by_id = {held.span.span_id: held for held in tree.members}
        is_batch = any(each.is_turn and each.parent_id in by_id for each in trace.latest_closings())
        if not is_batch and sum(held.role > 0 for held in tree.members) < 2:
            return []
        spans = self._rebuilder.comparable(trace, tree.members)
        turns = []
        for span_ids, is_short in split_into_turns(spans, is_open=is_open, is_batch=is_batch):
            members = [by_id[span_id] for span_id in span_ids]
            root = _stand_in(tree.top, trace.above(members[0].span), members)
            turns.append(self._turn(trace, tree, root, members)._replace(is_short=is_short))
        return turns

    def _turn(self, trace: OpenTrace, tree: Tree, root: Span, members: list[Held]) -> Turn:
        rebuilt = self._rebuilder.run_of(trace, root.span_id, root, members, is_plain=True)
        rebuilt.run.span_id = tree.top.span_id.hex()
        return Turn(root, members, rebuilt)


def has_its_own_span(members: list[Held]) -> bool:
    """Whether a span that has ended holds all the steps of a turn whose request is missing."""
    ids = {held.span.span_id for held in members}
    tops = [held for held in members if held.span.parent_id not in ids]
    return len(tops) == 1 and not tops[0].role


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
        for root, members, rebuilt, _ in turns
    )


def _under_a_stand_in(trace: OpenTrace, orphans: list[Tree]) -> Tree:
    first, missing = orphans[0].top, orphans[0].awaits
    top = Span(trace.id, missing, missing, resource=first.resource)
    between = {held.span.span_id: held for tree in orphans for held in trace.above(tree.top)}
    members = [held for tree in orphans for held in tree.members]
    return Tree([Held(top, Role.OTHER, 0.0), *between.values(), *members])


def _as_one(tree: Tree) -> tuple[Span, list[Held]]:
    top, steps = tree.top, [held.span for held in tree.members if held.role]
    if min(each.end_ns for each in steps) <= top.end_ns + _ROUNDING_NS:
        return top, tree.members
    # A request that waited for no step says nothing of how long the turn took.
    start_ns, end_ns = min(each.start_ns for each in steps), max(each.end_ns for each in steps)
    return replace(top, start_ns=start_ns, end_ns=end_ns), tree.members[1:]


def _stand_in(top: Span, above: list[Held], members: list[Held]) -> Span:
    """The root of one turn of several, in place of the spans that they share."""
    first = min((held.span for held in members), key=lambda span: (span.start_ns, span.span_id))
    end_ns = max(held.span.end_ns for held in members)
    # The id is the run's too, so it must be the same every time, and no span's own.
    span_id = blake2b(top.span_id + first.span_id, digest_size=SPAN_ID_BYTES).digest()
    attributes = dict(top.attributes)
    for held in reversed(list(takewhile(lambda held: held.span is not top, above))):
        attributes |= held.span.attributes
    root = replace(top, span_id=span_id, attributes=attributes, failed=False, events=())
    return replace(root, start_ns=first.start_ns, end_ns=end_ns)
