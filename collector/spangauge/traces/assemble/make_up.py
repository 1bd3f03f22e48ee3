"""What one whole run is made of: its inner agents, and where its version is stated."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from spangauge.traces.dialects import Role, read_step, role_of
from spangauge.traces.otlp.records import Span


class Position(NamedTuple):
    """Where an inner agent stands in its run."""

    opens: bool
    """It began before any step had ended, so it may be all that a crash leaves."""
    is_wrapped: bool
    """Its parent is a plain span."""
    repeats: int
    """How often it ran under one parent."""
    may_root: bool
    """Its span could be a run's root. ADK gives a pipeline's stage no such span."""

    def joined(self, other: "Position") -> "Position":
        return Position._make(map(max, self, other))


def name_of(span: Span, below: Iterable[Span] = ()) -> str:
    """The agent of the run that this span would be the root of. A runner goes by the agent that it wraps."""
    if (step := read_step(span)) and step.agent:
        return step.agent
    if role_of(span) is not Role.ENTRY:
        return span.name
    children = (each for each in below if each.parent_id == span.span_id)
    return next((name_of(each) for each in children if role_of(each) is Role.INNER_AGENT), span.name)


def inner_agents_of(root: Span, spans: Iterable[Span]) -> dict[str, Position]:
    roles = [(span, role) for span in spans if (role := role_of(span))]
    inner = [(span, role) for span, role in roles if role > Role.STEP and span.span_id != root.span_id]
    if not inner:
        return {}
    first_end_ns = min((span.end_ns for span, role in roles if role is Role.STEP), default=root.end_ns)
    parents = {span.span_id for span, _ in roles}
    found: dict[str, Position] = {}
    repeats: Counter[tuple[str, bytes]] = Counter()
    below: defaultdict[bytes, list[Span]] = defaultdict(list)
    for span, _ in inner:
        below[span.parent_id].append(span)
    for span, role in inner:
        name = name_of(span, below[span.span_id])
        repeats[name, span.parent_id] += 1
        here = Position(
            opens=span.start_ns <= first_end_ns,
            is_wrapped=span.parent_id not in parents,
            repeats=repeats[name, span.parent_id],
            may_root=role > Role.INNER_AGENT,
        )
        found[name] = here.joined(found.get(name, here))
    return found


def only_root_has(version: str | None, root: Span, spans: Iterable[Span]) -> bool:
    """Whether a crash would lose this version."""
    if version is None or _version_of(root) != version:
        return False
    return all(_version_of(span) != version for span in spans if span.span_id != root.span_id)


def _version_of(span: Span) -> str | None:
    step = read_step(span)
    return step.version if step else None
