"""Finds the few places in a text where a secret may stand, so that patterns run only there."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from spangauge.scoring.privacy.names import HOLDS, PHRASES, STEMS, Holds

_AS_OUTLINE = bytes(
    ord("0" if each.isdigit() else each.lower() if each.isalpha() else " ") if each.isascii() else ord(" ")
    for each in map(chr, range(256))
)
_CARDS = ("0" * 14, "0000 0000 0000 0000", "0000 000000 0000")
_REST_OF_NAME = re.compile(r"[A-Za-z0-9_-]{0,40}")
# Matched on reversed text: the start of the name, and the word before it.
_BACKWARDS = re.compile(r"([A-Za-z0-9_.-]*+)(?:( |[^A-Za-z0-9]{1,2})([A-Za-z]++))?")
_ESCAPE_END = re.compile(r"(?<=\\)(?:[nrtbf]|u[0-9a-f]{4})|(?<=[\[;])[0-9]{0,3}m|(?<=%)[0-9A-F]{2}")
_REACH = 60


class Cues:
    """Searches for many words in one pass. It is several times quicker with fewer than about 60."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = list(dict.fromkeys(words))
        self._search = BytesAhoCorasick(
            [word.encode() for word in self._words], MatchKind.LeftmostLongest
        ).find_matches_as_indexes

    def find(self, encoded: bytes) -> list[tuple[str, int]]:
        """Each word that occurs, and at which character."""
        if not (hits := self._search(encoded)):
            return []
        if encoded.isascii():
            return [(self._words[word], start) for word, start, _ in hits]
        found, byte, character = [], 0, 0
        for word, start, _ in hits:
            character += len(encoded[byte:start].decode())
            byte = start
            found.append((self._words[word], character))
        return found


class Label(NamedTuple):
    """A name that may be followed by its secret."""

    name: str
    holds: Holds
    start: int
    end: int
    is_doubtful: bool = False
    """The word before it gives it another meaning, as in `boarding pass`."""


def _spellings(phrase: str) -> Iterator[str]:
    for written in (phrase, phrase.capitalize(), phrase.upper(), phrase.replace("api", "API").title()):
        escaped = json.dumps(written)[1:-1]
        yield from (written, *(escaped.replace("\\", "\\" * count) for count in (1, 2, 4, 8)))
    yield from (each.replace("api", "API") for each in (phrase, phrase.capitalize()))


_ASCII_PHRASES = {each.replace("'", " "): holds for each, holds in PHRASES.items() if each.isascii()}
_OTHER_PHRASES = {
    written: holds for each, holds in PHRASES.items() if not each.isascii() for written in _spellings(each)
}
_IN_OUTLINE = Cues([*STEMS, *_CARDS, *_ASCII_PHRASES])
_IN_OTHER_SCRIPTS = Cues(_OTHER_PHRASES)


def labels_and_digits(text: str) -> tuple[list[Label], list[int]]:
    """The labels, and where each run of digits starts that is grouped like a card's or as long."""
    labels, digits, end = [], [], 0
    for cue, at in _IN_OUTLINE.find(text.encode("ascii", "replace").translate(_AS_OUTLINE)):
        if cue in _CARDS:
            digits.append(at)
        elif cue in _ASCII_PHRASES:
            labels.append(Label(cue, _ASCII_PHRASES[cue], at, at + len(cue)))
        elif at >= end and (label := _label_around(text, at)):
            labels.append(label)
            end = label.end
    if not text.isascii() or ("\\" in text and "\\u" in text):
        others = _IN_OTHER_SCRIPTS.find(text.encode(errors="replace"))
        labels += (Label(cue, _OTHER_PHRASES[cue], at, at + len(cue)) for cue, at in others)
        labels.sort(key=lambda label: label.start)
    return labels, digits


def _label_around(text: str, at: int) -> Label | None:
    before = _BACKWARDS.match(text[max(0, at - _REACH) : at][::-1])
    after = _REST_OF_NAME.match(text, at)
    assert before and after
    start, end = at - len(before[1]), after.end()
    if escape := _ESCAPE_END.match(text, start, at):
        start = escape.end()
    name = text[start:end]
    alone = HOLDS[name]
    holds = HOLDS[f"{before[3][::-1]} {name}"] if before[3] and not escape else alone
    if holds:
        return Label(name, holds, start, end)
    return Label(name, alone, start, end, is_doubtful=before[2] == " ") if alone else None
