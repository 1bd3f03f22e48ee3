"""Tells the sub-agents that a crashed orchestrator left from whole runs whose parent is never exported."""

from collections import Counter

from spangauge.traces.assemble.closing import service_of
from spangauge.traces.assemble.forest import Forest, Tree
from spangauge.traces.assemble.lineage import Family, Lineage
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import place_of


def stranded_in(trace: OpenTrace, forest: Forest, lineage: Lineage, now: float) -> set[bytes]:
    """The top spans of the whole trees that are only the beginning of a run, by their service's history."""
    if not any(tree.awaits for tree in forest.runs):
        return set()
    by_service: dict[str, list[Tree]] = {}
    for tree in forest.runs:
        by_service.setdefault(service_of(tree.top), []).append(tree)
    # Beside a run with a root, the spans themselves tell more than any history.
    ended = {each.service for each in trace.latest_closings() if each.complete}
    found: set[bytes] = set()
    for service, trees in by_service.items():
        service_name, environment = place_of(trees[0].top.resource)
        family = lineage.families.get((service_name or "", environment or ""))
        if family and family.sends_parents and service not in ended:
            steps = [tree.top for tree in forest.orphans if service_of(tree.top) == service]
            follows_steps = any(step.start_ns < trees[0].top.start_ns for step in steps)
            if _begin_one_run(trees, family, now, follows_steps=follows_steps):
                found.update(tree.top.span_id for tree in trees)
    return found


def _begin_one_run(trees: list[Tree], family: Family, now: float, *, follows_steps: bool) -> bool:
    """Whether all are inner agents of one agent, and each stands where it has stood in its runs."""
    owners = set()
    repeats: Counter[tuple[str, bytes]] = Counter()
    for tree in trees:
        if not tree.awaits:
            return False
        name, parent_id = tree.name, tree.top.parent_id
        owners.add(owner := family.outer_of(name, now))
        own = family.outer.get(name)
        if owner is None or len(owners) > 1 or (own and own.loose.are_a_habit(now)):
            return False
        position = family.inner[name].position
        repeats[name, parent_id] += 1
        if (
            not position.may_root
            or repeats[name, parent_id] > position.repeats
            or (parent_id != tree.awaits and not position.is_wrapped)
            or (tree is trees[0] and not (position.opens or follows_steps))
        ):
            return False
    return True
