"""Agno under OpenInference, whose spans do not mark a pause."""

from collections.abc import Collection

from spangauge.traces.dialects.base import Role
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import Kind, Step
from spangauge.traces.otlp.records import Span

_PAUSES = ("I have tools to execute, but ", "Team run paused.")


class Agno(Framework):
    scopes = ("openinference.instrumentation.agno",)
    has_lone_steps = True
    calls_models = False  # A workflow may consist of functions alone.

    def role_of(self, span: Span, kind: Kind) -> Role | None:
        """A workflow's step would otherwise pass for a whole run when the process dies after it."""
        is_step = kind == "chain" and span.name.rpartition(".")[2].startswith(("execute", "aexecute"))
        return Role.INNER_AGENT if is_step else None

    def amend_run(self, steps: Collection[Step], spans: list[Span]) -> None:
        if agents := [step for step in steps if step.kind == "agent"]:
            root = next(iter(steps))
            root.paused = _waits(agents[-1], steps) or (root.output or "").startswith(_PAUSES)


def _waits(agent: Step, steps: Collection[Step]) -> bool:
    """A paused agent returns what its model has said so far, or else a text of Agno's."""
    if (agent.output or "").startswith(_PAUSES):
        return True
    own = [step for step in steps if step.span.parent_id == agent.span.span_id]
    if not (own and own[-1].reply and own[-1].reply.requests):
        return False
    return (agent.output or "") == "".join(step.reply.text or "" for step in own if step.reply)
