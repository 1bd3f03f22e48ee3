"""ROUGE-1 for any script. Tokens and scores equal those of ADK's `RougeEvaluator`."""

import re
import unicodedata
from collections import Counter

import msgspec

from spangauge_scorers.answers.stemming import stem
from spangauge_scorers.core.memo import Memo

# Han, kana and Hangul: each character is a token.
_SYLLABIC = re.compile("[\u4e00-\u9fff\u3040-\u30ff\uac00-\ud7af]")
# Thai, Lao, Myanmar and Khmer: a token is a letter with its marks.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
_END_OF_CLUSTER = re.compile(rf"({_UNSPACED.pattern})(?=\w)")


class _Spacing(dict[int, str]):
    """A table for `str.translate` that puts spaces between tokens. It fills as characters are met."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        is_mark = unicodedata.category(char).startswith("M")
        if not (is_mark or char.isalnum()):
            spaced = " "
        elif _SYLLABIC.match(char):
            spaced = f" {char} "
        elif _UNSPACED.match(char) and not is_mark:
            spaced = f" {char}"
        else:
            spaced = char
        if len(self) < 16_384:
            self[code] = spaced
        return spaced


_SPACING = _Spacing()
_ASCII_SPACING = "".join(_SPACING[code].lower() for code in range(128)).encode().ljust(256)


class Rouge(msgspec.Struct, frozen=True, gc=False):
    f_measure: float
    precision: float
    recall: float


def rouge_1(reference: str, response: str) -> Rouge:
    wanted, wanted_total = _REFERENCES[reference]
    got = _tokens(_words(response))
    unmatched, overlap = wanted.copy(), 0
    for token in got:
        if left := unmatched.get(token):
            unmatched[token] = left - 1
            overlap += 1
    if not overlap:
        return Rouge(0.0, 0.0, 0.0)
    precision, recall = overlap / len(got), overlap / wanted_total
    # In this form the result is the very float that ADK gives, which matters at a threshold.
    return Rouge(2 * precision * recall / (precision + recall), precision, recall)


def missing_words(reference: str, response: str) -> list[str]:
    """The words of the reference that the response does not have at all."""
    words, got = list(dict.fromkeys(_words(reference))), set(_tokens(_words(response)))
    return [word for word, token in zip(words, _tokens(words), strict=True) if token not in got]


def _words(text: str) -> list[str]:
    if text.isascii():  # Bytes are translated several times faster.
        return text.encode().translate(_ASCII_SPACING).decode().split()
    spaced = unicodedata.normalize("NFKC", text).lower().translate(_SPACING)
    if not spaced.isascii():
        spaced = _END_OF_CLUSTER.sub(r"\1 ", spaced)
    return spaced.split()


class _Tokens(Memo[str, str]):
    def __missing__(self, word: str) -> str:
        # No rule of the stemmer applies to a word that ends in a digit, so ids stay out of the caches.
        return word if word[-1].isdigit() else super().__missing__(word)


def _token(word: str) -> str:
    return stem(word) if len(word) > 3 and word.isascii() else word


_TOKENS = _Tokens(_token, max_keys=16_384, max_length=2**18)


def _tokens(words: list[str]) -> list[str]:
    return list(map(_TOKENS.__getitem__, words))


def _counted(reference: str) -> tuple[dict[str, int], int]:
    tokens = _tokens(_words(reference))
    return dict(Counter(tokens)), len(tokens)


_REFERENCES = Memo(_counted, max_keys=4096, max_length=2**18)
