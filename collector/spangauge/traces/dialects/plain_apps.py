"""Apps that call a model's SDK themselves, with no agent span. Their turns are found in the messages."""

from itertools import pairwise

from spangauge.traces.dialects.exchanges import Call, Exchange
from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.genai import SESSION_ID
from spangauge.traces.dialects.outline import Placed
from spangauge.traces.dialects.pauses import turn_so_far
from spangauge.traces.dialects.step import ModelMessage, Step
from spangauge.traces.dialects.values import first_of, text
from spangauge.traces.otlp.records import LogRecord, Span
from spangauge_scorers.core.finish_reasons import standard_reason
from spangauge_scorers.core.run import Run
from spangauge_scorers.judges.question import FRAME


def earlier_exchanges(first: Exchange) -> list[Exchange]:
    """The turn's calls before the first model call here, as its prompt tells them.

    Without a span around it, each model call of a tool loop is a trace of its own.
    """
    exchanges: list[Exchange] = []
    for before, turn in pairwise([ModelMessage("user"), *turn_so_far(first.model)]):
        if turn.requests and not before.requests:  # parallel calls may come as one message each
            step = Step("model", first.place.step.span, reply=turn)
            exchanges.append(Exchange(Placed(step, first.place.agent, b"", 0), step))
        if exchanges:
            exchanges[-1].calls += [Call(request.name, request) for request in turn.requests]
            for result in turn.results:
                waiting = [call for call in exchanges[-1].calls if call.echoed is None and call.request]
                by_id = [call for call in waiting if call.request and call.request.id == result.id]
                for call in (by_id or waiting)[:1]:
                    call.echoed = result
    return exchanges


def name_after_service(run: Run, spans: list[Span]) -> None:
    """Such an app puts its conversation id on whatever span it has, often the web request's."""
    run.agent = run.agent or run.service_name
    run.session_id = run.session_id or stated_session(spans)


def stated_session(spans: list[Span] | list[LogRecord]) -> str | None:
    stated = (text(first_of(span.attributes, "gen_ai.conversation.id", SESSION_ID)) for span in spans)
    return next(filter(None, stated), None)


def is_unfinished(run: Run, own: list[Exchange]) -> bool:
    """A lone model call asked for a tool. The call that follows it will hold the whole turn."""
    return len(own) == 1 and not (run.error or run.output) and asks_for_a_tool(own[0].model)


def has_ended(run: Run, own: list[Exchange]) -> bool:
    """Whether nothing more is called for. With content off, the answer itself is unknown."""
    if run.error is not None or run.output is not None:
        return True
    return bool(own) and not (own[-1].tools or asks_for_a_tool(own[-1].model))


def asks_for_a_tool(model: Step | None) -> bool:
    if model is None:
        return False
    if model.reply:
        return bool(model.reply.requests)
    return standard_reason(model.finish_reason or "") == "tool_calls"


def needs_an_agent(spans: list[Span]) -> bool:
    """Whether one is of a framework that writes steps only inside an agent's span."""
    return any(map(_names_a_node, spans)) or any(
        framework and not framework.has_lone_steps for framework in map(framework_of, spans)
    )


def _names_a_node(span: Span) -> bool:
    """LangChain's calls may stand alone, but those of a graph say so, under a key or in their metadata."""
    in_metadata = '"langgraph_node"' in (text(span.attributes.get("metadata")) or "")
    return in_metadata or any(key.endswith(".langgraph_node") for key in span.attributes)


def is_our_judge(run: Run) -> bool:
    return (run.instructions or run.input or "").startswith(FRAME)
