"""Finds the values in a text that the configuration calls private."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import regex

from spangauge.config.privacy import PrivacySettings
from spangauge.scoring.privacy.cues import labels_and_digits
from spangauge.scoring.privacy.labelled import is_directory, values_after, whole_value
from spangauge.scoring.privacy.names import HOLDS
from spangauge.scoring.privacy.nearby import values_near
from spangauge.scoring.privacy.shapes import shaped
from spangauge.scoring.privacy.tables import column_values
from spangauge_scorers.grounding.identifiers import mentions_in
from spangauge_scorers.leaks.cards import card_numbers_in
from spangauge_scorers.leaks.placeholders import CREDENTIAL, EMAIL, IDENTIFIER, PHONE, TOKEN, VALUE
from spangauge_scorers.leaks.secrets import CARD, Leak, merged

Finder = Callable[[str, str], Iterator[Leak]]
"""Takes a text, and the name that it stands under."""

PATTERN_TIMEOUT_S = 0.1
PATTERN_TIMEOUT_PER_CHARACTER_S = 1e-6

# The letter of an escape, as in JSON's \n, is not the start of a value.
_EMAIL = re.compile(
    r"(?:(?<![\w.+\\-])|(?<=\\[nrt]))[\w.+\u00c0-\u024f-]{1,64}+(?:'[\w.+-]{1,64}+)?(?:@|%40)"
    r"(?:[a-z0-9\u00c0-\u024f-]{1,63}+\.){1,8}[a-z]{2,24}+",
    re.ASCII | re.IGNORECASE,
)
_GAP = "[ .\u00a0\u2011\u2013-]"
_PHONE = re.compile(
    r"(?=[+(0-9])(?:(?<![\w+.-])|(?<=\\[nrt]))"
    rf"(?:\+[1-9](?:{_GAP}?\(\d{{1,4}}\))?(?:{_GAP}?(?:\(\d{{1,4}}\) ?)?\d){{5,14}}"  # international
    rf"|(?:1{_GAP})?(?:\([2-9]\d\d\) ?|[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}"  # North American
    rf"|(?:\(0\d{{1,4}}\) ?|0[1-9]\d{{0,3}}{_GAP})(?:\d{{3,4}}{_GAP}\d{{3,4}}|\d{{6,8}})"  # with a trunk 0
    rf"|0[1-9](?:{_GAP}\d\d){{4}}|0[1-9]\d{{8,9}}"
    r")(?![\w]|[.-]\d)",
    re.ASCII,
)
_FEWEST_PHONE_DIGITS = 8
_LONGEST_TOKEN = 2048
_CARD_REACH = 48
# One in ten long numbers has a card's check digit.
_OTHER_NUMBER = re.compile(
    r"(?i:order|tracking|invoice|ticket|reference|serial|transaction|booking|imei|time|(?:^|_)(?:ids?|at|ts)$)"
    r"|[a-z]I[Dd]s?$"
)
_KEY_BEFORE = re.compile(r"""(\w+)\\*["']: ?\\*["']?\Z""")


def finders_for(settings: PrivacySettings) -> list[Finder]:
    """Where two find the same text, the earlier one names it."""
    secrets, cards = settings.redact_secrets, settings.redact_cards
    built_in: list[tuple[bool, Finder]] = [
        (secrets or cards, partial(_secrets_and_cards, secrets, cards)),
        (settings.redact_emails, _emails),
        (settings.redact_phones, _phones),
    ]
    patterns = [partial(_matches, regex.compile(each)) for each in settings.redact_patterns]
    return [*(finder for is_wanted, finder in built_in if is_wanted), *patterns]


def kind_by_shape(value: str) -> str:
    is_copied = sum(map(str.isdigit, value)) >= 5 and value.isalnum()
    return IDENTIFIER if is_copied or any(each.text == value for each in mentions_in(value)) else VALUE


def canonical(kind: str, value: str) -> str:
    """One spelling for the ways of writing a value."""
    if kind in (CARD, PHONE):
        digits = "".join(filter(str.isdigit, value))
        # A country code replaces the first digits of a phone number.
        return digits[-_FEWEST_PHONE_DIGITS:] if kind == PHONE else digits
    if kind == EMAIL:
        return value.casefold().replace("%40", "@")
    return value.casefold() if kind in (IDENTIFIER, VALUE) else value


def secret_kind(value: str) -> str:
    """Lets the grounding checks treat the placeholder as they would have treated the value."""
    return TOKEN if len(value) <= _LONGEST_TOKEN and any(mentions_in(value)) else CREDENTIAL


def cards_at(text: str, digits: list[int]) -> Iterator[Leak]:
    """The card numbers around these runs of digits."""
    windows = merged([Leak(CARD, max(0, at - _CARD_REACH), at + _CARD_REACH) for at in digits])
    for _, start, end in windows:
        for span in card_numbers_in(text, start, end):
            key = _KEY_BEFORE.search(text, max(0, span[0] - _CARD_REACH), span[0])
            if not (key and _names_another_number(key[1])):
                yield Leak(CARD, *span)


def _names_another_number(name: str) -> bool:
    return bool(_OTHER_NUMBER.search(name)) and not re.search("(?i)card|payment|^cc|pan", name)


def _secrets_and_cards(secrets: bool, cards: bool, text: str, name: str) -> Iterator[Leak]:
    labels, digits = labels_and_digits(text)
    if cards and digits and not (text.isdigit() and _names_another_number(name)):
        yield from cards_at(text, digits)
    if not secrets:
        return
    yield from shaped(text)
    if (holds := HOLDS[name]) and not is_directory(name, text):
        yield from (Leak(CREDENTIAL, *span) for span in whole_value(text, holds))
    yield from (Leak(CREDENTIAL, *span) for span in column_values(text, labels))
    end = 0
    for label in labels:
        if label.start >= end:
            for start, end in values_after(text, label):
                yield Leak(CREDENTIAL, start, end)
    yield from (Leak(CREDENTIAL, *span) for span in values_near(text, labels))


def _emails(text: str, _: str) -> Iterator[Leak]:
    if "@" in text or "%40" in text:
        yield from (Leak(EMAIL, *found.span()) for found in _EMAIL.finditer(text))


def _phones(text: str, _: str) -> Iterator[Leak]:
    for found in _PHONE.finditer(text):
        if sum(map(str.isdigit, found[0])) >= _FEWEST_PHONE_DIGITS:
            yield Leak(PHONE, *found.span())


def _matches(pattern: regex.Pattern[str], text: str, _: str) -> Iterator[Leak]:
    timeout = PATTERN_TIMEOUT_S + PATTERN_TIMEOUT_PER_CHARACTER_S * len(text)
    try:
        matches = [found for found in pattern.finditer(text, timeout=timeout) if found[0]]
    except TimeoutError:  # what could not be searched is not known to be safe
        yield Leak(VALUE, 0, len(text))
    else:
        yield from (Leak(kind_by_shape(found[0]), *found.span()) for found in matches)
