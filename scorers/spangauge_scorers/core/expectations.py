"""The keys of `run.expectations`, and the ways in which users write tool calls there."""

import json
from collections.abc import Mapping
from typing import Any

from spangauge_scorers.core.run import Run, ToolCall
from spangauge_scorers.core.text import plain

EXPECTED_CALLS = "expected_tool_calls"
ACTUAL_CALLS = "actual_tool_calls"
EXPECTED_RESPONSE = "expected_response"
EXPECTED_FACTS = "expected_facts"
REFERENCE_KEYS = (EXPECTED_RESPONSE, "context", "reference", "expected_output")
"""Where MLflow's wrappers of ADK's evaluators look for the expected answer, in order."""
CASE_ID = "case_id"
AMBIGUOUS = "ambiguous_references"
"""A list of the keys that were left out because the cases that fit the run disagree on them."""
NOTES = "reference_notes"
"""By key, a sentence on where its value came from or why it has none. Rationales end with it."""

_NAME_KEYS = ("name", "tool_name")
_ARGS_KEYS = ("args", "arguments", "tool_input", "input", "parameters")
_OTHER_KEYS = ("id", "call_id", "type")


def note_on(run: Run, key: str) -> str:
    """What to append to a rationale about the reference under `key`."""
    notes = run.expectations.get(NOTES)
    if not notes:
        return ""
    on_case = f" {notes[CASE_ID]}" if CASE_ID in notes else ""
    return f"{on_case} {notes[key]}" if key in notes else on_case


def parse_calls(value: Any) -> list[ToolCall]:
    """Read a list of calls, or its JSON. A call that states no arguments gets `args=None`.

    Raises ValueError, whose message quotes no value because arguments may hold secrets.
    """
    if isinstance(value, str):
        value = _from_json(value)
    if not isinstance(value, (list, tuple)):
        raise ValueError(f"it must be a list of calls, not {type(value).__name__}")
    calls = []
    for number, item in enumerate(value, 1):
        try:
            calls.append(_parse_call(item))
        except ValueError as error:
            raise ValueError(f"call {number}: {error}") from None
    return calls


def _parse_call(item: Any) -> ToolCall:
    if type(item) is dict and len(item) == 2:  # the form that data sets are read into
        name, args = item.get("name"), item.get("args")
        if type(name) is str and type(args) is dict and (name := name.strip()):
            return ToolCall(name=name, args=dict(args))
    if isinstance(item, ToolCall):
        return item
    item = plain(item)
    if isinstance(item, str):
        # A span attribute can be an array of strings but not of objects, so each may be JSON.
        item = _from_json(item) if item.lstrip().startswith("{") else {"name": item}
    if not isinstance(item, Mapping):
        raise ValueError(f"it must be a tool's name or an object, not {type(item).__name__}")
    if isinstance(item.get("function"), Mapping):
        item = item["function"]
    name = next((item[key] for key in _NAME_KEYS if key in item), None)
    if not isinstance(name, str) or not (name := name.strip()):
        raise ValueError('it has no "name"')
    args_key = next((key for key in _ARGS_KEYS if key in item), None)
    if args_key is None:
        # A misspelt "args" would otherwise turn the check of arguments off in silence.
        if unknown := [key for key in item if key not in _NAME_KEYS + _OTHER_KEYS]:
            raise ValueError(f'it has the unknown key {unknown[0]!r}; arguments go under "args"')
        return ToolCall(name=name)
    args = item[args_key] or {}
    if isinstance(args, str):
        args = _from_json(args)
    if not isinstance(args, Mapping):
        raise ValueError(f'"{args_key}" must be an object, not {type(args).__name__}')
    return ToolCall(name=name, args=dict(args))


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
