"""The versions of an agent's scorers. Each has its own signal, because their scores cannot be compared."""

from collections.abc import Collection

import msgspec

from spangauge.detection.series.signal import Signal
from spangauge.detection.watcher import Score, key_for

RETIRED_AFTER = 50
"""A scorer's version is over after this many scores in a row from others. A roll-out mixes versions."""


class Versioned(msgspec.Struct, array_like=True):
    scorer: str
    version: str
    signal: Signal
    outscored: int = 0


def key_of(score: Score) -> str:
    return key_for(score.scorer, score.version)


def note_version(score: Score, versions: dict[str, Versioned], latest: dict[str, str]) -> list[Versioned]:
    """Makes the score's version its scorer's latest. Removes and returns those that are now over."""
    key = key_of(score)
    if latest.get(score.scorer) != key:
        latest[score.scorer] = key
        versions.setdefault(key, Versioned(score.scorer, score.version, Signal.watching(1)))
    if len(versions) <= len(latest):
        return []
    its_own = {each_key: each for each_key, each in versions.items() if each.scorer == score.scorer}
    for each_key, each in its_own.items():
        each.outscored = 0 if each_key == key else each.outscored + 1
    return [versions.pop(each_key) for each_key, each in its_own.items() if each.outscored >= RETIRED_AFTER]


def is_among(version: str, configured: Collection[str]) -> bool:
    return not version or version.partition("@")[0] in configured
