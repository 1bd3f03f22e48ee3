"""Finds a secret by its looks, in the sentence that names it. People and models word that in endless ways."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from operator import attrgetter

from spangauge.scoring.privacy.cues import Label
from spangauge.scoring.privacy.labelled import Span
from spangauge.scoring.privacy.names import Holds
from spangauge_scorers.leaks.doubt import reads_as_a_name
from spangauge_scorers.leaks.layout import LINES_DOWN, STANDS_ALONE
from spangauge_scorers.leaks.secrets import PASSWORD_WORDS, Leak, merged

_REACH_BEFORE, _REACH_AFTER, _LONGEST = 60, 160, 256
_NEAREST_LABELS = 3
_SENTENCE_END = re.compile(
    r"""[\r\n。]|\\{1,8}+[nr]|(?<![.\d])[.?]\s|\\{0,15}+["'](?:[,:] ?\\*["'\[{]|[\]}])"""
)
"""Also the end of a line, or of a string in JSON."""
_BELOW = re.compile(rf"\.?(?:```)?{LINES_DOWN}(?:\d\. )?")
_STANDS_ALONE = re.compile(STANDS_ALONE)
_IN_WORD = r"[!#-&*+\--:=?-Z^_a-z~]"
_WORD = re.compile(
    rf"(?:(?<!{_IN_WORD})(?<!\\)|(?<=\\[nrt])|(?<=\\u....))(?={_IN_WORD}{{0,{_LONGEST}}}?\d)"
    rf"{_IN_WORD}{{8,{_LONGEST}}}+"
)
"""One with a digit. Few sentences have any."""
_EMPHASIS = "*_.:?-"

_PASSWORD = re.compile(
    r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z!#$%^&*])(?!(?:[A-Z]{1,2}[a-z]{3,}+\d{0,2})+(?<!\d)\Z)[^/:=]{8,128}"
)
"""Letters and digits, with both cases or a symbol. Not a name from source code, such as `Base64Encoder`."""
_TOKEN = re.compile(r"(?=.*\d.*\d)(?=.*[a-z])(?=.*[A-Z])(?!.*[a-z]{7})[A-Za-z0-9]{16,}|[a-f\d]{32,}")
_BASE64 = re.compile(
    r"(?![a-z]{2,}[_-])(?=.*[a-z])(?=.*[A-Z])(?!.*[a-z]{9})(?:[\w-]{22,}|[^\W_][\w+/]{21,}={0,2})"
)
"""In either alphabet. Not a path, or an id that tells its type, such as `req_…`."""
_NAME = re.compile(r"[\w+-]*(?:\.[A-Za-z]{2}|@[\w-]+\.|-[a-z]{3,}\b|\.\d+\.|[a-z]{3}_|[A-Z]{3}_)")
"""An address, a file, a version or a variable."""
_PASSWORD_WORDS = (*PASSWORD_WORDS, "passwords", "passphrase", "pwd", "credentials")
"""Beside `secret` or `pass`, or a variable's name, such a word is usually something else."""


def values_near(text: str, labels: Iterable[Label]) -> Iterator[Span]:
    """The words of a label's sentence that look like its secret, and such a word alone on the next line."""
    names = [each for each in labels if each.holds in (Holds.PASSWORD, Holds.TOKEN) and not each.is_doubtful]
    reaches = [Leak("", each.start - _REACH_BEFORE, each.end + _REACH_AFTER + _LONGEST) for each in names]
    for _, start, end in merged(reaches):
        for word in _WORD.finditer(text, max(0, start), end):
            value, after = word[0].strip(_EMPHASIS), bisect(names, word.start(), key=attrgetter("start"))
            for label in names[max(0, after - _NEAREST_LABELS) : after + _NEAREST_LABELS]:
                if _fits(label, value) and _belongs_to(text, label, *word.span()):
                    yield (at := text.index(value, word.start())), at + len(value)
                    break


def _fits(label: Label, value: str) -> bool:
    if _TOKEN.fullmatch(value) or (_BASE64.fullmatch(value) and not reads_as_a_name(value)):
        return True
    names_a_password = label.name.strip(_EMPHASIS).lower() in _PASSWORD_WORDS
    return bool(names_a_password and _PASSWORD.fullmatch(value) and not _NAME.match(value))


def _belongs_to(text: str, label: Label, start: int, end: int) -> bool:
    if end <= label.start:
        return label.start - end < _REACH_BEFORE and not _SENTENCE_END.search(text, end - 1, label.start)
    if not label.end <= start < label.end + _REACH_AFTER:
        return False
    if not (stop := _SENTENCE_END.search(text, label.end, start)):
        return True
    below = _BELOW.match(text, stop.start())
    return bool(below and start <= below.end() < end and _STANDS_ALONE.match(text, end))
