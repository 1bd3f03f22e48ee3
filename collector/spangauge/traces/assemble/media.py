"""Reduces images, sounds and files in a text to their type, size and digest."""

import base64
import hashlib
import re

import filetype

SHORTEST = 8192
"""Characters of base64. Anything shorter is cheap to keep."""

_STRIDE = SHORTEST // 2
_LETTER, _SLASH = "[A-Za-z0-9+/_-]", r"\\{1,15}+/"
"""Some JSON writers escape each slash, and JSON inside JSON escapes that again."""
_BREAK = r"(?:\r|\\{1,8}+r)?(?:\n|\\{1,8}+n)"
_LINE = rf"(?:{_LETTER}|{_SLASH}){{60,76}}+"
_BASE64 = re.compile(rf"(?:{_LETTER}++|{_SLASH})++")
_NEXT_LINES = re.compile(rf"(?:{_BREAK}{_LINE}){{3}}")
_WRAPPED = re.compile(rf"(?:{_LINE}{_BREAK}){{3,}}+(?:{_LETTER}|{_SLASH}){{0,76}}+")
"""As the `base64` command and mail write it."""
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
        *_, found = _BASE64.finditer(text, earliest, inside + _STRIDE // 8)
    elif _NEXT_LINES.match(text, end):
        found = next((each for each in _WRAPPED.finditer(text, earliest) if each.end() > end), None)
        end = found.end() if found else end
    else:
        found = None
    if not found:
        return end, end
    # In JSON, the `n` of a `\n` before the data belongs to the escape.
    escape = _ESCAPED.match(text, found.start() - 1) if found.start() else None
    return escape.end() if escape else found.start(), end


def _summary(text: str, start: int, end: int) -> str | None:
    data, is_wrapped = text[start:end], False
    if "\\" in data or "\n" in data:
        data, breaks = re.subn(_BREAK, "", data)
        data, is_wrapped = data.replace("\\", ""), breaks > 0
    declared = _DECLARED.search(text, max(0, start - 100), start)
    kind = declared[1] if declared else filetype.guess_mime(base64.urlsafe_b64decode(data[:400]))
    # Lines of an unknown type may as well be a list of ids.
    if not kind and (is_wrapped or len(set(data[:_STRIDE])) < _LEAST_VARIETY):
        return None
    digest = hashlib.sha256(data.encode()).hexdigest()[:16]
    return f"[{kind or 'binary data'}, {len(data) * 3 // 4:,} bytes, sha256 {digest}]"
