"""Which parts of a Run are content, and how to copy a run with them changed or gone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import fields, replace

from spangauge.scoring.privacy.framing import is_framing
from spangauge.scoring.privacy.labelled import is_unlike_a_name
from spangauge.scoring.privacy.names import HOLDS, passes_down
from spangauge.scoring.privacy.tables import secret_columns
from spangauge_scorers import Feedback, Run
from spangauge_scorers.core.run import Message, ToolCall, ToolDeclaration, Usage

S = TypeVar("S", Run, ToolCall)
Change = Callable[[str, str], str]
"""Takes a text or a number as text, and the name that it stands under."""

SAFE: dict[type, tuple[str, ...]] = {
    Run: (
        *("id", "trace_id", "span_id", "service_name", "environment", "version", "agent"),
        *("team", "model", "usage_by_model", "cost_by_model"),
    ),
    ToolCall: ("name", "agent", "branch"),
    Message: ("tool",),
    ToolDeclaration: ("name",),
    Feedback: ("name", "reason"),
}
"""Ids, and the names that the application gives its parts. Any other field that can hold text is content."""

_SHORTEST_NUMBER = 100
_REPEATING = ("expectations", "instructions", "tools", "history")
_KEPT_WITHOUT_CONTENT = (
    "session_id",
    "error",
    "guardrail",
    "attributes",
    "finish_reason",
    "context_gap",
    "content_hint",
    "limit",
    "id",
)
_NAMING_KEYS = ("name", "Name", "key", "Key", "ParameterKey", "header", "field", "label", "selector")
_VALUE_KEYS = ("value", "Value", "ParameterValue", "values", "text")
_HEADER_KEYS = ("columns", "Columns", "column_names", "cols", "header", "headers", "fields")
_SMALLEST_BATCH, _MOST_BATCHES = 16, 64
_content_fields: dict[type, tuple[str, ...]] = {}

encode = msgspec.json.Encoder(enc_hook=str).encode


def content_fields(kind: type[Struct]) -> tuple[str, ...]:
    if kind not in _content_fields:
        safe = {name for base in kind.__mro__ for name in SAFE.get(base, ())}
        _content_fields[kind] = tuple(
            each.name for each in fields(kind) if each.name not in safe and _can_hold_text(each.type)
        )
    return _content_fields[kind]


def _can_hold_text(annotation: Any) -> bool:
    if inner := get_args(annotation) or (annotation is Usage and [each.type for each in fields(Usage)]):
        return any(map(_can_hold_text, inner))
    # A Literal's choices are values, not types.
    return not isinstance(annotation, str) and annotation not in (int, float, bool, type(None), datetime)


varying_content = attrgetter(*(name for name in content_fields(Run) if name not in _REPEATING))
"""All content but the reference, instructions, tools and history, which repeat from run to run."""


def as_json(value: Any) -> str | None:
    try:
        return encode(value).decode()
    except (TypeError, ValueError):  # keys or text that JSON cannot hold
        return None


@dataclass(frozen=True, slots=True)
class Rewriter:
    """Copies a value with `change` applied to each text, key and number."""

    change: Change
    is_private: Callable[[str], bool]
    """A private name holds for all below it."""
    may_change: Callable[[Any], bool] | None = None
    """Lets the walk pass over most of a long list or a large object."""
    is_raw: bool = False
    """The value is telemetry as it came, where not every key is an argument's or a result's."""

    def __call__(self, value: Any, name: str = "") -> Any:
        if isinstance(value, str):
            return self.change(value, name)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return self._object(value, name)
        if isinstance(value, list | tuple):
            return self._list(value, name)
        if isinstance(value, Struct):
            is_small = isinstance(value, Message | ToolDeclaration)
            if is_small and self.may_change and not self.may_change(value):
                return value
            walk = self
            if type(value) is ToolDeclaration:  # A tool's schema names an argument without holding its value.
                walk = Rewriter(lambda text, _: self.change(text, ""), self.is_private, self.may_change)
            return replace(value, **{key: walk(getattr(value, key)) for key in content_fields(type(value))})
        if isinstance(value, int | float) and abs(value) < _SHORTEST_NUMBER and not self.is_private(name):
            return value
        text = str(value)
        return value if (new := self.change(text, name)) == text else new

    def _object(self, value: dict[Any, Any], name: str) -> dict[Any, Any]:
        # As in {"name": "DB_PASSWORD", "value": "…"}.
        stated = next((each for key in _NAMING_KEYS if _is_secrets_name(each := value.get(key))), "")
        columns = next(
            filter(None, (secret_columns(value[key]) for key in _HEADER_KEYS if key in value)), None
        )
        items = list(value.items())
        copy: dict[Any, Any] = {}
        for start, end, may_change in self._batches(items, stated or name):
            if not may_change:
                copy.update(items[start:end])
                continue
            for key, item in items[start:end]:
                below = str(key)
                if self.is_private(name) or (HOLDS[name] and passes_down(name, below)):
                    below = name
                elif (
                    self.is_raw
                    and (HOLDS[below] or self.is_private(below))
                    and is_framing(value, below, name)
                ):
                    below = ""
                elif stated and key in _VALUE_KEYS and not self.is_private(below):
                    below = stated
                if columns and key not in _HEADER_KEYS and isinstance(item, list | tuple):
                    copy[self(key)] = self._rows(item, columns, below)
                else:
                    copy[self(key)] = self(item, below)
        return copy

    def _rows(self, rows: Sequence[Any], columns: dict[int, str], name: str) -> list[Any]:
        columns = {} if self.is_private(name) else columns
        return [
            [self(cell, columns.get(at) or _name_at(row, at, name)) for at, cell in enumerate(row)]
            if isinstance(row, list | tuple)
            else self(row, name)
            for row in rows
        ]

    def _list(self, items: Sequence[Any], name: str) -> list[Any]:
        if len(items) > 1 and (columns := secret_columns(items[0])):
            return [self(items[0], name), *self._rows(items[1:], columns, name)]
        copy: list[Any] = []
        for start, end, may_change in self._batches(items, name):
            if may_change:
                copy += (self(items[at], _name_at(items, at, name)) for at in range(start, end))
            else:
                copy += items[start:end]
        return copy

    def _batches(self, items: Sequence[Any], name: str) -> Iterator[tuple[int, int, bool]]:
        if self.may_change is None or len(items) <= 2 * _SMALLEST_BATCH or HOLDS[name]:
            yield 0, len(items), True
            return
        size = max(_SMALLEST_BATCH, len(items) // _MOST_BATCHES)
        for start in range(0, len(items), size):
            end = min(start + size, len(items))
            # The item before a batch may name its first one.
            batch = items[max(0, start - 1) : end]
            if not self.may_change(batch):
                yield start, end, False
                continue
            for inner, inner_end, may_change in self._batches(items[start:end], name):
                yield start + inner, start + inner_end, may_change or inner == 0


def _is_secrets_name(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= 60 and HOLDS[value] is not None


def _name_at(items: Sequence[Any], at: int, name: str) -> str:
    """A flag names the argument after it, and the first of a pair the second."""
    if at and isinstance(items[at], str) and _is_secrets_name(before := items[at - 1]):
        is_flag = before.startswith("-") and not items[at].startswith("-")
        is_pair = len(items) == 2 and " " not in before
        if is_flag or (is_pair and is_unlike_a_name(items[at])):
            return str(before)
    return name


def without_content(run: Run, instructions: str | None) -> Run:
    """Keeps ids, names, times, token counts, the kept attributes and the shape of the calls."""
    bare = replace(_emptied(run), context_steps=[])
    return replace(bare, instructions=instructions, tool_calls=_bare(run.tool_calls))


def _bare(calls: list[ToolCall]) -> list[ToolCall]:
    return [
        replace(_emptied(call), error=None, result_captured=False, children=_bare(call.children))
        for call in calls
    ]


def _emptied(part: S) -> S:
    empty = Run() if isinstance(part, Run) else ToolCall(name="")
    gone = (name for name in content_fields(type(empty)) if name not in _KEPT_WITHOUT_CONTENT)
    return replace(part, **{name: getattr(empty, name) for name in gone})
