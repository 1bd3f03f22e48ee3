"""Makes runs of the spans whose root never came. `closer` decides when."""

from typing import NamedTuple

from spangauge.traces.assemble.callers import Callers
from spangauge.traces.assemble.closing import Closing, service_of
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.plain_turns import PlainTurns
from spangauge.traces.assemble.rebuilding import Rebuilder
from spangauge.traces.assemble.recorder import Recorder
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import Rebuilt, Role, needs_an_agent


class Crash(NamedTuple):
    trees: list[Tree]
    members: list[Held]
    rebuilt: Rebuilt
    timeout: float
    """Until it has been silent for this long, its agent may only be slow."""
    is_doubtful: bool
    """It may be part of a closed run instead."""

    @property
    def awaits(self) -> list[bytes]:
        return sorted({tree.awaits for tree in self.trees})


class Crashes:
    def __init__(self, rebuilder: Rebuilder, callers: Callers, recorder: Recorder) -> None:
        self._rebuilder = rebuilder
        self._callers = callers
        self._recorder = recorder
        self._plain = PlainTurns(rebuilder, recorder)

    def among(self, trace: OpenTrace, orphans: list[Tree], now: float) -> list[Crash]:
        """One for each service and conversation. Orphans that are surely of a closed run are dropped."""
        crashes = []
        for trees, is_doubtful in self._grouped(trace, orphans):
            members = [held for tree in trees for held in tree.members]
            rebuilt = self._rebuilder.run_of(trace, members[0].span.parent_id, None, members)
            owner = self._recorder.lineage.owner_of(rebuilt.run, trees[0], now)
            names = {rebuilt.run.agent, owner or rebuilt.run.agent}
            service = service_of(trees[0].top)
            timeout = max(self._recorder.silences.timeout(service, name, members, now) for name in names)
            crashes.append(Crash(trees, members, rebuilt, timeout, is_doubtful))
        return crashes

    def close(self, trace: OpenTrace, crash: Crash) -> None:
        trees, members, rebuilt, _, is_doubtful = crash
        first, awaits = trees[0].top, crash.awaits
        serves_a_caller = rebuilt.run.steps is None and trace.is_under_a_run(first)
        if rebuilt.shows_agent and not (serves_a_caller or is_doubtful):
            if len(trees) == 1 and members[0].role > Role.INNER_AGENT:
                self._recorder.lineage.note_stranded(rebuilt.run, trees[0], self._recorder.now)
            if not self._may_be_a_whole_turn(trace, crash):
                self._recorder.lineage.attribute(rebuilt.run, trees[0], self._recorder.now)
            self._recorder.close(trace, rebuilt.run, first, members, awaits)
        elif not serves_a_caller:
            self._recorder.keep_for_parent(trace, members, awaits, is_open_ended=not is_doubtful)

    def _may_be_a_whole_turn(self, trace: OpenTrace, crash: Crash) -> bool:
        """A turn with no agent span, under a span that is never exported, must not count against an agent."""
        if crash.rebuilt.run.agent or any(held.role > Role.STEP for held in crash.members):
            return False
        if needs_an_agent([held.span for held in crash.members]):
            return False
        return self._plain.without_request(trace, crash.trees)[-1].rebuilt.has_ended

    def _grouped(self, trace: OpenTrace, orphans: list[Tree]) -> list[tuple[list[Tree], bool]]:
        """Each group with whether it is doubtful."""
        by_parent: dict[bytes, list[Tree]] = {}
        final = final_crashes(trace)
        requests = {each.parent_id for each in trace.latest_closings() if each.complete and not each.run_id}
        if not self._recorder.saver:  # a run is then final even if its parent is missing
            requests.clear()
        for tree in sorted(orphans, key=lambda tree: (tree.top.start_ns, tree.top.span_id)):
            if any(each.goes_on_in(tree.top) for each in final) or _is_beside_a_run(tree, requests):
                self._recorder.drop_tree(trace, tree)
            else:
                by_parent.setdefault(tree.top.parent_id, []).append(tree)
        by_service: dict[str, list[list[Tree]]] = {}
        doubtful = []
        for trees in by_parent.values():
            if not (closings := self._callers.around(trace, trees)):
                by_service.setdefault(service_of(trees[0].top), []).append(trees)
            elif all(each.parent_id for each in closings):
                doubtful.append((trees, True))
            else:
                for tree in trees:
                    self._recorder.drop_tree(trace, tree)
        sure = [(trees, False) for each in by_service.values() for trees in self._callers.grouped(each)]
        return sure + doubtful


def _is_beside_a_run(tree: Tree, requests: set[bytes]) -> bool:
    """Calls right under the span above a final run have no agent span that could be missing."""
    return tree.awaits in requests and all(held.role <= Role.STEP for held in tree.members)


def final_crashes(trace: OpenTrace) -> list[Closing]:
    """Any other is roused by its own spans, so what is open while it sleeps is not its own."""
    return [each for each in trace.unended if not (trace.sleepers and trace.sleepers.has_asleep(each))]
