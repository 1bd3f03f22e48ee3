"""Finds the value that belongs to a secret's name, whatever the notation. In doubt, it is a secret."""

import re
from collections.abc import Iterator
from functools import lru_cache

from spangauge.scoring.privacy.cues import Label
from spangauge.scoring.privacy.names import Holds, passes_down
from spangauge_scorers.leaks.layout import LINES_DOWN, STANDS_ALONE
from spangauge_scorers.leaks.placeholders import MARK

Span = tuple[int, int]

SHORTEST_TOKEN = 6
"""A shorter value under a name such as `token` is a page's number or a coin's symbol."""

_LONGEST_KEY, _LONGEST_VALUE = 1024, 16_384
_COLOUR = r"(?:\x1b|\\{1,8}(?:u001[bB]|x1[bB]|033|e))\[[0-9;]{0,20}m"
_QUOTE = r"""(?:\\{0,15}+["'`]|&(?:quot|apos|#0?3[49]|#x2[27]);)"""
_GAP = rf"(?:[ \t\u00a0\u3000]|\*\*(?!\*)|\\{{1,8}}t|{_COLOUR}){{0,60}}+"
_BREAK = r"(?:\s|\\{1,8}[nr])"
_WHOSE = r"(?:for|of|to|on)(?: [\w@.'-]{1,40}){1,4}?"
_LINK = re.compile(
    rf"(?!:[a-p]{{12}}>)(?P<closed>{_QUOTE})?\]?(?:"  # not the inside of a placeholder
    rf",?{_BREAK}{{0,60}}+(?:{_QUOTE})?(?P<pair>(?i:value))(?:{_QUOTE})? ?[:=]"
    rf"|{_GAP}(?P<sign>: ?(?:str|string) ?=|:=|=>|=(?!=)|:(?!:)|\uff1a|%3[Dd])"
    rf"(?:{_GAP}(?:[|>]-?{_BREAK}{{2,60}}+|{_BREAK}{{1,60}}?(?=[^\s:=\\\d]{{0,99}}+\d)(?=[^\s:=\\]{{4,200}}+(?![:=]))))?"
    rf"|(?P<tag>(?:</\w{{1,30}}>{_BREAK}{{0,60}}+<(?i:value|string))?"
    rf"(?: [\w:]{{1,30}}={_QUOTE}[^<>\"']{{0,200}}[\"']){{0,4}}>{_BREAK}{{0,60}}+(?:<!\[CDATA\[)?)"
    r"|(?:\\*[\"'])?\)\.(?:fill|type|send_?[kK]eys)\((?=\\*[\"'])"  # typed into a form
    r"|(?P<next>(?(closed),|(?!)))"
    rf"|{_GAP}(?P<prose>{_WHOSE}(?=:)|(?:{_WHOSE} )?"
    r"(?:(?:has been |was |is )?(?:set|reset|changed|updated) to"
    r"|is now|is|was|to|ist|lautet|es|est|é|è|—|-|\|)"
    r"(?=[\s:\\])|[는은가]|[はが]、?|[是为為])[:\uff1a]?"
    r"|(?P<space>(?=[ \t(]))(?:\((?=\\*[\"']))?"
    rf"){_GAP}"
)
_BELOW = re.compile(LINES_DOWN)
_GENERATED = re.compile(
    r"""(?![\w.-]{4,}+(?:://|=|\())(?=[^\s\\`"]*\d)(?=[^\s\\`"]*[a-z])(?=[^\s\\`"]*[A-Z])"""
    r"""[^\s\\`"]{8,128}+(?=[`\r\n]|\\+[nr])"""
)
"""All of a line that is set as code, whatever its punctuation."""
_STANDS_ALONE = re.compile(STANDS_ALONE)
_OPENING = re.compile(rf"[bru]?({_QUOTE})|([「“\u2018])")
_CLOSING = {"「": "」", "“": "”", "\u2018": "\u2019"}
_BARE = re.compile(
    r"""(?:[^\s"'`\\&;,<\x00-\x1f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]++|["'`](?=[A-Za-z0-9])"""
    r"""|\\(?![\\nrt"']|u001|x1b|033)|[&;,](?![\w .\[\]-]{1,40}[=:]|[\s"']|\Z)|<(?!/))++"""
)
_LINE = re.compile(r"""(?:[^\r\n"'\\]|(?<==)\\*"[^"\s]*"){0,8192}+""")
_MORE_WORDS = re.compile(r"(?: [\w-]{1,30}){1,11}(?=[\r\n]|\\+[nr]|\Z)")
_LINE_START = re.compile(r"(?:\A|\n|\\n)[ \t-]*(?:export )?\Z")
_ELEMENT = re.compile(r"((?:(?!\]\]>|\\+n)[^<\r\n]){1,4096}+)(?:\]\]>)?(?:\\+n|\s){0,80}+</")
_BRACKETS = re.compile(r"[\[({](?=(?:\s|\\+n)*(?:\\*[\"']|\{))[^\])]{0,4096}")
_ITEM = re.compile(r"""(\\*["'])(.*?)\1(\s*:)?|(\})""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|api-?key|key|bot|ssws|ntlm|negotiate|jwt|dpop)(?: +|%20)")
_WITH_PARAMETERS = re.compile(r"(?:Digest|OAuth|AWS4-[\w-]+|SharedKey\w*) ([^\r\n]{1,2000}?)(?:\\+n|$)", re.M)
_COOKIE = re.compile(r"""([^\s=;,]{1,200}+)=\\*"?([^\s;"\\]*)|[^\s=;,]+""")
_COOKIE_SETTINGS = frozenset(["path", "domain", "expires", "max-age", "samesite", "priority"])
_TEMPLATE = re.compile(
    r"\$\{[^:{}\n]{1,99}\}|\$\([^()\n]{1,200}\)|\$?\{\{[^{}\n]{1,200}\}\}"
    r"|\{[a-z_]+\}|<[A-Za-z _-]+>|%[A-Z_]+%"
)
NO_VALUE = re.compile(
    r"(?i:null|none|nil|undefined|n/a|true|false|yes|no|bearer|basic|\[?redacted\]?|x{3,})"
    rf"|[\s*•●.…-]*|%s|{_TEMPLATE.pattern}"
)
"""Empty, null, a truth value, a mask or a closed template."""
_TYPE_OR_STATE = re.compile(
    r"(?i:str|string|int|bool|required|optional|missing|invalid|incorrect|expired|unknown|enabled|disabled)"
    r"|[\W_]{1,3}"
)
_CODE = re.compile(
    rf"(?:[A-Za-z_.]{{1,99}}+(?:\((?!\d)[^)\n]{{0,200}}\)|\[(?!\d)[^\]\n]{{1,99}}\])|{_TEMPLATE.pattern})"
    r"(?![\w!@#$%^*])"
)
_RANDOM = re.compile(r"(?=\D*+\d)(?=[^A-Za-z]*+[A-Za-z])[A-Za-z0-9+/%_-]{16,}+={0,2}")
_UNLIKE_A_WORD = re.compile(r"(?!\d+-?[a-z]+\Z|.*://|[(\[/])(?=.*[\d*!@#$%^&+_]|.*-.*-).{4,}")
_NAME_OR_CODE = re.compile(r"""[a-z_.]+\Z|[A-Z_]+\Z|[\w.-]+(?::|=[^=])|[A-Za-z_.]+[(\[](?!\d)|[{<:]|.*["']""")
_FILE_OR_PAGE = re.compile(r"[~.]?(?:/[a-z_.][\w.-]*)+/?|https?://[^?@]*")
_GIVEN = re.compile(rf"(?:(?:[=>]|{_QUOTE}[:,]| -[\w-]+|BY|Bearer|Basic) ?{_QUOTE}?|\w:|://:)\Z")
_DIGITS = re.compile(r"\d[\d -]{2,11}")


def whole_value(text: str, holds: Holds, start: int = 0, end: int | None = None) -> Iterator[Span]:
    """The secrets in `text[start:end]`, all of which stands under a name."""
    end = len(text) if end is None else end
    if holds is Holds.COOKIES and text.find("=", start, end) >= 0:
        for cookie in _COOKIE.finditer(text, start, end):
            if cookie[1] and cookie[1].lower() not in _COOKIE_SETTINGS:
                yield from whole_value(text, Holds.TOKEN, *cookie.span(2))
        return
    if holds is not Holds.PASSWORD and (scheme := _SCHEME.match(text, start, end)):
        start = scheme.end()
    if _is_secret(text[start:end], holds):
        yield start, end


def _is_secret(value: str, holds: Holds) -> bool:
    if MARK in value or NO_VALUE.fullmatch(value):
        return False
    if holds is Holds.KEY:
        return bool(_RANDOM.fullmatch(value)) and not re.search("[a-z]{4}[/_-][a-z]{4}", value)
    if holds is Holds.CODE:
        return bool(_DIGITS.fullmatch(value)) or (len(value) >= SHORTEST_TOKEN and value.isalnum())
    return holds is Holds.PASSWORD or len(value) >= SHORTEST_TOKEN


def is_directory(name: str, value: str) -> bool:
    return name in ("PWD", "OLDPWD") and value.startswith("/")


def may_be_ordinary(text: str, start: int, end: int) -> bool:
    """A path, or plain words that only follow a label, as in `Unexpected token: identifier`."""
    value = text[start:end]
    if value.replace(" ", "").isalpha() and value[1:] in (value[1:].lower(), value[1:].upper()):
        return start > 0 and not _GIVEN.search(text, max(0, start - 40), start)
    return bool(_FILE_OR_PAGE.fullmatch(value))


def is_assigned(text: str, label: Label) -> bool:
    link = _LINK.match(text, label.end)
    return bool(link and (link["sign"] or link["pair"] or link["tag"] or label.name.startswith("-")))


def values_after(text: str, label: Label) -> Iterator[Span]:
    link = _LINK.match(text, label.end)
    if not link or (label.is_doubtful and link["sign"] != "="):
        return
    if below := _below(text, label, link):
        yield from whole_value(text, label.holds, *below)
        return
    at, holds = link.end(), label.holds
    is_flag = label.name.startswith("-")
    if link["next"] is not None and not (is_flag or _opens_a_pair(text, label, at)):
        return
    if link["tag"]:
        is_closing = text.endswith("/", 0, label.start)
        if not is_closing and (element := _ELEMENT.match(text, at)):
            yield from whole_value(text, holds, *element.span(1))
    elif link["sign"] and (brackets := _BRACKETS.match(text, at)):
        yield from _items(text, label, *brackets.span())
    elif quoted := _quoted(text, at):
        yield from whole_value(text, holds, *quoted)
    elif link["sign"] or link["pair"] or (is_flag and not text.startswith("-", at)):
        yield from _assigned(text, label, at)
    elif bare := _bare(text, at):
        is_likely = _stands_out(text[slice(*bare)], holds, is_stated=bool(link["prose"]))
        if is_likely and (link["prose"] or label.name.lower() != "pass"):
            yield from whole_value(text, holds, *bare)


def _stands_out(value: str, holds: Holds, *, is_stated: bool) -> bool:
    """In a sentence, the next word is usually just a word."""
    if holds is Holds.CODE:
        return value.isdigit()
    is_count = value.replace(",", "").isdigit() and holds in (Holds.TOKEN, Holds.COOKIES)
    is_mixed_case = is_stated and re.fullmatch("[A-Za-z]*[a-z][A-Z][A-Za-z]*", value[:80])
    return bool(is_mixed_case or _UNLIKE_A_WORD.match(value[:80])) and not is_count


def _below(text: str, label: Label, link: re.Match[str]) -> Span | None:
    """A word on a line of its own, under a sentence that leads up to it."""
    lead = max(link.end("sign"), link.end("prose"))
    if lead < 0 or not (down := _BELOW.match(text, lead)):
        return None
    if "`" in down[0] and (generated := _GENERATED.match(text, down.end())):
        return generated.span()
    if not (bare := _bare(text, down.end())):
        return None
    value = text[slice(*bare)]
    if not _STANDS_ALONE.match(text, bare[1]) or _NAME_OR_CODE.match(value):
        return None
    return bare if _stands_out(value, label.holds, is_stated=True) else None


def _opens_a_pair(text: str, label: Label, at: int) -> bool:
    """As in `("Authorization", "…")`, but not in a list of names."""
    value = _quoted(text, at)
    return bool(
        value
        and text[max(0, label.start - 20) : label.start].rstrip("\"'\\ b").endswith(("(", "["))
        and text[value[1] : value[1] + 20].lstrip("\"'\\ ").startswith((")", "]"))
        and is_unlike_a_name(text[slice(*value)])
    )


def is_unlike_a_name(value: str) -> bool:
    return not re.fullmatch(r"(?!Basic |Bearer )[A-Za-z_ ]*", value)


def _assigned(text: str, label: Label, at: int) -> Iterator[Span]:
    if label.holds is Holds.COOKIES and (line := _LINE.match(text, at)) and "=" in line[0]:
        yield from whole_value(text, label.holds, *line.span())
        return
    if label.holds is Holds.TOKEN:
        if parameters := _WITH_PARAMETERS.match(text, at):
            yield from whole_value(text, label.holds, *parameters.span(1))
            return
        if scheme := _SCHEME.match(text, at):
            at = scheme.end()
    if not (
        bare := _quoted(text, at)
        or _bare(text, at, _LONGEST_KEY if label.holds is Holds.KEY else _LONGEST_VALUE)
    ):
        return
    start, end = bare
    value = text[start:end]
    if _CODE.match(text, start) or _TYPE_OR_STATE.fullmatch(value):
        return
    if value == label.name or is_directory(label.name, value):
        return
    if label.holds is Holds.PASSWORD and value.isalpha():
        more = _MORE_WORDS.match(text, end)
        if more and _LINE_START.search(text, max(0, label.start - 40), label.start):
            end = more.end()  # a passphrase on a line of its own
    elif _FILE_OR_PAGE.fullmatch(value) and (label.holds is Holds.TOKEN or "://" in value):
        return
    if not (label.name.lower() == "pass" and len(value) < 4):  # a count of tests
        yield from whole_value(text, label.holds, start, end)


def _bare(text: str, at: int, longest: int = _LONGEST_VALUE) -> Span | None:
    if not (found := _BARE.match(text, at, at + longest)):
        return None
    value = found[0].rstrip(".,;?").removesuffix("**")
    for opening, closing in ("()", "[]", "{}"):
        if opening not in value:
            value = value.rstrip(closing)
    return at, at + len(value)


def _quoted(text: str, at: int) -> Span | None:
    if not (opening := _OPENING.match(text, at)):
        return None
    inside = _until(opening[1] or _CLOSING[opening[2]]).match(text, opening.end())
    return inside.span() if inside else _bare(text, opening.end())  # the text was cut off


@lru_cache(maxsize=64)
def _until(quote: str) -> re.Pattern[str]:
    """JSON inside JSON escapes its quotes, and a quote inside the value has more backslashes still."""
    escape = re.escape("\\" * len(quote))
    return re.compile(
        rf"(?:{escape}(?:{escape}|{re.escape(quote)})|[^\r\n]){{0,8192}}?(?={re.escape(quote)})"
    )


def _items(text: str, label: Label, start: int, end: int) -> Iterator[Span]:
    """The texts in a list or an object."""
    key = None
    for item in _ITEM.finditer(text, start, end):
        if item[4] and text[start] == "{":
            return
        if item[3]:
            key = item[2]
        elif item[2] and (key is None or passes_down(label.name, key)):
            yield from whole_value(text, label.holds, *item.span(2))
