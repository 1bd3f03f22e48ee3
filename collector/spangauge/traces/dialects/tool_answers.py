"""Answers that are no model's text: a call to an output schema, or a tool's result."""

from typing import Any

from spangauge.base.replayable import as_text
from spangauge.traces.dialects.exchanges import Exchange
from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.outline import Outline
from spangauge.traces.dialects.step import Step
from spangauge_scorers.core.run import Run


def read_structured_replies(speaker: Step | None, steps: Outline, exchanges: list[Exchange]) -> None:
    """A call that no tool ran, and whose arguments came out as a step's output, is the model's reply."""
    schemas = set()
    outputs = None
    for exchange in exchanges:
        for call in exchange.calls:
            if call.step is None and call.request and (args := call.request.args):
                if outputs is None:
                    outputs = [each.step.outputs for each in steps.all if each.step.outputs]
                is_last = exchange.successor is None
                if is_last and speaker and not speaker.paused and _fills(args, speaker.outputs):
                    speaker.output = speaker.output or as_text(speaker.outputs)
                    schemas.add(call.name)
                elif args in outputs:
                    schemas.add(call.name)
    # Attempts that the schema refused are no tool calls either.
    for exchange in exchanges if schemas else ():
        if reply := exchange.model and exchange.model.reply:
            for request in reply.requests:
                if request.name in schemas:
                    reply.texts = [as_text(request.args)]
            reply.requests = [each for each in reply.requests if each.name not in schemas]
            exchange.calls = [each for each in exchange.calls if each.name not in schemas]
            exchange.tools = [each for each in exchange.tools if each.tool not in schemas]


def _fills(args: dict[str, Any], outputs: Any) -> bool:
    """Parsing may add defaults and convert values. A value that is no object is wrapped in one."""
    if type(outputs) is dict:
        return args.keys() <= outputs.keys()
    return outputs is not None and list(args.values()) == [outputs]


def read_answer_beside_calls(speaker: Step, last: Exchange) -> None:
    """A reply may hold both the answer and calls, which the framework then need not run."""
    framework, reply = framework_of(speaker.span), last.model and last.model.reply
    if framework and reply and (skipped := framework.skipped_calls(speaker, reply)) is not None:
        speaker.ends_turn = True
        last.calls = [c for c in last.calls if c.step or not (c.request and c.request.id in skipped)]
        reply.requests = [call.request for call in last.calls if call.request]


def read_direct_answer(run: Run, speaker: Step | None, own: list[Exchange]) -> None:
    """For a whole run with no answer: if the framework ended it on a tool's result, that is the answer."""
    if not (run.tool_calls and speaker):
        return
    if not speaker.ends_turn:
        # An agent that was instrumented by hand may have given up. A tool that ends a loop says nothing.
        tools = own[-1].tools if own else []
        if not tools or any(tool.ends_turn or tool.is_handoff or not tool.calls_models for tool in tools):
            return
        if not all(exchange.calls for exchange in own):
            return
    call = run.tool_calls[-1]
    if call.failed is False and call.result not in (None, {}):
        run.output = as_text(call.result)
        run.outputs = None if type(call.result) is str else call.result
