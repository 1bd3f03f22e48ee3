"""The stretch at the end of some observations that looks most like a drop."""

from typing import NamedTuple

from spangauge.detection.series.bets import bets_against, wealth_from
from spangauge.detection.series.history import Block, divergence, tails
from spangauge.detection.series.norm import Norm


class Drop(NamedTuple):
    blocks: list[Block]
    """All that were searched."""
    position: int
    since: Block
    """The sum of the blocks from `position` on."""

    @classmethod
    def likeliest(cls, blocks: list[Block], healthy: Block, norm: Norm) -> "Drop":
        ceiling = healthy.mean - healthy.standard_error / 2 - norm.slack
        position, since = max(
            tails(blocks), key=lambda tail: tail[1].size * divergence(min(tail[1].mean, ceiling), ceiling)
        )
        return cls(blocks, position, since)

    def would_alarm(self, norm: Norm, dip: float, threshold: float) -> bool:
        """Whether the bets would have raised an alarm, had the observations come in this order."""
        bets, blocks = bets_against(norm), self.blocks[self.position :]
        needed = threshold * len(bets)
        return sum(wealth_from(blocks, bet, dip, 2 * needed) for bet in bets) > needed

    def matters(self, healthy: Block, norm: Norm) -> bool:
        """The stretch was picked for looking bad, so its drop is overstated."""
        return healthy.mean - self.since.mean - self.since.standard_error >= norm.margin
