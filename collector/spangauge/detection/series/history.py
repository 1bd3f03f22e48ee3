"""Observations summed into blocks, which grow with age so that a long history fits in constant memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from operator import mul

import msgspec

MAX_BLOCKS = 64
FINENESS = 6.4
"""Of `most` blocks, one holds at most `FINENESS / most` of the observations that came after it."""

Observation = tuple[float, float, int, float]
"""The score, its time, how many runs it stands for, and the sum of their values as users see them."""


class Block(msgspec.Struct, array_like=True, gc=False):
    size: int = 0
    total: float = 0.0
    squares: float = 0.0
    runs: int = 0
    run_total: float = 0.0
    first_at: float = 0.0
    last_at: float = 0.0

    @classmethod
    def of(cls, observations: Sequence[Observation]) -> "Block":
        scores, times, runs, shown = zip(*observations, strict=True)
        squares = sum(map(mul, scores, scores))
        return cls(len(scores), sum(scores), squares, sum(runs), sum(shown), times[0], times[-1])

    @property
    def mean(self) -> float:
        return self.total / self.size

    @property
    def level(self) -> float:
        """The mean over runs, which is what the gauges show."""
        return self.run_total / self.runs

    @property
    def variance(self) -> float:
        """Counts one more observation at the far end of the scale: a spotless record is not certainty."""
        mean = self.mean
        return (max(0.0, self.squares - self.total * mean) + max(mean, 1 - mean) ** 2) / self.size

    @property
    def spread(self) -> float:
        """The variance as a share of what yes and no would have. Steadier scores are stronger evidence."""
        return min(1.0, self.variance / max(self.mean * (1 - self.mean), 1e-9))

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.variance / self.size)

    def shifted(self, change: float) -> "Block":
        """The same observations with `change` added to each score."""
        squares = self.squares + 2 * change * self.total + self.size * change**2
        return msgspec.structs.replace(self, total=self.total + self.size * change, squares=squares)

    def mirrored(self) -> "Block":
        """The same observations with each score turned upside down."""
        squares = self.size - 2 * self.total + self.squares
        return msgspec.structs.replace(self, total=self.size - self.total, squares=squares)

    def holding(self, among: "Block") -> "Block":
        """With further observations, which are no later than its own."""
        first_at = min(self.first_at, among.first_at)
        return msgspec.structs.replace(self + among, first_at=first_at, last_at=self.last_at)

    def __add__(self, later: "Block") -> "Block":
        return Block(
            self.size + later.size,
            self.total + later.total,
            self.squares + later.squares,
            self.runs + later.runs,
            self.run_total + later.run_total,
            self.first_at if self.size else later.first_at,
            later.last_at if later.size else self.last_at,
        )


def merged(blocks: Iterable[Block]) -> Block:
    return sum(blocks, Block())


def tails(blocks: Sequence[Block]) -> Iterator[tuple[int, Block]]:
    """Each position from the last to the first, with the sum of the blocks from there on."""
    tail = Block()
    for position in reversed(range(len(blocks))):
        tail = blocks[position] + tail
        yield position, tail


def coarsened(blocks: list[Block], most: int = MAX_BLOCKS) -> list[Block]:
    if len(blocks) <= most * 1.5:
        return blocks
    kept, later = [blocks[-1]], 0
    for block in reversed(blocks[:-1]):
        if len(kept) >= most or block.size + kept[-1].size <= FINENESS / most * later:
            kept[-1] = block + kept[-1]
        else:
            later += kept[-1].size
            kept.append(block)
    return kept[::-1]


def divergence(seen: float, supposed: float) -> float:
    """The evidence, in nats an observation, that a mean of `seen` gives against `supposed`."""
    supposed = min(max(supposed, 1e-6), 1 - 1e-6)
    seen = min(max(seen, 0.0), 1.0)  # allowing for a rhythm can push a mean off the scale
    pairs = ((seen, supposed), (1 - seen, 1 - supposed))
    return sum(share * math.log(share / other) for share, other in pairs if share > 1e-12)


def error_between(one: Block, other: Block) -> float:
    return math.hypot(one.standard_error, other.standard_error)


def evidence_of_difference(one: Block, other: Block) -> float:
    """The log-likelihood ratio of two levels against one."""
    both = one + other
    return sum(each.size * divergence(each.mean, both.mean) for each in (one, other)) / both.spread
