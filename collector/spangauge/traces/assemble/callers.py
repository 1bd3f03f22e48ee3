"""Tells apart runs that go on side by side in one trace, while their roots are missing."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from spangauge.traces.assemble.closing import Closing, service_of, session_mark
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import Role, is_model_call, stated_session
from spangauge.traces.otlp.records import Span


class _Caller(NamedTuple):
    agent: str
    """Empty if the spans name none."""
    session_id: str | None

    def is_beside(self, other: "_Caller") -> bool:
        """An inner agent may have an id of its own, so another id alone does not tell."""
        is_same_agent = self.agent == other.agent or not (self.agent and other.agent)
        ids = {self.session_id, other.session_id}
        return is_same_agent and len(ids) == 2 and None not in ids


class Callers:
    def __init__(self, as_stored: Callable[[str | None], str | None]) -> None:
        """`as_stored` redacts a conversation's id, as it is in the spans that were read back from disk."""
        self._as_stored = as_stored

    def is_beside(self, orphan: Tree, run: Tree) -> bool:
        """Whether a whole run is no inner agent of the one that an orphan belongs to. Few call themselves."""
        return agent_of(orphan) == agent_of(run) != "" or self._of([orphan]).is_beside(self._of([run]))

    def grouped(self, siblings: Iterable[list[Tree]]) -> list[list[Tree]]:
        """Joins groups of trees, in order of their start, unless they serve different conversations."""
        groups: list[tuple[_Caller, list[Tree]]] = []
        by_session: dict[str | None, list[Tree]] = {}
        for trees in siblings:
            caller = self._of(trees)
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

    def around(self, trace: OpenTrace, trees: list[Tree], *, is_whole: bool = False) -> list[Closing]:
        """The closed runs that all these trees may have been part of.

        That is sure only of a run with no parent. Under a parent they may be of a run beside it, and are
        taken to be if they name another conversation, are a whole run of the same agent, or if the service
        has several runs here.
        """
        service = service_of(trees[0].top)
        own = [each for each in trace.latest_closings() if each.service == service]
        closings = [each for each in own if not each.parent_id] if len(own) > 1 else own
        if is_whole:
            closings = [
                each for each in closings if not (each.parent_id and each.agent == agent_of(trees[0]))
            ]
        mark = session_mark(self._of(trees).session_id) if closings else 0
        return [
            each
            for each in closings
            if all(each.surrounds(tree.top) for tree in trees)
            and not (mark and each.session_mark and mark != each.session_mark)
        ]

    def _of(self, trees: Iterable[Tree]) -> _Caller:
        for tree in trees:
            if session_id := stated_session([_spokesman(tree)]):
                return _Caller(agent_of(tree), self._as_stored(session_id))
        return _Caller("", None)


def _spokesman(tree: Tree) -> Span:
    """Of two spans of one model call, as in ADK's schema 1, the inner one says whose it is."""
    top = tree.top
    if len(tree.members) == 1 or not is_model_call(top) or stated_session([top]):
        return top
    below = (held.span for held in tree.members if held.span.parent_id == top.span_id)
    return next(filter(is_model_call, below), top)


def agent_of(tree: Tree) -> str:
    get, is_inner = _spokesman(tree).attributes.get, tree.members[0].role is Role.INNER_AGENT
    return str(get("gen_ai.agent.name") or (is_inner and get("gen_ai.workflow.name")) or "")
