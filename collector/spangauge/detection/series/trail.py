"""A detector's healthy observations, packed into bytes because a monitor holds tens of thousands of these."""

import struct
from collections.abc import Iterable

import msgspec

from spangauge.detection.series.history import Block, Observation, coarsened, merged

LEARNED_BLOCKS = 24
BLOCKS_PER_REVIEW = 4
_BLOCK = struct.Struct("<fffffdd")
_SIZE = struct.Struct(f"<f{_BLOCK.size - 4}x")
_OBSERVATION = struct.Struct("<fdId")


def _packed(blocks: Iterable[Block]) -> bytes:
    return b"".join(_BLOCK.pack(*msgspec.structs.astuple(block)) for block in blocks)


def _blocks(packed: bytes) -> list[Block]:
    return [
        Block(int(size), total, squares, int(runs), run_total, first_at, last_at)
        for size, total, squares, runs, run_total, first_at, last_at in _BLOCK.iter_unpack(packed)
    ]


class Trail(msgspec.Struct, array_like=True, gc=False):
    """From old to new: blocks that the baseline has seen, blocks held back, and single observations."""

    learned: bytes = b""
    lagging: bytes = b""
    fresh: bytes = b""
    read: int = 0
    """How many of the fresh observations `unread` has given."""

    @classmethod
    def of(cls, learned: list[Block], lagging: Iterable[Block] = ()) -> "Trail":
        return cls(_packed(coarsened(learned, LEARNED_BLOCKS)), _packed(lagging))

    def add(self, score: float, at: float, runs: int, total: float) -> int:
        """Returns how many observations are fresh."""
        self.fresh += _OBSERVATION.pack(score, at, runs, total)
        return len(self.fresh) // _OBSERVATION.size

    def hold_back(self, blocks: Iterable[Block]) -> None:
        self.lagging += _packed(blocks)

    def learned_blocks(self) -> list[Block]:
        return _blocks(self.learned)

    def blocks(self) -> list[Block]:
        return self.learned_blocks() + self.lagging_blocks() + self.fresh_blocks()

    def lagging_blocks(self) -> list[Block]:
        return _blocks(self.lagging)

    def fresh_blocks(self) -> list[Block]:
        return [Block.of([each]) for each in self._observations()]

    def unread(self) -> list[Block]:
        """The fresh observations that were added since the last call."""
        start, self.read = self.read, len(self.fresh) // _OBSERVATION.size
        return [
            Block.of([each]) for each in _OBSERVATION.iter_unpack(self.fresh[start * _OBSERVATION.size :])
        ]

    def clear_fresh(self) -> None:
        self.fresh, self.read = b"", 0

    def rewrite(self, learned: list[Block], lagging: list[Block], fresh: list[Block]) -> None:
        """Takes its own blocks back, some of which have lost or gained observations."""
        self.learned, self.lagging = (_packed(each for each in of if each.size) for of in (learned, lagging))
        self.fresh, self.read = b"", sum(block.size for block in fresh)
        for block in fresh:
            for _ in range(block.size):
                self.add(block.mean, block.first_at, block.runs // block.size, block.run_total / block.size)

    def fresh_block(self) -> Block:
        return Block.of(self._observations()) if self.fresh else Block()

    def ripen(self, learned_size: int, max_lag: float, lag_share: float) -> tuple[Block, int]:
        """Returns the observations that have now been held back for long enough, and how many still are."""
        fresh = self._observations()
        step = max(4, len(fresh) // BLOCKS_PER_REVIEW)
        lagging = self.lagging + _packed(Block.of(fresh[at : at + step]) for at in range(0, len(fresh), step))
        sizes = [int(size) for (size,) in _SIZE.iter_unpack(lagging)]
        held, ripe = sum(sizes), 0
        lag = min(max_lag, lag_share * (learned_size + held))
        while held - sizes[ripe] >= lag:
            held -= sizes[ripe]
            ripe += 1
        block = merged(_blocks(lagging[: ripe * _BLOCK.size]))
        self.lagging, self.fresh, self.read = lagging[ripe * _BLOCK.size :], b"", 0
        if ripe:
            self.learned += _packed([block])
            if len(self.learned) > 1.5 * LEARNED_BLOCKS * _BLOCK.size:
                self.learned = _packed(coarsened(self.learned_blocks(), LEARNED_BLOCKS))
        return block, held

    def shift(self, change: float) -> None:
        """Adds `change` to every score."""
        self.learned = _packed(block.shifted(change) for block in _blocks(self.learned))
        self.lagging = _packed(block.shifted(change) for block in _blocks(self.lagging))
        self.fresh = b"".join(
            _OBSERVATION.pack(score + change, *rest) for score, *rest in self._observations()
        )

    def _observations(self) -> list[Observation]:
        return list(_OBSERVATION.iter_unpack(self.fresh))
