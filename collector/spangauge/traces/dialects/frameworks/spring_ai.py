"""Spring AI, whose spans come under Spring Boot's scope. Its own attributes are in `dialects.spring_ai`."""

from collections.abc import Collection

from msgspec.structs import replace

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import Step
from spangauge.traces.otlp.records import Span

_NO_VALUE = "none"
"""What Micrometer writes for a value that is not known."""
_WITHOUT_TOTALS = ("minimax", "zhipuai")
"""The providers whose clients in version 1 report each round's own tokens."""


class SpringAI(Framework):
    scopes = ("org.springframework.boot",)
    calls_models = False  # An advisor may answer by itself.
    has_lone_steps = True
    content_hint = "an ObservationFilter that puts Spring AI's messages on its spans"

    def amend(self, step: Step) -> None:
        if step.kind != "model":
            return
        if step.served_model == _NO_VALUE:
            step.served_model = None
        if step.requested_model == _NO_VALUE:
            step.requested_model = None
        if step.input_tokens == step.output_tokens == 0:  # The provider reported no usage.
            step.input_tokens = step.output_tokens = step.total_tokens = None

    def amend_run(self, steps: Collection[Step], spans: list[Span]) -> None:
        advisors = {span.span_id: span.attributes.get("spring.ai.advisor.name") for span in spans}
        children: dict[bytes, list[Step]] = {}
        for step in steps:
            if step.span.scope in self.scopes:  # Another instrumentation records the same calls again.
                children.setdefault(step.span.parent_id, []).append(step)
        for parent, inside in list(children.items()):
            # The last advisor of a chain, which calls the model, has one of these names.
            if advisors.get(parent) == "call":
                _undo_running_totals(inside)
            for step in inside:
                if step.kind == "model" and advisors.get(parent) == "stream":
                    _read_stream(step, children)
                elif step.kind == "retriever" and advisors.get(parent) == "VectorStoreChatMemoryAdvisor":
                    step.kind = "detail"  # It finds earlier turns, which are no documents.
        if steps and (answer := next(iter(steps)).output):
            for step in steps:
                if step.span.attributes.get("spring.ai.tool.call.result") == answer:  # returnDirect
                    step.ends_turn = True

    def may_have_streamed(self, cancelled: Step, own: list[Step]) -> bool:
        return True


def _undo_running_totals(steps: list[Step]) -> None:
    """Version 1 runs the tool loop inside one advisor, and each round reports the tokens of all so far."""
    read = written = total = 0
    for before, model in zip([None, *steps], steps, strict=False):
        if model.kind != "model" or model.span.attributes.get("gen_ai.system") in _WITHOUT_TOTALS:
            continue
        if not (before and (before.kind == "tool" or (before.finish_reason or "").lower() == "tool_calls")):
            read = written = total = 0  # A retry or a second model counts from the start.
        if model.input_tokens is None or model.output_tokens is None:
            continue
        so_far = model.input_tokens, model.output_tokens, model.total_tokens or 0
        if model.input_tokens > read and model.output_tokens >= written:
            model.input_tokens -= read
            model.output_tokens -= written
            if model.total_tokens:
                model.total_tokens -= total  # It may also hold the earlier rounds' thoughts.
        read, written, total = so_far


def _read_stream(model: Step, children: dict[bytes, list[Step]]) -> None:
    """In version 1, a round's span covers its tools and the later rounds, and repeats how the last ended."""
    inside = children.pop(model.span.span_id, [])  # taken out, so that a cycle of parents ends
    while later := next((step for step in inside if step.kind == "model"), None):
        _end_round(model, inside[0].span.start_ns)
        sent = later.prompt.newest_first() if later.prompt else ()
        model.reply = next((turn for turn in sent if turn.requests), None)
        if model.input_tokens is not None:  # The last round has the total.
            model.input_tokens = model.output_tokens = model.total_tokens = 0
        model, inside = later, children.pop(later.span.span_id, [])
    if model.finish_reason == "returnDirect" and inside:
        _end_round(model, inside[0].span.start_ns)
        for tool in inside:
            tool.ends_turn = True
    elif not (model.span.failed or model.finish_reason or model.served_model or model.reply):
        model.was_cancelled = True


def _end_round(model: Step, end_ns: int) -> None:
    model.span = replace(model.span, end_ns=end_ns, failed=False)
    model.finish_reason, model.reply, model.covers_later_calls = "tool_calls", None, True
