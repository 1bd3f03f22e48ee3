"""The text of a run that a search covers, in one spelling."""

import json
import re
import unicodedata
from typing import Any

import msgspec

from spangauge.base.text import clean
from spangauge_scorers import Run

SEARCHED_CHARACTERS = 10_000
"""How much of the input, and of the answer, a text search covers."""
SEARCHED_TOOL_CHARACTERS = 20_000
"""How much of all tools' arguments and results and of all error messages together."""

_RARE_ESCAPE = re.compile(r"\\(?:[bfrt]|u00[01][0-9a-f])")
_encode = msgspec.json.Encoder(enc_hook=str).encode


def searchable_text(run: Run) -> str:
    """A line for each part, so that no phrase is found across two of them."""
    values: list[Any] = []
    for call in run.all_tool_calls():
        values += call.args, call.result, call.error
    values.append(run.error_message)
    values = list(filter(None, values))
    details = [each if isinstance(each, str) else _encode(each).decode() for each in values]
    if len(together := "".join(details)) > SEARCHED_TOOL_CHARACTERS or "\\" in together:
        share = _fair_share(list(map(len, details)))
        details = [
            text[:share] if text is value or "\\" not in text else _as_typed(text[:share])
            for value, text in zip(values, details, strict=True)
        ]
    parts = [each[:SEARCHED_CHARACTERS] for each in (run.input, run.output) if each]
    parts += details
    if (whole := "".join(parts)).isascii() and "\0" not in whole:
        return "\n".join(map(" ".join, map(str.split, parts))).lower()  # what `fold` does to plain text
    return "\n".join(map(fold, parts))


def fold(text: str) -> str:
    """One spelling for every letter case, Unicode form and kind of white space."""
    if not text.isascii() or "\0" in text:
        # Folding gives the Turkish İ a second dot.
        text = unicodedata.normalize("NFKC", clean(text)).casefold().replace("i\u0307", "i")
    return " ".join(text.lower().split())


def _as_typed(written: str) -> str:
    """JSON, with quotes and line breaks inside its strings as a person would type them."""
    parts = (part.replace('\\"', '"').replace("\\n", "\n") for part in written.split("\\\\"))
    return "\\".join(_RARE_ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), part) for part in parts)


def _fair_share(lengths: list[int]) -> int:
    """The length at which the longest are cut, so that one huge result does not crowd out the others."""
    room = SEARCHED_TOOL_CHARACTERS
    if sum(lengths) > room:
        for place, length in enumerate(sorted(lengths)):
            if length > (share := room // (len(lengths) - place)):
                return share
            room -= length
    return SEARCHED_TOOL_CHARACTERS
