"""Spans that resemble a run and are none."""

from itertools import islice

from spangauge.traces.assemble.closing import service_of
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.runless import Runless
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import Role, is_model_call, looks_like_a_model_call
from spangauge.traces.otlp.records import Span
from spangauge_scorers import Run

_CLOCK_SKEW_NS = 10**9
_NEAR_SPANS = 256


def is_gateway(run: Run, root: Span, trace: OpenTrace) -> bool:
    """An agent span with nothing in it, around the real agent's work in another service."""
    if run.steps or run.tool_calls:
        return False
    near = islice(reversed(trace.spans.values()), _NEAR_SPANS)
    inner = [(each.service, each.agent, each.start_ns) for each in trace.latest_closings()]
    inner += [(service_of(each.span), None, each.span.start_ns) for each in near if each.role > Role.STEP]
    return not trace.is_under_a_run(root) and any(
        service != service_of(root)
        and root.start_ns - _CLOCK_SKEW_NS <= start_ns <= root.end_ns + _CLOCK_SKEW_NS
        and (run.output is None or agent == run.agent)
        for service, agent, start_ns in inner
    )


def _has_model_call(tree: Tree) -> bool:
    return any(held.role and is_model_call(held.span) for held in tree.members)


def why_runless(trace: OpenTrace, orphans: list[Tree]) -> tuple[str, Runless]:
    """The service whose trace gave no run, and the reason."""
    if orphans and (orphan := next(filter(_has_model_call, orphans), None)):
        return service_of(orphan.top), "missing_parent"
    plain = [held.span for held in trace.spans.values() if not held.role]
    step = next((held.span for held in trace.spans.values() if held.role), None)
    if any(map(looks_like_a_model_call, plain)) or not (step or trace.has_unfinished_turn):
        return why_no_step(plain)
    return service_of(step or plain[0]), "unfinished_turn" if trace.has_unfinished_turn else "no_conversation"


def why_no_step(plain: list[Span]) -> tuple[str, Runless]:
    for span in plain:
        if span.attributes and looks_like_a_model_call(span):
            return service_of(span), "unknown_convention"
    return service_of(plain[0]), "not_ai"
