"""What each framework does differently from the convention that it writes. One module for each."""

from spangauge.traces.dialects.frameworks import (
    adk,
    agent_framework,
    agno,
    anthropic_sdk,
    any_agent,
    claude_code,
    crewai,
    langchain,
    langfuse,
    langsmith,
    llamaindex,
    mlflow,
    openai_agents,
    pydantic_ai,
    smolagents,
    spring_ai,
    strands,
    vercel_ai,
)
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.otlp.records import Span

_ADK = adk.Adk()
_FRAMEWORKS = (
    _ADK,
    agent_framework.AgentFramework(),
    agno.Agno(),
    anthropic_sdk.AnthropicSdk(),
    any_agent.AnyAgent(),
    claude_code.ClaudeCode(),
    crewai.CrewAI(),
    langchain.LangChain(),
    langfuse.Langfuse(),
    langsmith.LangSmith(),
    llamaindex.LlamaIndex(),
    mlflow.MLflow(),
    openai_agents.OpenAIAgents(),
    pydantic_ai.PydanticAI(),
    smolagents.Smolagents(),
    spring_ai.SpringAI(),
    strands.Strands(),
    vercel_ai.VercelAI(),
)
_BY_SCOPE = {scope: framework for framework in _FRAMEWORKS for scope in framework.scopes}


FRAMEWORK_SCOPES = frozenset(_BY_SCOPE)


def framework_of(span: Span) -> Framework | None:
    # Platforms built on ADK write its tool spans under scopes of their own.
    return _BY_SCOPE.get(span.scope) or (
        _ADK if "gcp.vertex.agent.tool_response" in span.attributes else None
    )
