"""Closes the finished turns under a span that goes on, such as a socket's, in an app with no agent span."""

from spangauge.traces.assemble.closing import service_of
from spangauge.traces.assemble.forest import Forest, Tree
from spangauge.traces.assemble.lost_requests import LostRequests
from spangauge.traces.assemble.plain_turns import PlainTurns, Turn, has_its_own_span, stops_at_a_model_call
from spangauge.traces.assemble.recorder import Recorder
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.assemble.waits import Waits
from spangauge.traces.dialects import Role

_LONGEST_STEP_S = 3600.0
"""While other turns go on, only time tells a turn that died in a tool from one that waits for it."""
_REST_FOR_A_STEP_S = 1.0


class EarlyTurns:
    def __init__(self, waits: Waits, plain: PlainTurns, recorder: Recorder, lost: LostRequests) -> None:
        self._waits = waits
        self._plain = plain
        self._recorder = recorder
        self._lost = lost

    def close_finished(self, trace: OpenTrace, forest: Forest, *, hurries: bool) -> None:
        """Marks their trees as taken."""
        now = self._recorder.now
        # Splitting reads every prompt, so a busy trace is not split at each look.
        is_silent = trace.last_received_at() + self._waits.idle_timeout <= now
        if not (hurries or is_silent or trace.split_after <= now):
            return
        read_in_vain = 0
        for trees in self._siblings(trace, forest):
            if turns := self._plain.among_many(trace, trees):
                finished = [turn for turn in turns if self._is_finished(turn, hurries)]
                self._plain.close_early(trace, finished, trees[0].awaits)
                for tree in trees:
                    left = [held for held in tree.members if held.span.span_id in trace.spans]
                    tree.members, tree.is_taken = left or tree.members, not left
            else:
                read_in_vain += len(trees)
        # One long run would otherwise cost time by the square of its length.
        trace.split_after = now + max(self._waits.parent_wait, read_in_vain * _REST_FOR_A_STEP_S)

    def _siblings(self, trace: OpenTrace, forest: Forest) -> list[list[Tree]]:
        """The steps under each missing span, unless they may be an agent's, or only serve one."""
        closed = {each.service for each in trace.latest_closings() if each.complete and not each.is_turn}
        with_agents = closed.union(service_of(tree.top) for tree in forest.runs)
        groups: dict[tuple[str, bytes], list[Tree]] = {}
        for tree in forest.orphans:
            if not tree.is_taken and (service := service_of(tree.top)) not in with_agents:
                groups.setdefault((service, tree.awaits), []).append(tree)
        return [
            trees
            for (service, _), trees in groups.items()
            if all(held.role <= Role.STEP for tree in trees for held in tree.members)
            and self._lost.may_have_turns(service or None, trees)
            and not any(trace.is_under_a_run(tree.top) for tree in trees)
        ]

    def _is_finished(self, turn: Turn, hurries: bool) -> bool:
        wait = 0.0 if hurries else self._waits.missing_wait
        # An agent's model may ask for a tool in plain words, and then that tool's span follows.
        stops_at_a_reply = turn.rebuilt.has_ended and stops_at_a_model_call(turn)
        if turn.is_short or not (turn.root.failed or stops_at_a_reply):
            wait = self._waits.idle_timeout if has_its_own_span(turn.members) else _LONGEST_STEP_S
        elif not (turn.length or has_its_own_span(turn.members)):  # nothing tells how many calls it has
            wait = self._waits.idle_timeout
        heard_at = max(self._recorder.listening_since, *(held.received_at for held in turn.members))
        run, spans = turn.rebuilt.run, [held.span for held in turn.members]
        is_named = run.agent != run.service_name  # a turn that names none has its service's name
        return heard_at + wait <= self._recorder.now and self._lost.has_no_agent(
            run, spans, is_named=is_named
        )
