"""Microsoft Agent Framework follows the GenAI conventions, with a switch of its own for content."""

from collections.abc import Collection, Iterable, Iterator

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import LIMIT_REACHED, EditedPrompt, Kind, ModelMessage, Step
from spangauge.traces.dialects.values import mapping, mappings, text
from spangauge.traces.otlp.records import Span

_OUT_OF_STEPS = "Function invocation limit reached before a final answer could be produced."
_FAN_IN = "edge_group.process FanInEdgeGroup"
_DEFAULT_AGGREGATOR = "_AggregateAgentConversations"
_TO_AN_ORCHESTRATOR = ("Decide what to do next. Respond with a JSON", "Below I will present you a request.")


class AgentFramework(Framework):
    scopes = ("agent_framework", "Experimental.Microsoft.Agents.AI")
    has_lone_steps = True
    calls_models = False  # A hosted agent calls its model on the server.
    content_hint = "ENABLE_SENSITIVE_DATA=true"

    def kind_of(self, span: Span) -> Kind | None:
        return "chain" if span.name == "workflow.run" else None

    def hides_answer(self, model: Step, spans: list[Span], *, is_agents_first: bool) -> bool:
        return _is_merged_by_the_app(model, spans)

    def amend(self, step: Step) -> None:
        if step.kind == "agent":
            replies = mappings(step.span.attributes.get("gen_ai.output.messages")) or [{}]
            parts = mappings(replies[-1].get("parts")) or ()
            step.paused = any(part.get("type") == "function_approval_request" for part in parts)
            if step.output == _OUT_OF_STEPS:
                step.fail(LIMIT_REACHED, _OUT_OF_STEPS)

    def amend_run(self, steps: Collection[Step], spans: list[Span]) -> None:
        """A workflow records neither its input nor its output."""
        if not (workflow := next(iter(steps), None)) or workflow.kind != "chain":
            return
        tools = {step.span.span_id for step in steps if step.kind == "tool"}
        agents = [step for step in steps if step.kind == "agent" and step.span.parent_id not in tools]
        models = [step for step in steps if step.kind == "model"]
        workflow.paused = any({agent.agent: agent.paused for agent in agents}.values())
        if models and _is_merged_by_the_app(models[-1], spans):
            models[-1].finish_reason = None  # A reply that was cut off may have been dropped.
        elif workflow.agent == "Concurrent" and models and not _has_summary(agents, models):
            # The default aggregator passes on what each participant said.
            workflow.output = "\n\n".join(agent.output for agent in agents if agent.output) or None
        if (
            models
            and (prompt := models[0].prompt)
            and sum(turn.role == "user" for turn in prompt.turns()) > 1
        ):
            models[0].prompt = EditedPrompt(prompt, _as_instructions)
        verdict = mapping(agents[-1].output) if agents else None
        if verdict and verdict.get("terminate") is True and "reason" in verdict:
            said = (agent.output for agent in reversed(agents) if agent.agent != agents[-1].agent)
            workflow.output = text(verdict.get("final_message")) or next(said, None)


def _is_merged_by_the_app(model: Step, spans: list[Span]) -> bool:
    """After the call, parallel branches met in an executor that may have picked any of their replies."""
    executor = None
    for span in reversed(spans):
        if span.start_ns < model.span.end_ns:
            break
        if span.name == _FAN_IN:
            return executor not in (None, _DEFAULT_AGGREGATOR)
        executor = span.attributes.get("executor.type", executor)
    return False


def _has_summary(agents: list[Step], models: list[Step]) -> bool:
    """The last call, or its agent, began once the other agents had ended."""
    last = next((each for each in agents if each.span.span_id == models[-1].span.parent_id), models[-1])
    others = [each.span.end_ns for each in agents if each is not last]
    return bool(others) and last.span.start_ns >= max(others)


def _as_instructions(turns: Iterable[ModelMessage]) -> Iterator[ModelMessage]:
    for turn in turns:
        is_frameworks = turn.role == "user" and (turn.text or "").startswith(_TO_AN_ORCHESTRATOR)
        yield ModelMessage("system", turn.texts) if is_frameworks else turn
