"""Finds what an agent can only copy, never work out: identifiers, e-mail addresses and links.

Shapes and labels decide, and no rule knows a business. In doubt, a word is not an identifier.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse
from typing import Literal

import msgspec

from spangauge_scorers.core.showing import clip
from spangauge_scorers.leaks.placeholders import CREDENTIAL, EMAIL, MARK, PLACEHOLDER, VALUE, kind_of
from spangauge_scorers.leaks.secrets import CARD, without_leaks


class Mention(msgspec.Struct, frozen=True, gc=False):
    text: str
    kind: Literal["identifier", "e-mail address", "link"] = "identifier"

    def __str__(self) -> str:
        """Quoted, without what may be a secret: a query string, a long opaque word, a card number."""
        if self.text.startswith(MARK):
            return self.text
        if self.kind == "link":
            page, mark, _ = self.text.partition("?")
            return f'"{clip(without_leaks(page))}{mark and "?…"}"'
        if self.kind == "identifier" and _SECRET.search(self.text):
            return f'"{clip(self.text, 9)}"'
        return f'"{clip(without_leaks(self.text), 80)}"'


_SECRET = re.compile(r"[A-Za-z0-9]{20}|^\d{13,}$|^\d{4}-\d{4,6}-\d{4,5}(-\d+)?$|^.{41}")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt])|(?=[^\w\s]|_))")
_FOREIGN = re.compile(r"[\u00ad\u200b-\u2015\u2060\u2212\u0660-\u0669\u06f0-\u06f9\u0966-\u096f]")

# The patterns are ASCII, so that a Korean particle or a Chinese word ends an identifier as a space does.
_LINK = re.compile(r"(?:https?://|\bwww\.)(?:[\w.~:/?#@!$&+,;=%-]|\([\w.,%-]*\))+", re.A | re.I)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[a-z0-9-]++(?:\.[a-z0-9-]++)+", re.A | re.I)
_ONLY_WORDS = bytes(byte if re.match(rb"[\w-]", bytes([byte])) else ord(" ") for byte in range(256))
_SOURCE_CODE = re.compile(r"```(?!json|te?xt|plain|markdown)[a-z]+.*?(?:```|\Z)", re.S)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[urcieyta][a-z]{0,5})?"
_CURRENCY = "usd|eur|gbp|jpy|krw|cny|rmb|inr|cad|aud|chf|brl|mxn|sgd|hkd|rs"
_UNIT = r"[kmgt]i?b(?:ps)?|[kmg]?hz|[km]?wh?|mah|rpm|dpi|fps|[ap]m|[kcm]?m|[km]?g|lbs?|ml|min|ms|[hdsxkp]"
_ALGORITHM = (
    r"(?:(?:aes|sha[23]?|shake|rsa|camellia|aria|blake[23][bs]?|ripemd|ml-?kem|kyber|nistp|secp|prime|[ehpr]s)"
    r"[_-]?(?:128|160|192|224|256|384|512|521|768|1024|2048|3072|4096)(?:[krv]1)?"
    r"|x?(?:chacha|salsa)20|poly1305|(?:ed|x|curve)(?:25519|448)|pbkdf2|argon2(?:id|i|d))"
)
_CIPHER_MODE = (
    "tls|ssh|with|ecdhe?|dhe|ecdsa|rsa|psk|hmac|hkdf|scram|aead|gcm|cbc|ctr|ccm|cfb|ofb|ecb|xts|siv|kw"
    "|oaep|pss|sha1?|md5"
)
_NOT_AN_IDENTIFIER = re.compile(
    rf"""\d{{4}}-?\d\d-?\d\d[t_][\d-]+z? | \d{{4}}-?[qhw]\d\d? | (?:[qh]\d|fy|cy)-?(?:fy)?\d\d(?:\d\d)?
    | (?:\d{{1,4}}(?:st|nd|rd|th)?-?)? {_MONTH} (?:-?\d{{1,4}}){{0,2}} (?:st|nd|rd|th)?  # dates
    | (?:{_CURRENCY})-?\d[\d-]*[km]? | \d[\d-]*(?:{_CURRENCY})                           # prices
    | (?:\d++-?(?:{_UNIT})-?){{1,4}}\d{{0,4}} | \d+e-?\d+
    | (?:[a-z]+-)*(?:mid|early|late|pre|post|top|under|over|since|utc|gmt)-?\d{{1,4}}s?
    | (?:iso|iec|ieee|rfc|sha|aes|rsa|utf|cve|[ehxp]s?(?=-?\d{{3}}$)|u?int|float|fortune)-?\d[\d-]*
    | (?:(?:{_CIPHER_MODE})[_-]?){{0,5}} {_ALGORITHM}
      (?:[_-]?(?:{_ALGORITHM}|{_CIPHER_MODE})){{0,6}} # cipher suites
    | x86[_-]64
    | .*xxx.*                                                                            # masked
    """,
    re.A | re.X,
)
"""For a word that was put in lower case, which is several times quicker than to ignore case."""
_WORDS_AND_A_NUMBER = re.compile(r"\d++(?:-\d++)?-?[a-z]++(?:-[a-z]++)*|[a-z]+[_-](?:19|20)\d\d")
_LONGEST_IDENTIFIER = 512
_ENCODED = rf"(?<![\w+/-])[\w+/-]{{{_LONGEST_IDENTIFIER + 1},}}+"
"""The patterns for a word would take quadratic time on it."""
_FILE_SUMMARY = r"\[[\w./+ -]+, [\d,]+ bytes, sha256 [0-9a-f]{16}\]"
_SHORTEST_LINE = 60
_LINE = rf"[A-Za-z0-9+/]{{{_SHORTEST_LINE},76}}+(?![\w+/-])"
_LAST_LINE = r"\s++(?![a-z]++\b(?![+/=]))(?=(?:[\w+/=]{4}){1,19}+(?![\w+/=-]))[A-Za-z0-9+/]++=*+(?![\w+/])"
_WRAPPED = rf"(?<![\w+/-])(?![0-9a-fA-F]{{{_SHORTEST_LINE}}}){_LINE}(?:(?:\s++{_LINE})++|(?={_LAST_LINE}))"
"""Base64 as mail and PEM write it. A list of digests is none."""
_DATA = re.compile(f"{_ENCODED}|(?:{_WRAPPED}|{_FILE_SUMMARY})(?:{_LAST_LINE})?", re.A)
"""A summary may be followed by its file's last line."""
_AS_DATA = bytes(ord("x" if re.match(rb"[\w+/-]", bytes([byte])) else " ") for byte in range(256))
_A_LINE = b"x" * _SHORTEST_LINE
_THREE_DIGITS = re.compile(r"\D*+\d\D*+\d\D*+\d", re.A)
_MIXED_CODE = re.compile(
    r"(?=.{6})[A-Z0-9]*(?:[A-Z]\d+[A-Z]|\d[A-Z]+\d)[A-Z0-9]*|(?=.{5})[A-Z-]*\d\d?[A-Z]{3,}"
)
_DIGIT_GROUPS = re.compile(r"(?:\d-)?(\d{2,4}-\d{3,}-\d{4,}(?:-\d{4,})*)")
_NUMBER_LABEL = re.compile(
    r"(?:#|№|\b(?:id|no\.|nr\.?|code|ref|reference|order|ticket|invoice|tracking|confirmation)"
    r"|(?:order|ticket|invoice|tracking|confirmation|reference|account|case|serial|phone|id) number"
    r"|번호[는가]?|코드[는가]?|番号[はが]?|[编单]号[是为]?|nummer|номер)(?: is)?[\s:*`\"'#]{0,6}\Z",
    re.I,
)
_MORE_OF_A_QUANTITY = re.compile(r"[.,]\d|\s?(?:[%€$£원円元]|units|items|pieces)")
_EXAMPLE = re.compile(
    r"(?:\be\.\s?g\b|\bexample|\bsuch as|\blooks? like"
    r"|(?:\(|, |something |(?:id|code|number) )like\b|\bformat|\bfor instance"
    r"|예:|예시|예를 들|例|z\.\s?b\.|ejemplo|exemple|например)(?:[^.!?\n)]|\.(?=\S)){0,60}\Z",
    re.I,
)
_IN_EVERY_ASCII_EXAMPLE = re.compile(r"e\.\s?g|mpl[eo]|such as|like|format|for instance|z\.")


def plain_text(text: str) -> str:
    """`text` without JSON and Markdown escapes, and with ASCII for look-alike digits, letters and dashes."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " " * bool(found[2]), text)
    if text.isascii():
        return text
    return _FOREIGN.sub(_as_ascii, unicodedata.normalize("NFKC", text))


def _as_ascii(found: re.Match[str]) -> str:
    if found[0].isdigit():
        return str(int(found[0]))
    # Long dashes stand between words; the others join them.
    return "-" if found[0] in "\u2010\u2011\u2212" else " " if found[0] in "\u2012\u2013\u2014\u2015" else ""


def mentions_in(text: str) -> list[Mention]:
    """The mentions in prose, apart from those in source code and those given as examples."""
    text = plain_text(text)
    if "```" in text:
        text = _SOURCE_CODE.sub(" ", text)
    mentions, rest = [], text
    if MARK in text or "://" in text or "www." in text or "@" in text:
        found, rest = _addresses(text)
        mentions = [mention for at, mention in (*_placeholders(text), *found) if not _is_example(text, at)]
    encoded = rest.encode("ascii", "replace")
    if " sha256 " in rest or (len(rest) > _SHORTEST_LINE and encoded.translate(_AS_DATA).count(_A_LINE)):
        rest = _DATA.sub(_blank, rest)
        encoded = rest.encode("ascii", "replace")
    # Splitting takes a fraction of the time that a pattern needs to pass over ordinary words.
    words = encoded.translate(_ONLY_WORDS).decode().split()
    end = 0
    for word in filterfalse(str.isalpha, words):
        if len(word) < 4:
            continue
        start = rest.find(word, end)
        end = start + len(word)
        identifier = _identifier(word.strip("_-"), rest, start, end)
        if identifier and not (start and _is_example(text, start)):
            mentions.append(Mention(identifier))
    return mentions


def _is_example(text: str, at: int) -> bool:
    start = at - 75 if at > 75 else 0
    if (before := text[start:at]).isascii() and not _IN_EVERY_ASCII_EXAMPLE.search(before.lower()):
        return False
    return _EXAMPLE.search(text, start, at) is not None


def _addresses(text: str) -> tuple[list[tuple[int, Mention]], str]:
    """The links and e-mail addresses, each with its start, and the text with spaces in their place."""
    found = []
    if "://" in text or "www." in text:
        for link in _LINK.finditer(text):
            found.append((link.start(), Mention(link[0].rstrip(".,;:!?_~"), "link")))
        text = _LINK.sub(_blank, text)
    if "@" in text:
        for address in _EMAIL.finditer(text):
            if address[0][-1].isalpha():  # not package@1.2.3
                found.append((address.start(), Mention(address[0].lstrip("_."), "e-mail address")))
        text = _EMAIL.sub(_blank, text)
    return found, text


def _placeholders(text: str) -> Iterator[tuple[int, Mention]]:
    if MARK not in text:
        return
    link_ends = {found.end() for found in _LINK.finditer(text)}
    for found in PLACEHOLDER.finditer(text):
        if found.start() in link_ends:
            yield found.start(), Mention(found[0], "link")
        elif (kind := kind_of(found)) not in (VALUE, CREDENTIAL, CARD):  # a bare number is none either
            yield found.start(), Mention(found[0], "e-mail address" if kind == EMAIL else "identifier")


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


@lru_cache(1024)  # An identifier comes up again in later calls and in the answer.
def _has_the_shape(word: str) -> bool:
    if not (_THREE_DIGITS.match(word) or _MIXED_CODE.fullmatch(word)):
        return False
    lower = word.lower()
    return not (
        _NOT_AN_IDENTIFIER.fullmatch(lower) or (lower == word and _WORDS_AND_A_NUMBER.fullmatch(word))
    )


def _identifier(word: str, text: str, start: int, end: int) -> str | None:
    if word.isdigit():
        # A bare number may have been computed. Only a label makes it an identifier.
        long_enough = len(word) >= 5 or text[start - 1 : start] == "#"
        labelled = long_enough and _NUMBER_LABEL.search(text, max(0, start - 30), start)
        return word if labelled and not _MORE_OF_A_QUANTITY.match(text, end) else None
    if word.replace("-", "").isdigit():
        groups = _DIGIT_GROUPS.fullmatch(word)
        return groups[1] if groups else None
    if len(word) < 5 or not _has_the_shape(word):
        return None
    if len(word) == 6 and text[start - 1 : start] == "#" and not word.strip("0123456789abcdefABCDEF"):
        return None  # a colour
    return word
