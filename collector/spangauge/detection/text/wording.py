"""What is kept of a run's request and answer: hashes, never words."""

import math
import re
import struct
from collections.abc import Iterable
from itertools import pairwise
from zlib import crc32

import msgspec

from spangauge_scorers import Run

PAIR_BITS, QUESTION_BITS = 4096, 256
PAIR_CHARACTERS, QUESTION_CHARACTERS = 800, 120
STEM = 5
SAMPLED_RUNS, SAMPLE_PERIOD_S = 3000, 600.0
"""About this many runs of each agent are read in a period. For pairs, all agents share that number."""
MOST_AGENTS = 2000

# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, and Hangul joins its endings to the word.
_SYLLABIC = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKENS = re.compile(rf"[^\W\d{_SYLLABIC}]+|\d+|\S|\n").findall
_DIGITS = re.compile(r"\d+")
_ASCII_TOKENS = re.compile(rb"[A-Za-z_]+|[^0 \t\r\f\v]|(?<!0)0").findall  # one 0 stands for a whole number
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_IN_WORD = rf"[^\W{_SYLLABIC}]"
_STEMS = re.compile(rf"(?<!{_IN_WORD}){_IN_WORD}{{1,{STEM}}}|[{_SYLLABIC}]").findall


class Wording(msgspec.Struct, array_like=True, gc=False):
    """One run's text. A set has two bytes for each hash. It is empty for unknown or unsampled text."""

    answer: int
    question: bytes
    """The set of words with which the request begins."""
    answer_pairs: bytes = b""
    request_pairs: bytes = b""

    @classmethod
    def of(cls, run: Run, with_pairs: bool = True) -> "Wording | None":
        return cls.of_text(run.input or "", run.output or "", with_pairs)

    @classmethod
    def of_text(cls, request: str, answer: str, with_pairs: bool = True) -> "Wording | None":
        """None without an answer."""
        if not (answer := answer.strip()):
            return None
        stems = _STEMS(request[:QUESTION_CHARACTERS].casefold())
        question = _hashed(_encoded(stems), QUESTION_BITS) if stems else b""
        pairs = (_pairs(answer), _pairs(request)) if with_pairs else ()
        return cls(crc32(answer.encode(errors="replace")), question, *pairs)


class WordingSampler:
    """Reads every conversation while traffic is light, and a random share of them beyond that."""

    def __init__(self) -> None:
        self._runs: dict[tuple[str | None, ...], float] = {}
        self._faded_at = 0.0

    def take(self, run: Run, now: float) -> Wording | None:
        if (elapsed := abs(now - self._faded_at)) >= SAMPLE_PERIOD_S / 20:
            left = math.exp(-elapsed / SAMPLE_PERIOD_S)
            self._runs = {key: runs * left for key, runs in list(self._runs.items()) if runs * left > 0.5}
            self._faded_at = now
        agent: tuple[str | None, ...] = run.service_name, run.environment, run.agent
        if len(self._runs) >= MOST_AGENTS and agent not in self._runs:
            agent = ()
        runs = self._runs[agent] = self._runs.get(agent, 0.0) + 1
        # By hash, so that workers which see different turns of a conversation choose alike.
        lot = crc32((run.session_id or run.id).encode(errors="replace")) / 2**32
        if lot * runs >= SAMPLED_RUNS:
            return None
        return Wording.of(run, with_pairs=lot * runs * len(self._runs) < SAMPLED_RUNS)


def places_in(hashes: bytes) -> set[int]:
    """Reads a set of a `Wording`, or several that were joined."""
    return set(struct.unpack(f"<{len(hashes) // 2}H", hashes))


def as_bytes(places: Iterable[int]) -> bytes:
    """Takes distinct places. They are sorted, so that the order of the words is not kept."""
    ordered = sorted(places)
    return struct.pack(f"<{len(ordered)}H", *ordered)


def _pairs(text: str) -> bytes:
    """Neighbouring words and punctuation marks. A long text gives its start and its end."""
    if len(text) > PAIR_CHARACTERS:
        text = text[: PAIR_CHARACTERS // 2] + text[-PAIR_CHARACTERS // 2 :]
    if not (text := text.strip()):
        return b""
    if text.isascii():  # the same tokens, in a third of the time
        tokens = _ASCII_TOKENS(text.encode().translate(_DIGITS_AS_ZERO))
    else:
        tokens = _encoded(_TOKENS(_DIGITS.sub("0", text)))
    return _hashed(map(b" ".join, pairwise([b"", *tokens, b""])), PAIR_BITS)


def _encoded(tokens: list[str]) -> list[bytes]:
    """All at once. No token holds a space."""
    return " ".join(tokens).encode(errors="replace").split(b" ")


def _hashed(items: Iterable[bytes], bits: int) -> bytes:
    return as_bytes({crc32(item) % bits for item in items})
