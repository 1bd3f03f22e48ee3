"""The ways in which a framework may differ from its convention."""

from collections.abc import Collection

from spangauge.traces.dialects.base import Role
from spangauge.traces.dialects.step import Kind, ModelMessage, Step
from spangauge.traces.otlp.records import Span


class Framework:
    scopes: tuple[str, ...] = ()
    """The instrumentation scopes that its spans come under."""
    only_json_scopes: tuple[str, ...] = ()
    """The scopes whose content is all JSON, which shows by itself where it was cut off."""
    calls_models = True
    """Its agents always record their model calls, so a run without any has lost spans."""
    has_lone_steps = False
    """An app may also use it for single model calls, with no agent."""
    chores: tuple[str, ...] = ()
    """The starts of the names of spans that take time between agents, and so hide no model call."""
    handoff_tool: str | None = None
    """The tool with which one agent passes the job to another."""
    content_hint: str | None = None
    """Set if the convention's own switch does not turn its content on."""

    def kind_of(self, span: Span) -> Kind | None:
        """None leaves it to the conventions."""
        return None

    def role_of(self, span: Span, kind: Kind) -> Role | None:
        """Asked only of agents and chains. None leaves it to the conventions."""
        return None

    def hides_answer(self, model: Step, spans: list[Span], *, is_agents_first: bool) -> bool:
        """Whether the app's own code, whose output is not recorded, answered after this last model call."""
        return False

    def follows(self, span: Span, earlier: Step) -> bool:
        """Whether the span shows that it is of a later stage of the pipeline that an agent began."""
        return False

    def environment_and_version(self, span: Span) -> tuple[object, object] | None:
        """From attributes of its own, on a run's first span. The standard ones are believed first."""
        return None

    def amend(self, step: Step) -> None:
        """Corrects what the conventions read."""

    def amend_run(self, steps: Collection[Step], spans: list[Span]) -> None:
        """For a run that begins with a span of its own. Both are by start time, and of any scope."""

    def skipped_calls(self, agent: Step, reply: ModelMessage) -> set[str] | None:
        """If the agent's own record shows that this reply held its answer: the ids of its calls never run."""
        return None

    def may_have_streamed(self, cancelled: Step, own: list[Step]) -> bool:
        """Whether a stream that the user stopped gives the same span as this cancelled model call."""
        return False
