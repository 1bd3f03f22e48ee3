"""The parts of a run as a judge is shown them, and what is missing from them."""

import json
from collections.abc import Mapping
from typing import Any

from spangauge_scorers.core.run import SEARCH_GAP, Run, ToolCall
from spangauge_scorers.core.text import is_chat

NO_DOCUMENTS = "The run retrieved nothing, or its documents were not captured."
_RECENT_MESSAGES = 6


def conversation(run: Run) -> list[dict[str, Any]] | None:
    turns = [
        known(
            role=turn.role, tool=turn.tool, text=turn.text, calls=[_call(c) for c in turn.tool_calls] or None
        )
        for turn in run.history or ()
    ]
    return turns or None


def spoken(run: Run) -> list[dict[str, Any]] | None:
    """The last few messages, without tools: enough to understand a question that continues them."""
    said = [turn for turn in run.history or () if turn.role != "tool" and turn.text]
    return [{"role": turn.role, "text": turn.text} for turn in said[-_RECENT_MESSAGES:]] or None


def tool_calls(run: Run) -> list[dict[str, Any]] | None:
    return [_call(call) for call in run.tool_calls] if run.tool_calls_known else None


def other_inputs(run: Run) -> Any:
    """What the application passed beside the question, such as the passages for a prompt."""
    if not isinstance(run.inputs, Mapping) or is_chat(run.inputs):
        return None
    return {key: value for key, value in run.inputs.items() if value != run.input} or None


def everything_given(run: Run) -> dict[str, Any]:
    """All that the agent had to go on. What rarely changes comes first, for providers' prompt caches."""
    return {
        "instructions": run.instructions,
        "tools": [known(name=tool.name, description=tool.description) for tool in run.tools or ()] or None,
        "conversation": conversation(run),
        "question": run.input,
        "other_inputs": other_inputs(run),
        "context": run.context or None,
        "documents": run.retrieved,
        "tool_calls": tool_calls(run),
    }


def missing_result(run: Run) -> str | None:
    """A sentence on the first call whose outcome is unknown."""
    for call in run.tool_calls:
        if call.result is None and call.error is None and not call.result_captured and not call.failed:
            return f"The result of {call.name} was not captured."
    return None


def conversation_gap(run: Run) -> str | None:
    if run.history is None:
        return "the earlier turns were not captured"
    if any(turn.text is None and not turn.tool_calls for turn in run.history):
        return "an earlier message was not captured"
    return None


def search_gap(run: Run) -> str | None:
    """A provider's own web search reports the address of each page, but not what the model read there."""
    links = sum(map(_is_link, run.context))
    return SEARCH_GAP if links > len(run.retrieved or ()) else None


def evidence_gap(run: Run) -> str | None:
    return run.answer_gap or conversation_gap(run) or search_gap(run)


def _is_link(entry: str) -> bool:
    try:
        fields = json.loads(entry)
    except ValueError:
        return False
    return isinstance(fields, dict) and "uri" in fields and "text" not in fields


def _call(call: ToolCall) -> dict[str, Any]:
    shown = known(tool=call.name, args=call.args, failed=call.failed or None, error=call.error)
    if call.result is not None or call.result_captured:
        shown["result"] = call.result
    return shown | known(inner_calls=[_call(child) for child in call.children] or None)


def known(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
