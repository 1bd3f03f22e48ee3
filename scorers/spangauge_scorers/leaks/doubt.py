"""Tells a label that gives its value from a sentence that only mentions a secret, and then names a thing."""

import re

_REACH = 48
_OPENS_A_CLAUSE = re.compile(
    r"(?:\A|[\r\n\"]|\\[nr]|[.,:;!?] |\b(?:and|is|are) |['\u2019]s )[^\w\r\n]{0,8}+(?:\d\. \W{0,3}+)?"
    r"(?:(?:the|your|my|our|his|her|their|an?) (?:[\w'-]++ ){0,2}|[\w'-]++ )?[\w-]*+\Z",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"[-_.:/+]|@(?=[\w-]+\.[a-z])")
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])|\d{2,}")
_HEXADECIMAL = re.compile(r"[a-fA-F\d-]{20,}")
_WORDS_AND_NUMBERS = 3
_LONGEST_ABBREVIATION = 5
_ODD_CHARACTERS = 3


def is_subject(text: str, label_start: int) -> bool:
    """As in `Here is your new password:`, but not in `Files that contain a password:`."""
    return bool(_OPENS_A_CLAUSE.search(text, max(0, label_start - _REACH), label_start))


def reads_as_a_name(value: str) -> bool:
    """A product, file, version, date, address or ticket: words and numbers, with few other characters."""
    return not _HEXADECIMAL.fullmatch(value) and all(map(_is_readable, _SEPARATOR.split(value)))


def _is_readable(piece: str) -> bool:
    rest, found = _WORD_OR_NUMBER.subn("", piece)
    is_wordy = found <= _WORDS_AND_NUMBERS and len(rest) <= _ODD_CHARACTERS
    return not piece or (piece.isalnum() and (is_wordy or len(piece) <= _LONGEST_ABBREVIATION))
