"""The bets that scores are below a norm. Each multiplies its wealth by `gain - loss * score`."""

import math
from collections.abc import Sequence

from spangauge.detection.series.history import Block
from spangauge.detection.series.norm import Norm

STAKES = (0.025, 0.085, 0.2, 0.42, 0.85)
"""The share of its wealth that a bet loses on a perfect score. Each suits a relative drop of that size."""
RARE_STAKE = 0.007
"""One more bet, placed near a perfect score."""
CAUTION = 0.9
"""How many standard errors below the baseline the bets are placed."""


def bets_against(norm: Norm) -> list[tuple[float, float]]:
    mean, least, caution = norm.level, norm.least_drop, CAUTION * norm.error + norm.slack
    bets = []
    for stake in (*STAKES, RARE_STAKE) if norm.is_near_perfect else STAKES:
        # Only a bet on a small drop could profit from one that is too small to matter.
        leeway = 0.5 * least**2 / max(stake * mean, least)
        level = mean - max(caution, leeway)
        loss = stake / (1 - level)
        bets.append((1 + loss * level, loss))
    return bets


def wealth_from(blocks: Sequence[Block], bet: tuple[float, float], dip: float, most: float) -> float:
    """The least that the bet would have won on these observations, whose scores have `dip` added."""
    (gain, loss), wealth = bet, 0.0
    on_pass, on_fail, limit = math.log(gain - loss), math.log(gain), math.log(most)
    for block in blocks:
        passes = min(block.size, max(0.0, block.total - dip * block.size))
        wealth = math.exp(min(limit, math.log1p(wealth) + passes * on_pass + (block.size - passes) * on_fail))
    return wealth
