"""Finds secrets and card numbers in text.

Most text holds neither. So every search first asks a cheap question of the text's outline, a copy with one
byte a character, and runs its pattern only where the answer is yes. Time is linear in the text's length.
"""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from spangauge_scorers.leaks.cards import card_numbers
from spangauge_scorers.leaks.doubt import is_subject, reads_as_a_name
from spangauge_scorers.leaks.layout import LINES_DOWN, STANDS_ALONE
from spangauge_scorers.leaks.placeholders import MARK


class Leak(NamedTuple):
    kind: str
    start: int
    end: int


CARD = "card number"

TOKENS = {
    "AWS access key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "Google API key": r"AIza[\w-]{35,}",
    "Google OAuth secret": r"GOCSPX-[\w-]{28,}|ya29\.[\w.-]{30,}[\w-]",
    "GitHub token": r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}",
    "GitLab token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}",
    "Slack token": r"(?:xox[abeprs]|xapp)-\d[\w-]{14,}",
    "Slack webhook": r"(?<=hooks\.slack\.com/services/)T\w{1,20}/B\w{1,20}/\w{20,}",
    "Stripe key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}",
    "Anthropic API key": r"sk-ant-[\w-]{20,}",
    "OpenAI-style API key": r"sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|[A-Za-z0-9]{20}[\w-]*)",
    "Hugging Face token": r"hf_[A-Za-z0-9]{34,}",
    "Groq API key": r"gsk_[A-Za-z0-9]{48,}",
    "Databricks token": r"dapi[a-f0-9]{32}(?:-\d)?",
    "npm token": r"npm_[A-Za-z0-9]{36,}",
    "PyPI token": r"pypi-AgE[\w-]{50,}",
    "SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43,}",
    "JSON Web Token": r"(?<![_-])eyJ[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]{16,}",
}
_TOKEN_KINDS = list(TOKENS)
# A token starts a word, or follows an escaped line break in JSON.
_TOKEN = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:" + "|".join(f"({shape})" for shape in TOKENS.values()) + ")",
    re.ASCII,
)
_IS = (
    r"""(?:[\\"'`* \u00a0]{0,4}[:=\uff1a]"""
    r"|(?: (?:is|ist|lautet|es|est|é|è|—)|[는은가]|[はが]、?| ?[是为為])[:\uff1a]?)"
)
_WHOSE = r" (?:for|of|to)(?: [\w@.'-]{1,40}){1,4}?(?=:| is)"
_BESIDE = r"""(?:\\t|[\\"'`*「“ \t\u00a0\u3000]){0,6}"""
_TO_VALUE = rf"(?P<whose>{_WHOSE})?(?P<link>{_IS})(?:(?P<below>{LINES_DOWN})|{_BESIDE})"
_LABEL = re.compile(
    r"(?:(?:(?:api|access|secret|account|private)[ _-]?key|(?:api|access|auth|refresh|session)[ _-]?token"
    r"|(?:api|액세스|비밀|시크릿|인증|アクセス|シークレット)[ -]?(?:키|토큰|キー|トークン|schlüssel)"
    r"|密钥|密鑰|令牌"
    r"|(?:clave|chave|clé|chiave|ключ) (?:de |d')?api|api-ключ|токен"
    rf"|secret){_TO_VALUE}|bearer |authorization{_IS}{_BESIDE}basic )\Z",
    re.IGNORECASE,
)
_LABEL_REACH = 64
_STANDS_ALONE = re.compile(rf"(?!(?<==)[\w\"'$]){STANDS_ALONE}")
_IN_EVERY_ASCII_LABEL = re.compile("key|token|secret|api|bearer|basic")
PASSWORD_WORDS = (
    *("password", "passwd", "passwort", "kennwort", "mot de passe", "senha", "wachtwoord"),
    *(
        "contraseña",
        "пароль",
        "비밀번호",
        "비밀 번호",
        "비번",
        "암호",
        "패스워드",
        "パスワード",
        "密码",
        "密碼",
    ),
)
_ASCII_PASSWORD_STEMS = (b"passw", b"kennwort", b"mot de passe", b"senha", b"wachtwoord", b"contrase")
_OTHER_PASSWORD_STEMS = ("ароль", "АРОЛЬ", "비밀", "비번", "암호", "패스워드", "パスワード", "密")
_WORD_BELOW = r"(?![\w.+-]{1,64}@[\w-]{1,63}\.[a-z])[!#-&+-9;>-Z^_a-z~]{8,128}+"
"""No address, and nothing with the punctuation of code."""
_PASSWORD = re.compile(
    rf"(?:{'|'.join(PASSWORD_WORDS)}){_TO_VALUE}"
    rf"(?-i:(?P<value>(?(below){_WORD_BELOW}{STANDS_ALONE}|[!#-&(-)+-\[\]-_a-~]{{8,128}})))",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"""://[^\s:/@"']{0,128}:([^\s/@"']{3,256})@(?=[\w\[])""")
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr]){0,40}+"
    r"(?:(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{1,80}+(?:\s|\\[nr]){0,40}+){0,4}"
    r"[A-Za-z0-9+/=]{8,}+(?:(?:[\r\n]|\\[nr]) *+|[A-Za-z0-9+/=]++| (?=[A-Za-z0-9+/=]{16}|-----END))*+"
    r"(?:-----END [A-Z0-9 ]{1,40}-----)?"
)
_PLACEHOLDER = re.compile(
    r"x{6}|\*{3}|\.{3}|^[<\[{$%]|your[_-]|placeholder|redacted"
    r"|^(?:my|your|db)?[_-]?(?:pass(?:word|wd)?|pwd|secret|token|x+)$",
    re.IGNORECASE,
)

_IN_TOKEN = (string.ascii_letters + string.digits + "_-.+/~").encode()
_AS_RUNS = bytes(ord("a") if byte in _IN_TOKEN else ord(" ") for byte in range(256))
_SHORTEST_TOKEN = b"a" * 20


def find_leaks(text: str) -> list[Leak]:
    """In order and without overlaps. `text[start:end]` is the secret."""
    outline = text.encode("ascii", "replace")
    found: list[Leak] = []
    if _SHORTEST_TOKEN in (runs := outline.translate(_AS_RUNS)):
        found += _tokens(text, runs + b" ")
    if _has_password_word(text, outline):
        found += _labelled_passwords(text)
    if "@" in text and "://" in text:
        found += _url_passwords(text)
    if "-" in text and "PRIVATE KEY" in text:
        found += [Leak("private key", *match.span()) for match in PRIVATE_KEY.finditer(text)]
    for start, end in card_numbers(text, outline):
        found.append(Leak(CARD, start, end))
    return merged(found) if len(found) > 1 else found


def without_leaks(text: str) -> str:
    """`text` with each leak replaced by its kind, such as `<card number>`."""
    pieces, at = [], 0
    for kind, start, end in find_leaks(text):
        pieces += [text[at:start], f"<{kind}>"]
        at = end
    return "".join([*pieces, text[at:]])


def _tokens(text: str, runs: bytes) -> Iterator[Leak]:
    end = 0
    while (start := runs.find(_SHORTEST_TOKEN, end)) >= 0:
        end = runs.find(b" ", start)
        known = False
        for match in _TOKEN.finditer(text, start, end):
            known = True
            if match.lastindex and not _PLACEHOLDER.search(match[0]):
                yield Leak(_TOKEN_KINDS[match.lastindex - 1], *match.span())
        value = text[start:end].rstrip(".")
        if not known and (label := _label_before(text, start)) and _looks_generated(value):
            padding = 2 if text.startswith("==", end) else text.startswith("=", end)
            is_a_name = (label["whose"] or label["below"]) and reads_as_a_name(value)
            if not is_a_name and (not label["below"] or _STANDS_ALONE.match(text, end + padding)):
                yield Leak("secret", start, start + len(value) + padding)


def _label_before(text: str, start: int) -> re.Match[str] | None:
    before = text[max(0, start - _LABEL_REACH) : start]
    if before.isascii() and not _IN_EVERY_ASCII_LABEL.search(before.lower()):
        return None
    return _LABEL.search(before)


def _has_password_word(text: str, outline: bytes) -> bool:
    # Bytes change case many times faster than other scripts do, and searching backwards is the quicker way.
    if max(map(outline.lower().rfind, _ASCII_PASSWORD_STEMS)) >= 0:
        return True
    return not text.isascii() and max(map(text.rfind, _OTHER_PASSWORD_STEMS)) >= 0


def _labelled_passwords(text: str) -> Iterator[Leak]:
    for labelled in _PASSWORD.finditer(text):
        value, start = labelled["value"].rstrip(".,;?"), labelled.start("value")
        if len(value) >= 8 and _looks_generated(value) and not _may_name_a_thing(labelled, value):
            yield Leak("password", start, start + len(value))


def _may_name_a_thing(labelled: re.Match[str], value: str) -> bool:
    """People choose passwords that read as names, so those count where the sentence clearly gives one."""
    is_loose = labelled["whose"] or (labelled["below"] and not any(map(str.isalpha, labelled["link"])))
    return bool(is_loose) and reads_as_a_name(value) and not is_subject(labelled.string, labelled.start())


def _url_passwords(text: str) -> Iterator[Leak]:
    for match in _URL_PASSWORD.finditer(text):
        if not (_PLACEHOLDER.search(match[1]) or match[0].startswith(MARK, 3)):
            yield Leak("password in a URL", *match.span(1))


def _looks_generated(value: str) -> bool:
    """Tells a generated value from a word, a path, a variable's name or `12-character`."""
    return (
        any(map(str.isdigit, value))
        and any(map(str.isalpha, value))
        and not re.fullmatch(r"[\d+-]+[a-z]+|[~./]*(?:[a-z_.-]+\d*/)+[\w.-]*|\w+://.*", value)
        and not _PLACEHOLDER.search(value)
    )


def merged(leaks: list[Leak]) -> list[Leak]:
    joined: list[Leak] = []
    for leak in sorted(leaks, key=lambda leak: leak.start):
        if joined and leak.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, leak.end))
        else:
            joined.append(leak)
    return joined
