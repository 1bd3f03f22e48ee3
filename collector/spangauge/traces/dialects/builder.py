"""Makes a Run from the steps of its spans."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from spangauge.traces.dialects.base import DialectOptions, Rebuilt, Role, RunSpans
from spangauge.traces.dialects.context import read_context
from spangauge.traces.dialects.conversation import (
    finish_reason,
    has_unseen_answer,
    is_answer_hidden,
    read_opening,
    read_replies,
)
from spangauge.traces.dialects.endings import read_ending
from spangauge.traces.dialects.exchanges import Exchange, exchanges_in
from spangauge.traces.dialects.failures import was_stopped
from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.gaps import (
    lacks_a_graphs_call,
    lacks_a_round,
    lacks_an_agents_start,
    lacks_call_before_a_tool,
    lacks_last_call,
)
from spangauge.traces.dialects.hosted_calls import add_hosted_calls
from spangauge.traces.dialects.labels import read_labels
from spangauge.traces.dialects.node_outputs import read_node_outputs
from spangauge.traces.dialects.outline import outline
from spangauge.traces.dialects.pauses import (
    awaits_approval,
    is_paused,
    read_earlier_results,
    read_pause,
    resume,
)
from spangauge.traces.dialects.placed import Placed
from spangauge.traces.dialects.plain_apps import (
    earlier_exchanges,
    has_ended,
    is_our_judge,
    is_unfinished,
    name_after_service,
    needs_an_agent,
)
from spangauge.traces.dialects.reader import read_steps, role_of
from spangauge.traces.dialects.retrieval import retrieved
from spangauge.traces.dialects.statements import declared_tools, prefer_what_the_root_states, spokesman
from spangauge.traces.dialects.step import Step
from spangauge.traces.dialects.thinking import drop_thinking
from spangauge.traces.dialects.tool_answers import (
    read_answer_beside_calls,
    read_direct_answer,
    read_structured_replies,
)
from spangauge.traces.dialects.tool_calls import read_tool_calls, seconds
from spangauge.traces.dialects.truncation import without_cut_values
from spangauge.traces.dialects.usage import sum_usage
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import Run

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ORDER = attrgetter("start_ns", "span_id")
_HOSTED_CALLS = attrgetter("step.hosted_calls")
_BATCH = 16
"""With more runs at a time, their spans no longer stay in the caches."""


def rebuild(run_spans: RunSpans, options: DialectOptions) -> Rebuilt:
    """The same spans and log records give the same Run, in whatever order they come."""
    return rebuild_all([run_spans], options)[0]


def rebuild_all(many: Sequence[RunSpans], options: DialectOptions) -> list[Rebuilt]:
    """As `rebuild` for each, but quicker: the processor's caches hold the code of one stage, not of all."""
    rebuilt: list[Rebuilt] = []
    for start in range(0, len(many), _BATCH):
        drafts = [_Draft(each, options) for each in many[start : start + _BATCH]]
        for draft, read in zip(drafts, read_steps([each.readable for each in drafts]), strict=True):
            draft.place(read)
        for stage in _STAGES:
            for draft in drafts:
                stage(draft)
        rebuilt += [draft.rebuilt for draft in drafts]
    return rebuilt


class _Draft:
    """A run that is being rebuilt. Each method is a stage, and needs those above it."""

    def __init__(self, run_spans: RunSpans, options: DialectOptions) -> None:
        self.given, self.options = run_spans, options
        self.root = root = run_spans.root
        self.spans = spans = sorted(run_spans.spans, key=_ORDER)
        if root and spans[0] is not root:
            spans.sort(key=lambda span: span is not root)
        start_ns = spans[0].start_ns
        self.run = Run(
            id=run_spans.id,
            trace_id=spans[0].trace_id.hex(),
            span_id=root.span_id.hex() if root else None,
            started_at=_EPOCH + timedelta(0, 0, start_ns // 1000),
            duration_s=seconds(start_ns, root.end_ns if root else max(span.end_ns for span in spans)),
            complete=root is not None,
        )
        self.rebuilt = Rebuilt(self.run)
        self.framework = framework = framework_of(spans[0])
        is_json = framework and spans[0].scope in framework.only_json_scopes
        whole = spans if is_json else without_cut_values(spans)
        self.readable = RunSpans(run_spans.id, root, whole, run_spans.logs)

    def place(self, read: dict[bytes, Step]) -> None:
        if self.framework:
            self.framework.amend_run(read.values(), self.spans)
        self.steps = outline(self.readable, read)

    def join_exchanges(self) -> None:
        read_node_outputs(self.steps.models, self.spans)
        self.exchanges = exchanges = exchanges_in(self.steps.all)
        # The model calls of the run's own conversation.
        self.own = [each for each in exchanges if each.model and not (each.place.tool or each.place.aside)]

    def read_facts(self) -> None:
        run, root, steps = self.run, self.root, self.steps
        if root and (root.failed or steps.has_failures):
            read_ending(run, root, steps.own)
        _read_identity(self.rebuilt, steps.own)
        read_labels(run, self.spans, self.options)

    def read_usage(self) -> None:
        models = self.steps.models + self.steps.asides
        sum_usage(self.run, self.root, models, self.options.prices)
        _read_models(self.rebuilt, models)

    def read_conversation(self) -> None:
        run, root, steps, exchanges, own = self.run, self.root, self.steps, self.exchanges, self.own
        self.speaker = speaker = None if self.given.is_plain else spokesman(root, steps.own)
        read_structured_replies(speaker, steps, exchanges)
        first, last = (own[0].model, own[-1]) if own else (None, None)
        if last and last.calls and speaker:
            read_answer_beside_calls(speaker, last)
        began_earlier = bool(first and first.prompt and read_opening(run, first.prompt))
        self.rebuilt.start_is_unproven = bool(
            began_earlier
            or run.input is None
            or steps.childless_agents
            or (run.error and root and not root.failed)
            or (first and first.prompt and first.prompt.turns()[-1].role == "assistant")
        )
        if root and speaker:
            run.resumed = resume(root, steps, exchanges, began_earlier=began_earlier)
            run.paused = run.error is None and run.guardrail is None and is_paused(speaker, steps, last)
        elif root:
            run.paused = run.error is None and awaits_approval(last)
        if first is None and speaker and (run.resumed or not speaker.calls_models):
            run.partial = lacks_a_graphs_call(steps, is_resumed=run.resumed)
            called_tools = any(not exchange.place.tool for exchange in exchanges)
            if called_tools or speaker.output is not None or speaker.outputs is not None:
                return  # An agent that was instrumented by hand need not record its model calls.
        ends_on_tool = bool(speaker and speaker.ends_turn and last and last.calls)
        answered = (
            root is not None
            and run.error is None
            and run.guardrail is None
            and not (run.paused and last and last.calls)
            and (ends_on_tool or not lacks_last_call(root, steps, last, self.spans))
        )
        read_replies(run, own, answered=answered and not (own and is_answer_hidden(own, self.spans)))
        lost_the_end = not (answered or run.error or run.paused or (root and was_stopped(root)))
        lost_the_start = first is None or (began_earlier and not run.resumed)
        if run.guardrail is None:  # A guardrail may stop a run anywhere, even before its first model call.
            lost_between = lacks_call_before_a_tool(steps, exchanges) or lacks_a_round(steps, own)
            if last and last.place.agent != own[0].place.agent and not run.resumed:
                lost_between = lost_between or lacks_an_agents_start(steps, own, exchanges)
            run.partial = lost_the_start or lost_the_end or lost_between

    def read_calls(self) -> None:
        run, steps, start_ns = self.run, self.steps, self.spans[0].start_ns
        self.earlier = earlier_exchanges(self.own[0]) if self.given.is_plain and self.own else []
        self.awaits_tool_span = read_tool_calls(run, steps, self.earlier + self.exchanges, self.spans)
        if run.tools is None and run.tool_calls:
            run.tools = declared_tools(run, steps.all)
        if any(map(_HOSTED_CALLS, steps.models)):
            add_hosted_calls(run, steps, start_ns)
        run.retrieved = retrieved(steps, self.exchanges, self.options.retrieval_tools)

    def settle_answer(self) -> None:
        run, root, speaker = self.run, self.root, self.speaker
        if speaker:
            prefer_what_the_root_states(run, speaker)
            run.finish_reason = run.finish_reason or finish_reason(speaker)
            if run.agent is None and speaker.kind == "chain" and self.exchanges:
                run.agent = speaker.span.name or None
        if run.paused:
            read_pause(run, self.own)
        elif run.output is None and root and not (root.failed or run.error or run.guardrail or run.partial):
            read_direct_answer(run, speaker, self.own)
            if run.output is None and self.own:
                run.answer_unseen = has_unseen_answer(self.own, self.spans)

    def read_sources(self) -> None:
        read_context(self.run, self.steps)
        if self.run.resumed:
            read_earlier_results(self.run, self.exchanges)

    def finish(self) -> None:
        run, rebuilt = self.run, self.rebuilt
        drop_thinking(run)
        if run.input is None and run.output is None:
            run.content_hint = _content_hint(run, self.speaker, self.steps.models)
        if self.given.is_plain:
            name_after_service(run, self.spans)
            # The messages hold every call, and all of the app's spans ended before its root.
            run.partial = False
            run.steps = (run.steps or 0) + len(self.earlier)
            if self.earlier:
                run.usage_partial, run.cost_usd = True, None
            rebuilt.has_ended = has_ended(run, self.own)
            rebuilt.is_unfinished = is_unfinished(run, self.own)
            rebuilt.shows_agent = bool(self.own) and not (rebuilt.is_unfinished or is_our_judge(run))
        else:
            rebuilt.awaits_spans = run.partial or (self.awaits_tool_span and not run.paused)
            rebuilt.shows_agent = _shows_agent(run, self.root, self.steps.all, self.exchanges)


_STAGES = (
    _Draft.join_exchanges,
    _Draft.read_facts,
    _Draft.read_usage,
    _Draft.read_conversation,
    _Draft.read_calls,
    _Draft.settle_answer,
    _Draft.read_sources,
    _Draft.finish,
)


def _content_hint(run: Run, speaker: Step | None, models: list[Placed]) -> str | None:
    """For a run with neither input nor answer: the setting that would capture them, if that is the cause."""
    if run.guardrail or any(each.step.has_content for each in models):
        return None
    # Without its root, a run may merely have lost the spans that held its content.
    if models and run.complete:
        # A call that failed may have recorded nothing, whatever the settings.
        return None if all(each.step.span.failed for each in models) else models[0].step.content_hint
    # Tools that show content rule out a setting. A Collector may have dropped the model calls for their size.
    if run.partial or any(call.args is not None or call.result_captured for call in run.tool_calls):
        return None
    return speaker.content_hint if speaker else None


def _shows_agent(run: Run, root: Span | None, steps: list[Placed], exchanges: list[Exchange]) -> bool:
    if run.steps is None and steps and _serves_tools(root or steps[0].step.span):
        return False
    if root is None:
        spans = [placed.step.span for placed in steps]
        is_inside = any(placed.step.kind == "chain" for placed in steps) or needs_an_agent(spans)
        return bool(run.tool_calls or (exchanges and is_inside) or (run.agent and _names_agent(steps)))
    return bool(exchanges) or role_of(root) not in (Role.CHAIN, Role.FUNCTION) or _names_agent(steps)


def _serves_tools(top: Span) -> bool:
    """An MCP server runs tools for an agent in another process."""
    return role_of(top) is not Role.ENTRY and ("mcp.method.name" in top.attributes or "mcp" in top.scope)


def _names_agent(steps: list[Placed]) -> bool:
    return any(
        step.kind == "agent" or (step.agent and role_of(step.span) is not Role.CHAIN)
        for step in (placed.step for placed in steps)
    )


def _read_identity(rebuilt: Rebuilt, steps: list[Step]) -> None:
    """The agent that was invoked comes first, even if another one answered."""
    run = rebuilt.run
    agent = version = session_id = call = None
    for step in steps:
        agent = agent or step.agent
        version = version or step.version
        session_id = session_id or step.session_id
        if step.kind == "model" and (step.served_model or step.requested_model):
            call = step
    run.agent, run.version, run.session_id = agent, version, session_id
    if call:
        run.model, rebuilt.requested_model = call.served_model or call.requested_model, call.requested_model
        # Some instrumentations give the request's name as the reply's until a reply has come.
        has_replied = not call.span.failed and (call.finish_reason or call.output_tokens)
        rebuilt.is_model_served = bool(call.served_model and has_replied)


def _read_models(rebuilt: Rebuilt, models: list[Placed]) -> None:
    run = rebuilt.run
    run.steps = len(models) or None
    for placed in models:
        model = placed.step
        if model.content_from_logs:
            rebuilt.content_from_logs = True
        if (model.content_from_logs or not model.has_content) and not model.logs_arrived:
            rebuilt.awaits_logs = True
