"""What a `Watch` gives to those that watch an agent's runs for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol, TypeVar

import msgspec

from spangauge.detection.behaviour.behaviour import Conduct


@dataclass(frozen=True, slots=True)
class Sensitivity:
    false_alarms_per_month: float = 0.1
    min_drop: float = 0.02
    conversation_gap: float = 300.0
    drift: bool = True


class Score(Protocol):
    scorer: str
    score: float
    version: str


S = TypeVar("S", bound=Score)


@lru_cache(maxsize=1024)
def key_for(scorer: str, version: str) -> str:
    """Thousands of open conversations then share one string."""
    return f"{scorer}\n{version}"


class Scoresheet(list[S]):
    """A run's scores, and the ways in which detection looks them up. Runs with equal scores can share one."""

    __slots__ = ("by_key", "by_scorer", "versions")

    def __init__(self, scores: Iterable[S]) -> None:
        super().__init__(scores)
        self.by_key = {key_for(each.scorer, each.version): each.score for each in self}
        self.by_scorer = {each.scorer: each.score for each in self}
        self.versions = {each.scorer: each.version for each in self}


class WatchedTurn(msgspec.Struct, gc=False):
    """One run, or further scores for one."""

    scores: Scoresheet[Score]
    conduct: Conduct | None
    """None if the scores came after the run had closed."""
    session_id: str | None
    at: float
    """When the run ended, with a sender's wrong clock set right."""
    slices: Mapping[str, str]
