"""Reduces images, sounds and files in a text to their type, size and digest."""

import base64
import hashlib
import re
from functools import cache

import filetype

SHORTEST = 8192
"""Characters of base64. Anything shorter is cheap to keep."""

_STRIDE = SHORTEST // 2
_LETTER, _SIGN = "[A-Za-z0-9+/_-]", r"\\{1,15}+(?:/|u002[Bb])"
"""Some JSON writers escape each slash or plus, and JSON inside JSON escapes that again."""
_BREAK = r"(?:\r|\\{1,8}+r)?(?:\n|\\{1,8}+n)"
_CHARACTER = rf"(?:{_LETTER}|{_SIGN})"
_BASE64 = re.compile(rf"(?:{_LETTER}++|{_SIGN})++")
_NEXT_LINE = re.compile(rf"{_BREAK}({_CHARACTER}{{60,76}}+)")
_END_OF_DATA = rf"""\Z|{_BREAK}|[<)]|\\{{0,15}}["'](?![^\s,>)\]}}\\"])"""
"""The end of a line, an element, a link or a string. A name would be followed by its value."""
_LAST_LINE = re.compile(rf"{_BREAK}({_CHARACTER}{{1,76}}+)(={{0,2}}+)(?={_END_OF_DATA})")
_END_OF_FILE = re.compile(rb"(?:IEND.{4}|\xff\xd9|\x00;|%%EOF\s*|PK\x05\x06.{18})\Z", re.S)
"""Of PNG, JPEG, GIF, PDF and ZIP."""
_DECLARED = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,\Z")
_ESCAPED = re.compile(r"\\(?:u....|.)")
_LEAST_VARIETY = 48
"""Distinct characters that encoded data shows early on, and that hex, DNA or a ruled line does not."""


def without_media(text: str) -> str:
    """The text with each long stretch of base64 replaced by `[image/png, 48,213 bytes, sha256 1f0c…]`."""
    kept: list[str] = []
    copied = at = 0
    # A stretch that is long enough covers a whole stride, so most of a text is never looked at.
    while at + _STRIDE <= len(text):
        start, end = _stretch(text, at, max(copied, at - _STRIDE))
        if end - start >= SHORTEST and (summary := _summary(text, start, end)):
            kept += text[copied:start], summary
            copied = end = end + text.startswith("=", end) + text.startswith("==", end)
        at = max(end, at + _STRIDE)
    return "".join([*kept, text[copied:]]) if kept else text


def _stretch(text: str, inside: int, earliest: int) -> tuple[int, int]:
    """Where the base64 around a position starts and ends. A short one may be given as empty."""
    end = found.end() if (found := _BASE64.match(text, inside)) else inside
    if end - inside >= _STRIDE:
        around = _BASE64.finditer(text, earliest, inside + _STRIDE // 8)
        found = next(each for each in around if each.end() > inside)
    elif found := _wrapped_around(text, end, earliest):
        end = _end_of_last_line(text, found.end())
    if not found:
        return end, end
    # In JSON, the `n` of a `\n` before the data belongs to the escape.
    escape = _ESCAPED.match(text, found.start() - 1) if found.start() else None
    return escape.end() if escape else found.start(), end


def _wrapped_around(text: str, line_end: int, earliest: int) -> re.Match[str] | None:
    """Lines of one width, as the `base64` command and mail write them."""
    if not (line := _NEXT_LINE.match(text, line_end)):
        return None
    lines = _lines_of(len(_unescaped(line[1])))
    if not lines.match(text, line.start(1)):
        return None
    return next((each for each in lines.finditer(text, earliest) if each.end() > line_end), None)


@cache
def _lines_of(width: int) -> re.Pattern[str]:
    line = rf"{_CHARACTER}{{{width}}}"
    return re.compile(rf"{line}(?:{_BREAK}{line}(?!{_CHARACTER})){{3,}}+")


def _end_of_last_line(text: str, after_full_lines: int) -> int:
    """Data may end on a full line. In doubt the next one stays, since it can hold a secret or an id."""
    if found := _LAST_LINE.match(text, after_full_lines):
        data, padding = _unescaped(found[1]), found[2]
        full = _unescaped(re.sub(_BREAK, "", text[max(0, after_full_lines - 1000) : after_full_lines]))
        last = data + padding
        if len(last) % 4 == 0 and (_ends_a_file(full + last) or (padding and not _ends_a_file(full))):
            return found.end(1)
    return after_full_lines


def _ends_a_file(data: str) -> bool:
    return _END_OF_FILE.search(base64.urlsafe_b64decode(data[-32:])) is not None


def _unescaped(data: str) -> str:
    return data.replace("\\u002B", "+").replace("\\u002b", "+").replace("\\", "")


def _summary(text: str, start: int, end: int) -> str | None:
    data, is_wrapped = text[start:end], False
    if "\\" in data or "\n" in data:
        data, breaks = re.subn(_BREAK, "", data)
        data, is_wrapped = _unescaped(data), breaks > 0
    declared = _DECLARED.search(text, max(0, start - 100), start)
    kind = declared[1] if declared else filetype.guess_mime(base64.urlsafe_b64decode(data[:400]))
    # Lines of an unknown type may as well be a list of ids.
    if not kind and (is_wrapped or len(set(data[:_STRIDE])) < _LEAST_VARIETY):
        return None
    digest = hashlib.sha256(data.encode()).hexdigest()[:16]
    return f"[{kind or 'binary data'}, {len(data) * 3 // 4:,} bytes, sha256 {digest}]"
