"""Microsoft Agent Framework follows the GenAI conventions, with a switch of its own for content."""

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import Kind
from spangauge.traces.otlp.records import Span


class AgentFramework(Framework):
    scopes = ("agent_framework", "Experimental.Microsoft.Agents.AI")
    has_lone_steps = True
    calls_models = False  # A hosted agent calls its model on the server.
    content_hint = "ENABLE_SENSITIVE_DATA=true"

    def kind_of(self, span: Span) -> Kind | None:
        return "chain" if span.name == "workflow.run" else None
