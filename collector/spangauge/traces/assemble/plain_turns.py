"""Makes runs of the turns of an app that has no agent span. `closer` decides when."""

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from spangauge.traces.assemble.closing import stand_in_id
from spangauge.traces.assemble.doubts import may_lack_a_batch
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.rebuilding import Rebuilder
from spangauge.traces.assemble.recorder import Recorder
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import Rebuilt, Role, is_model_call, split_into_turns, stated_session
from spangauge.traces.otlp.records import Span

_ROUNDING_NS = 10**7


class Turn(NamedTuple):
    root: Span
    members: list[Held]
    rebuilt: Rebuilt
    length: int = 0
    is_short: bool = False
    """Both as in `TurnSpans`."""


class PlainTurns:
    def __init__(self, rebuilder: Rebuilder, recorder: Recorder) -> None:
        self._rebuilder = rebuilder
        self._recorder = recorder

    def of(self, trace: OpenTrace, tree: Tree) -> list[Turn]:
        turns = self._many(trace, tree, is_open=False)
        if not turns:
            return [self._turn(trace, tree, *_as_one(tree))]
        last = max(turns, key=lambda turn: turn.root.end_ns)
        if tree.top.failed and not (last.rebuilt.has_ended or has_its_own_span(last.members)):
            top = tree.top  # its failure cut that turn short
            root = replace(last.root, failed=True, status_message=top.status_message, events=top.events)
            turns = [
                self._one_of_many(trace, tree, last.members, root) if each is last else each for each in turns
            ]
        return turns

    def without_request(self, trace: OpenTrace, orphans: list[Tree]) -> list[Turn]:
        """As `of`, under a stand-in for the missing span above them."""
        tree = _under_a_stand_in(trace, orphans)
        if turns := self._many(trace, tree, is_open=True):
            return turns
        root, members = _as_one(tree)
        if trace.closings:
            return [self._one_of_many(trace, tree, members)]
        return [self._turn(trace, tree, root, members)]

    def among_many(self, trace: OpenTrace, orphans: list[Tree]) -> list[Turn]:
        """As `without_request`, but empty unless the missing span covers several turns."""
        return self._many(trace, _under_a_stand_in(trace, orphans), is_open=True)

    def close(self, trace: OpenTrace, turns: list[Turn], tops: list[bytes] | None = None) -> None:
        """`tops` makes them provisional, until more comes under one of these spans, or the span itself."""
        if trace.sleepers and trace.sleepers.open:
            runless = _step_ids(turn for turn in turns if not turn.rebuilt.shows_agent)
            trace.sleepers.hand_over(runless, _step_ids(turns) - runless)
        for turn in turns:
            run, members = turn.rebuilt.run, turn.members
            trace.has_unfinished_turn |= turn.rebuilt.is_unfinished
            if turn.rebuilt.shows_agent:
                is_early = tops is not None and tops[0] not in trace.spans
                self._recorder.close(trace, run, turn.root, members, tops, bool(tops), is_turn=is_early)
            elif tops and turn.rebuilt.is_unfinished:
                self._recorder.keep_for_parent(trace, members, tops, is_open_ended=True)
                trace.remove([held for held in members if held.role])

    def close_early(self, trace: OpenTrace, turns: list[Turn], top: bytes) -> None:
        """They are provisional until that span comes. The next turn under it leaves them alone."""
        for root, members, rebuilt, length, _ in turns:
            if rebuilt.shows_agent:
                shown = None if length and rebuilt.run.error else length  # a failure may cut a round short
                self._recorder.close(
                    trace, rebuilt.run, root, members, [top], is_turn=True, turn_length=shown
                )
            else:
                self._recorder.keep_for_parent(trace, members, [top])
                trace.remove(members)

    def _many(self, trace: OpenTrace, tree: Tree, is_open: bool) -> list[Turn]:
        earlier = trace.latest_closings()
        known = {each.parent_id: each.turn_length for each in earlier if each.turn_length is not None}
        if not known and sum(held.role > 0 for held in tree.members) < 2:
            return []
        spans = self._rebuilder.comparable(trace, tree.members)
        by_id, turns = {held.span.span_id: held for held in tree.members}, []
        for span_ids, length, is_short in split_into_turns(spans, known, is_open=is_open):
            members = [by_id[span_id] for span_id in span_ids]
            turns.append(self._one_of_many(trace, tree, members)._replace(length=length, is_short=is_short))
        # Where other turns answer, one that ran its tool and said nothing has not gone on in another trace.
        if known or any(turn.rebuilt.has_ended and not turn.rebuilt.run.error for turn in turns):
            for turn in turns:
                if turn.rebuilt.is_unfinished and not stops_at_a_model_call(turn):
                    turn.rebuilt.is_unfinished, turn.rebuilt.shows_agent = False, True
        return turns

    def _one_of_many(
        self, trace: OpenTrace, tree: Tree, members: list[Held], root: Span | None = None
    ) -> Turn:
        above = takewhile(lambda held: held.span is not tree.top, trace.above(members[0].span))
        shared = [*(held.span for held in above), tree.top]
        turn = self._turn(trace, tree, root or _root_of(members, shared), members)
        if turn.rebuilt.run.session_id:
            turn.rebuilt.run.span_id = _naming_the_conversation(members, shared).span_id.hex()
        return turn

    def _turn(self, trace: OpenTrace, tree: Tree, root: Span, members: list[Held]) -> Turn:
        rebuilt = self._rebuilder.run_of(trace, root.span_id, root, members, is_plain=True)
        rebuilt.run.span_id = tree.top.span_id.hex()
        return Turn(root, members, rebuilt)


def has_its_own_span(members: list[Held]) -> bool:
    """Whether a span that has ended holds all the steps of a turn."""
    ids = {held.span.span_id for held in members}
    tops = [held for held in members if held.span.parent_id not in ids]
    return len(tops) == 1 and not tops[0].role


def stops_at_a_model_call(turn: Turn) -> bool:
    steps = [held.span for held in turn.members if held.role]
    return is_model_call(max(steps, key=lambda span: span.end_ns))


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
        for root, members, rebuilt, *_ in turns
    )


def _step_ids(turns: Iterable[Turn]) -> set[bytes]:
    return {held.span.span_id for turn in turns for held in turn.members if held.role}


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


def _naming_the_conversation(members: list[Held], shared: list[Span]) -> Span:
    """By this span, a deletion finds the turns that were stored before it came."""
    if stated_session([held.span for held in members]):
        return members[0].span
    return next((span for span in shared if stated_session([span])), members[0].span)


def _root_of(members: list[Held], shared: list[Span]) -> Span:
    """For one turn of several: its own span or a stand-in, with the labels of the spans that they share."""
    top = shared[-1]
    attributes = {key: value for span in reversed(shared) for key, value in span.attributes.items()}
    if has_its_own_span(members):
        return replace(members[0].span, attributes=attributes | members[0].span.attributes)
    first = min((held.span for held in members), key=lambda span: (span.start_ns, span.span_id))
    end_ns = max(held.span.end_ns for held in members)
    span_id = stand_in_id(top.span_id, first)
    root = replace(top, span_id=span_id, attributes=attributes, failed=False, events=())
    return replace(root, start_ns=first.start_ns, end_ns=end_ns)
