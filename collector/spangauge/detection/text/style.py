"""Tests whether a stream of texts has begun to read differently.

Each text is scored for how much more it resembles the recent texts than the reference ones, and so is each
reference text, held out in its turn. With no change, the new text's rank among them is uniform whatever the
language or subject. The test bets that it ranks high.
"""

import math
import struct
import zlib
from collections.abc import Sequence
from functools import cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from spangauge.detection.text.wording import PAIR_BITS, as_bytes, places_in

WARM_UP = 24
MOST_REFERENCE = 48
FEWEST_RECENT, MOST_RECENT = 4, 20
FADING = 0.9
POWERS = (0.2, 0.4)
"""Each bet pays `power * rank ** (power - 1)`. Both lose on a slight change, which keeps the test quiet."""
SUSPICIOUS = 5.0
"""Above this wealth, recent texts stay out of the reference."""
YOUNG_THRESHOLD = 150.0
"""The threshold at `WARM_UP` texts. It grows with their cube, so early false alarms have a small sum."""
USUAL_RANK, RANK_MEMORY = 0.42, 20
MARKS = 32
SHUFFLES, SIGNIFICANCE = 200, 0.05
FEWEST_COMPARED = 3

Matrix = NDArray[np.float32]

_BLOCKS = PAIR_BITS // 256
_BLOCK_SIZES = struct.Struct(f"<{_BLOCKS}H")


class Text(msgspec.Struct, array_like=True, gc=False):
    """A conversation's set of pairs, in about a byte for each, and quick to read for many texts at once."""

    at: float
    turns: int
    low_bytes: bytes
    """Of the hashes, in their order."""
    block_sizes: bytes = b""
    """How many hashes have each high byte."""

    def __post_init__(self) -> None:
        if not self.block_sizes:  # an earlier format of saved state has a compressed bitmap
            bits = np.unpackbits(np.frombuffer(zlib.decompress(self.low_bytes), np.uint8), bitorder="little")
            self.low_bytes, self.block_sizes = _packed(as_bytes(np.flatnonzero(bits).tolist()))

    @classmethod
    def of(cls, at: float, turns: Sequence[bytes]) -> "Text":
        return cls(at, len(turns), *_packed(as_bytes(places_in(b"".join(turns))) if turns[1:] else turns[0]))


class Shift(msgspec.Struct, array_like=True):
    started_at: float
    marks: list[int]
    """The hashes of the pairs that became most common."""
    baseline: float
    current: float
    """The levels are marks per run. As in a `Text`, a mark counts once in a conversation."""
    rank: float = 0.0
    """The mean rank of recent texts. It returns to a half when the old style does."""
    age: int = 0


class StyleTest(msgspec.Struct):
    reference: list[Text] = []
    recent: list[Text] = []
    seen: int = 0
    wealth: list[float] = []
    log_gains: list[float] = []
    """What each of the latest texts has won."""
    shift: Shift | None = None

    def observe(self, at: float, turns: Sequence[bytes], threshold: float, caution: float = 1.0) -> None:
        """Takes the sets of pairs of one conversation's turns. `caution` raises the young threshold."""
        text = Text.of(at, turns)
        self.seen += 1
        rank = self._rank(text) if self.seen > WARM_UP else None
        self.recent.append(text)
        if rank is not None and self.shift:
            self._follow(self.shift, rank, turns)
        elif rank is not None:
            self._bet(rank, min(threshold, caution * YOUNG_THRESHOLD * (self.seen / WARM_UP) ** 3))
        if self.shift:
            del self.recent[:-MOST_RECENT]
            return
        kept = MOST_RECENT if sum(self.wealth) > SUSPICIOUS * len(POWERS) else FEWEST_RECENT
        self.reference = [*self.reference, *self.recent[:-kept]][-MOST_REFERENCE:]
        del self.recent[:-kept]

    def accept(self) -> None:
        """Makes the texts since the change the reference."""
        since = self.shift.started_at if self.shift else -math.inf
        self.reference, self.recent = [], [each for each in self.recent if each.at >= since]
        self.seen, self.shift = len(self.recent), None

    def differs_since(self, at: float) -> bool | None:
        """A permutation test at a known time, far keener than the bets. None if texts are too few."""
        texts = [*self.reference, *self.recent]
        is_after = np.array([each.at >= at for each in texts], np.float32)
        if not FEWEST_COMPARED <= is_after.sum() <= len(texts) - FEWEST_COMPARED:
            return None
        rows = _matrix(texts)
        rows /= np.sqrt(rows.sum(1, keepdims=True))
        likeness = np.einsum("if,jf->ij", rows, rows)
        np.fill_diagonal(likeness, 0)
        sides = np.tile(is_after - is_after.mean(), (SHUFFLES, 1))
        sides[1:] = np.random.default_rng(0).permuted(sides[1:], axis=1)
        apart = np.einsum("si,ij,sj->s", sides, likeness, sides)
        return bool((apart >= apart[0] - 1e-4).mean() <= SIGNIFICANCE)

    def _rank(self, text: Text) -> float:
        """From 0 to 1. Low if the text is more like the recent ones than the reference texts are."""
        pool = len(self.reference) + 1
        texts = [*self.reference, text, *self.recent]
        sizes = np.array([len(each.low_bytes) for each in texts])
        ends, places = sizes.cumsum(), _places(texts)
        pooled, recent = places[: ends[pool - 1]], places[ends[pool - 1] :]
        # A text is scored only on pairs that it has, so holding it out takes one from each count.
        usual = (np.bincount(pooled)[pooled] - 0.5) / pool
        lately = np.bincount(recent, _weights(len(self.recent)).repeat(sizes[pool:]), PAIR_BITS)[pooled]
        totals = np.add.reduceat((lately - usual) / np.sqrt(usual), (ends - sizes)[:pool])
        scores = totals / np.sqrt(sizes[:pool])
        own = float(scores[-1])
        margin = 1e-8 + 1e-5 * abs(own)  # a text within it ties, and counts as half
        return (
            int(np.count_nonzero(scores > own + margin) + np.count_nonzero(scores >= own - margin)) / 2 / pool
        )

    def _bet(self, rank: float, threshold: float) -> None:
        gains = [power * rank ** (power - 1) for power in POWERS]
        held = self.wealth or [0.0] * len(POWERS)
        self.wealth = [(each + 1) * gain for each, gain in zip(held, gains, strict=True)]
        self.log_gains = [*self.log_gains, math.log(gains[-1])][-len(self.recent) :]
        if sum(self.wealth) > threshold * len(POWERS):
            # The first changed text wins nothing, since no recent one is like it yet.
            count = int(np.argmax(np.cumsum(self.log_gains[::-1]))) + 2
            self.shift = _shift(self.reference, self.recent[-count:])
            self.wealth, self.log_gains = [], []

    def _follow(self, shift: Shift, rank: float, turns: Sequence[bytes]) -> None:
        shift.age += 1
        shift.rank += (rank - shift.rank) / RANK_MEMORY
        level = count_marks(b"".join(turns), shift.marks) / len(turns)
        shift.current += (level - shift.current) / min(shift.age + FEWEST_RECENT, RANK_MEMORY)
        if shift.rank > USUAL_RANK:
            self.shift, self.recent = None, self.recent[-FEWEST_RECENT:]


def count_marks(pairs: bytes, marks: Sequence[int]) -> int:
    return len(places_in(pairs).intersection(marks))


def _shift(before: list[Text], after: list[Text]) -> Shift:
    old, new = _matrix(before), _matrix(after)
    marks = np.argsort((old.mean(0) - new.mean(0)) / np.sqrt(old.mean(0) + 0.05), kind="stable")[:MARKS]
    baseline, current = (
        float(rows[:, marks].sum()) / sum(each.turns for each in texts)
        for rows, texts in ((old, before), (new, after))
    )
    return Shift(min(each.at for each in after), marks.tolist(), baseline, current)


@cache
def _weights(count: int) -> NDArray[np.float64]:
    """Of the recent texts, oldest first."""
    fading = FADING ** np.arange(count, dtype=np.float64)[::-1]
    return fading / float(fading.sum())


def _packed(hashes: bytes) -> tuple[bytes, bytes]:
    return hashes[::2], _BLOCK_SIZES.pack(*map(hashes[1::2].count, range(_BLOCKS)))


def _places(texts: Sequence[Text]) -> NDArray[np.intp]:
    """The hashes of one text after another."""
    sizes = np.frombuffer(b"".join([each.block_sizes for each in texts]), "<u2")
    low_bytes = np.frombuffer(b"".join([each.low_bytes for each in texts]), np.uint8)
    return _block_starts(len(texts)).repeat(sizes) + low_bytes


@cache
def _block_starts(texts: int) -> NDArray[np.intp]:
    return np.tile(np.arange(0, PAIR_BITS, 256), texts)


def _matrix(texts: Sequence[Text]) -> Matrix:
    rows = np.zeros((len(texts), PAIR_BITS), np.float32)
    rows[np.arange(len(texts)).repeat([len(each.low_bytes) for each in texts]), _places(texts)] = 1
    return rows
