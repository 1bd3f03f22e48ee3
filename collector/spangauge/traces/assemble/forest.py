"""The trees that an open trace's spans form."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

import msgspec

from spangauge.traces.assemble.closing import service_of
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.make_up import name_of
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects.base import Role
from spangauge.traces.dialects.mlflow import answers_with
from spangauge.traces.dialects.twins import is_execution
from spangauge.traces.otlp.records import Span

_START = attrgetter("top.start_ns")


class Tree(msgspec.Struct, gc=False):
    """A span and its descendants in the same process."""

    members: list[Held]
    """The top span first."""
    awaits: bytes = b""
    """The missing span above it. Empty if the way up ends without a parent, or at the edge of the process."""
    is_taken: bool = False
    """It became part of another tree's run."""

    @property
    def top(self) -> Span:
        return self.members[0].span

    @property
    def name(self) -> str:
        return name_of(self.top, (held.span for held in self.members))


class Forest(msgspec.Struct, gc=False):
    runs: list[Tree] = []
    """Trees under an outermost agent span."""
    orphans: list[Tree] = []
    """Parts of runs whose root has not arrived."""
    plain: list[Tree] = []
    """Whole trees with a model or tool call outside any agent span."""
    late: list[Held] = []
    """Descendants of closed runs."""
    has_loose_ends: bool = False
    """Some span outside `runs` still waits for its parent."""
    _loose: list[Tree] = []
    _awaited: set[bytes] = set()

    def ahead_of_the_rest(self) -> set[bytes]:
        """The roots of the whole runs that wait for a span, and that no unfinished one can have called."""
        first_ns = min((tree.top.start_ns for tree in self.orphans), default=2**64)
        awaited = {tree.awaits for tree in self.runs} - {b"", *(tree.awaits for tree in self.orphans)}
        return {e.top.span_id for e in self.runs if e.top.start_ns < first_ns and e.awaits in awaited}

    def strays_in(self, run: Tree) -> Iterator[Tree]:
        """The trees that may belong inside a run, under a span that has not arrived."""
        if len(self._awaited) == (run.awaits in self._awaited):
            return
        root, loose = run.top, self._loose
        for at in range(
            bisect_left(loose, root.start_ns, key=_START), bisect_right(loose, root.end_ns, key=_START)
        ):
            tree = loose[at]
            if tree.awaits != run.awaits and not tree.is_taken and service_of(tree.top) == service_of(root):
                yield tree


def forest_of(trace: OpenTrace) -> Forest:
    members = list(reversed(trace.spans.values()))
    if members and members[0].role is Role.ENTRY and is_one_tree([held.span for held in members]):
        return Forest([Tree(members)])
    children: dict[bytes, list[Held]] = {}
    tops: list[tuple[Held, bool]] = []
    above_steps = {held.span.parent_id for held in trace.spans.values() if held.role}
    for held in trace.spans.values():
        span = held.span
        parent = trace.spans.get(span.parent_id)
        if span.failed and parent and is_execution(span) and span.span_id not in above_steps:
            # Often only an MCP server's span shows that the call failed, so it joins the caller's run.
            children.setdefault(span.parent_id, []).append(held)
        elif not span.parent_id or span.parent_is_remote or parent is held:
            tops.append((held, True))
        elif parent is None:
            tops.append((held, False))
        elif parent.span.resource is span.resource or service_of(parent.span) == service_of(span):
            children.setdefault(span.parent_id, []).append(held)
        else:
            tops.append((held, True))

    forest = Forest()
    loose = [top.span.parent_id for top, anchored in tops if top.role and not anchored]
    steps_under = Counter(loose) if loose else {}
    for top, anchored in tops:
        # Not every SDK marks remote parents. Another service's spans are not a closed run's late ones.
        if not anchored and trace.closed_ids.get(top.span.parent_id) == service_of(top.span):
            forest.late += _descend(top, children)
        elif (
            not anchored and steps_under.get(top.span.parent_id, 0) > 1 and _role(top, children) is Role.CHAIN
        ):
            forest.orphans.append(Tree(_descend(top, children), top.span.parent_id))
        else:
            _sort_tree(top, anchored, children, forest)
    forest.runs.sort(key=_START)
    forest._loose = sorted((tree for tree in forest.orphans + forest.runs if tree.awaits), key=_START)
    forest._awaited = {tree.awaits for tree in forest._loose}
    return forest


def is_one_tree(latest_first: list[Span]) -> bool:
    """The usual trace: spans of one process, each of which arrived before its parent."""
    root = latest_first[0]
    above = {root.span_id}
    for span in latest_first[1:]:
        if span.parent_id not in above or span.parent_is_remote:
            return False
        if span.resource is not root.resource and span.resource != root.resource:
            return False
        above.add(span.span_id)
    return not root.parent_id and len(above) == len(latest_first)


def _descend(top: Held, children: dict[bytes, list[Held]]) -> list[Held]:
    members = [top]
    for held in members:
        members += children.get(held.span.span_id, ())
    return members


def _role(held: Held, children: dict[bytes, list[Held]]) -> Role:
    if held.role is not Role.FUNCTION:
        return held.role
    pending, agents = [held], []
    for each in pending:
        if each.role is Role.STEP:
            return Role.CHAIN
        if each.role in (Role.OTHER, Role.FUNCTION):
            pending += children.get(each.span.span_id, ())
        else:
            agents.append(each.span)
    held.is_batch = held.is_batch or len({agent.name for agent in agents}) < len(agents)
    return Role.CHAIN if agents and not held.is_batch and answers_with(held.span, agents) else Role.OTHER


def _sort_tree(top: Held, anchored: bool, children: dict[bytes, list[Held]], forest: Forest) -> None:
    """Walks down to the outermost spans that say anything about an agent."""
    if not anchored and top.role < Role.CHAIN:
        forest.has_loose_ends = True
    awaits = b"" if anchored else top.span.parent_id
    pending, is_plain = [top], False
    for held in pending:
        role = _role(held, children)
        if role >= Role.CHAIN or (role is Role.INNER_AGENT and (anchored or held is not top)):
            forest.runs.append(Tree(_descend(held, children), awaits))
        elif role is not Role.OTHER and not anchored:
            forest.orphans.append(Tree(_descend(held, children), awaits))
        else:
            is_plain |= role is Role.STEP
            pending += children.get(held.span.span_id, ())
    if is_plain:
        forest.plain.append(Tree(_descend(top, children), awaits))
