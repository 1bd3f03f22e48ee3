"""Tells apart runs that go on side by side in one trace, while their roots are missing."""

from collections.abc import Iterable
from typing import NamedTuple

from spangauge.traces.assemble.closing import Closing, service_of, session_mark
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import stated_session


class Caller(NamedTuple):
    agent: str
    """Empty if the spans name none."""
    session_id: str | None

    def is_beside(self, other: "Caller") -> bool:
        """An inner agent may have an id of its own, so another id alone does not tell."""
        is_same_agent = self.agent == other.agent or not (self.agent and other.agent)
        ids = {self.session_id, other.session_id}
        return is_same_agent and len(ids) == 2 and None not in ids


def agent_of(tree: Tree) -> str:
    return str(tree.top.attributes.get("gen_ai.agent.name") or "")


def is_beside(orphan: Tree, run: Tree) -> bool:
    """Whether a whole run is no inner agent of the one that an orphan belongs to. Few call themselves."""
    return agent_of(orphan) == agent_of(run) != "" or caller_of([orphan]).is_beside(caller_of([run]))


def caller_of(trees: Iterable[Tree]) -> Caller:
    for tree in trees:
        if session_id := stated_session([tree.top]):
            return Caller(agent_of(tree), session_id)
    return Caller("", None)


def by_caller(siblings: Iterable[list[Tree]]) -> list[list[Tree]]:
    """Joins groups of trees, in order of their start, unless they serve different conversations."""
    groups: list[tuple[Caller, list[Tree]]] = []
    by_session: dict[str | None, list[Tree]] = {}
    for trees in siblings:
        caller = caller_of(trees)
        if caller.session_id and caller.session_id in by_session:
            by_session[caller.session_id] += trees
            continue
        if not groups or groups[-1][0].is_beside(caller):
            groups.append((caller, []))
        elif not groups[-1][0].session_id:
            groups[-1] = caller, groups[-1][1]
        groups[-1][1].extend(trees)
        by_session[caller.session_id] = groups[-1][1]
    return [sorted(trees, key=lambda tree: (tree.top.start_ns, tree.top.span_id)) for _, trees in groups]


def around(trace: OpenTrace, trees: list[Tree], *, is_whole: bool = False) -> list[Closing]:
    """The closed runs that all these trees may have been part of.

    That is sure only of a run with no parent. Under a parent they may be of a run beside it, and are
    taken to be if they name another conversation, are a whole run of the same agent, or if the service has
    several runs here.
    """
    service = service_of(trees[0].top)
    own = [each for each in trace.latest_closings() if each.service == service]
    closings = [each for each in own if not each.parent_id] if len(own) > 1 else own
    if is_whole:
        closings = [each for each in closings if not (each.parent_id and each.agent == agent_of(trees[0]))]
    mark = session_mark(caller_of(trees).session_id) if closings else 0
    return [
        each
        for each in closings
        if all(each.surrounds(tree.top) for tree in trees)
        and not (mark and each.session_mark and mark != each.session_mark)
    ]


def final_crashes(trace: OpenTrace) -> list[Closing]:
    """Any other is roused by its own spans, so what is open while it sleeps is not its own."""
    return [each for each in trace.unended if not (trace.sleepers and trace.sleepers.has_asleep(each))]
