"""Cleans text and JSON so that any store can hold them, and words values for people."""

import json
import math
import re
from typing import Any

import msgspec

MAX_DEPTH = 200
"""Leaves room on the stack for code that walks a parsed value recursively."""

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} levels deep"
_parse_strictly = msgspec.json.Decoder().decode


def clean(text: str) -> str:
    """Replace NUL and lone surrogates with U+FFFD."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def as_text(value: Any, indent: int = 2) -> str:
    """A string as it is, anything else as JSON. An indent of 0 gives one line."""
    return value if isinstance(value, str) else as_json(value, indent)


def as_json(value: Any, indent: int = 2) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


def loads(text: str) -> Any:
    """Parse JSON. NaN and infinities become None, and strings are cleaned. Raises ValueError."""
    try:
        try:
            value = _parse_strictly(text)
            dirty = "\\" in text and "\\u0000" in text  # one character is far quicker to look for
        except ValueError:
            value, dirty = json.loads(text), True
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if len(text) > 2 * MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH:
        _check_depth(value)
    return _cleaned(value) if dirty else value


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise ValueError(_TOO_DEEP)


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def level_text(level: float) -> str:
    """A score or a mean size. One as small as a run's cost keeps two significant digits."""
    if 0 < level < 0.01:
        return f"{level:.{min(8, 1 - math.floor(math.log10(level)))}f}"
    if 0 < level < 0.1:
        return f"{level:.3f}".removesuffix("0")
    return f"{level:,.{2 if abs(level) < 100 else 0}f}"
