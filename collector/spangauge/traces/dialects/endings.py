"""How a run ended: in an error, at a guardrail, or neither. The root's status does not always say."""

import re
from itertools import zip_longest

from spangauge.traces.dialects.failures import (
    error_in,
    error_message,
    error_type,
    has_failed,
    is_interrupt,
    was_stopped,
)
from spangauge.traces.dialects.step import Step
from spangauge.traces.dialects.stopped_streams import may_be_a_stopped_stream
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.finish_reasons import STOPPED
from spangauge_scorers.core.run import Run

# The OpenAI Agents SDK's status, and the exceptions with which guardrails stop a run.
_TRIPWIRE = re.compile(r"""Guardrail tripwire triggered: \{'guardrail': ['"](.+?)['"][,}]""")
_TRIPPED = re.compile(r"Tripwire|Guardrail\w*(Triggered|Tripped|Blocked|Violation|Intervened)|^PIIDetection")
_UNWINDING_NS = 100_000_000
"""A cancellation has reached every span of a run within this time."""


def read_ending(run: Run, root: Span, own: list[Step]) -> None:
    """Fills in the error or the guardrail. `own` are the steps that are inside no tool call."""
    marked = [step for step in own if step.span.failed]
    causes = [step.span for step in marked if _ended_the_run(step, own)]
    if has_failed(root):
        causes.insert(0, root)
    if guardrail := _tripped(causes):
        run.guardrail = guardrail
        return
    if root.failed and not has_failed(root):
        return
    has_left = any(_left_on_purpose(step.span) for step in marked)
    if has_left or _has_answer(own):
        causes = [span for span in causes if not was_stopped(span)]
    if causes:
        named = (span for span in causes if span is root or error_type(span) != "Error")
        cause = next(named, causes[0])
        run.error, run.error_message = error_type(cause), error_message(cause)
    elif not has_left and (cut := _cut_short(root, own)):
        callee = (cut.requested_model or "its model") if cut.kind == "model" else cut.tool or "an answer"
        run.error, run.error_message = "CancelledError", f"The run was stopped while it waited for {callee}."


def _cut_short(root: Span, own: list[Step]) -> Step | None:
    """The step for which the run was still waiting when it was cancelled, as by a timeout."""
    marks = (True, None) if any(step.has_content for step in own) else (True,)
    for step in own:
        if step.was_cancelled in marks and may_be_a_stopped_stream(step, root, own):
            step.was_cancelled, step.finish_reason = False, STOPPED
    if not (cancelled := [step for step in own if step.was_cancelled in marks]):
        return None
    cut = max(cancelled, key=lambda step: step.span.end_ns)
    if cut.kind in ("agent", "chain"):
        return None if _has_answer(own) else cut
    if cut.kind == "model" and _had_answered(own):  # an app may give up on a title or a spare branch
        return None
    others = (step for step in own if step.was_cancelled not in marks)
    return None if any(_did_without(step, cut.span) for step in others) else cut


def _had_answered(own: list[Step]) -> bool:
    """Some model call asked for no tool. With content off, no tool followed it."""
    calls = [step for step in own if step.kind in ("model", "tool")]
    return any(
        not (step.reply.requests if step.reply else later and later.kind == "tool")
        for step, later in zip_longest(calls, calls[1:])
        if step.kind == "model" and step.was_cancelled is False and not step.span.failed
    )


def _did_without(step: Step, cut: Span) -> bool:
    """The run went on after the cancelled call, or dropped it because another branch had just finished."""
    other = step.span
    if step.kind not in ("model", "tool"):
        return other.end_ns >= cut.end_ns and _states_an_answer(step)
    if other.start_ns <= cut.start_ns and cut.end_ns <= other.end_ns:  # a model's span may cover its tools
        return other.end_ns > cut.end_ns + _UNWINDING_NS
    return other.end_ns > max(cut.start_ns, cut.end_ns - _UNWINDING_NS)


def _ended_the_run(failed: Step, own: list[Step]) -> bool:
    """Nothing was tried after the failure, and nothing around it answered in spite of it."""
    span = failed.span
    if failed.kind not in ("agent", "chain", "model") or not has_failed(span):
        return False
    for step in own:
        other = step.span
        if step is failed or has_failed(other):
            if step.kind == "model" and step is not failed and other.start_ns >= span.end_ns:
                return False  # The last attempt speaks for all.
        elif step.kind == "model":
            # A call that ran beside it may have answered. One inside it did not save it.
            beside = other.start_ns < span.start_ns or failed.kind == "model"
            if other.end_ns > (span.start_ns if beside else span.end_ns):
                return False
        elif other.end_ns >= span.end_ns and _states_an_answer(step):
            return False
    return True


def _states_an_answer(step: Step) -> bool:
    if step.outputs is not None and error_in(step.outputs):
        return False
    return bool(step.output or step.outputs)


def _has_answer(own: list[Step]) -> bool:
    last = next((step for step in reversed(own) if step.kind in ("model", "tool")), None)
    if last is None or (last.span.failed and not (was_stopped(last.span) and last.finish_reason)):
        return False
    return last.ends_turn if last.kind == "tool" else not (last.reply and last.reply.requests)


def _left_on_purpose(span: Span) -> bool:
    """A closed stream and a pause both cancel the tasks that are still running."""
    return is_interrupt(span) or error_type(span) == "GeneratorExit"


def _tripped(causes: list[Span]) -> str | None:
    for span in causes:
        if named := _TRIPWIRE.match(span.status_message):
            return named[1]
    return next((name for span in causes if _TRIPPED.search(name := error_type(span) or "")), None)
