"""What an agent does, as signals from 0 to 1 that a detector can watch in either direction."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from spangauge.detection.behaviour.measures import MEASURES, SIZES, is_whole
from spangauge_scorers import Run

CALIBRATION_SIZE = 30
WATCHED_TOOLS = 5
TOOL_MIX, OTHER_TOOLS = "tool_mix:", "__other__"
MAX_SIGNALS = 1 + len(SIZES) + WATCHED_TOOLS + 1
MIN_SHARE_CHANGE = 0.05
MIN_SIZE_CHANGE = 0.1
"""Sizes are mapped onto 0 to 1. On that scale, this is about a quarter of a typical size."""

# Measures share a conversation's tallies with the scorers, whose names cannot start with a space.
TOOL_USE, _CALLS, TOOL = " tool_use", " calls", " tool "
_SIZES = {f" {name}": name for name in SIZES}
_SHARES = {TOOL_USE, *(key for key, name in _SIZES.items() if MEASURES[name].is_share)}

_SIZE_READERS = [MEASURES[name].of for name in SIZES]

Tallies = Mapping[str, Sequence[float]]


def is_share(key: str) -> bool:
    """Whether each turn adds from 0 to 1 to the tally of this key."""
    return key in _SHARES or not key.startswith(" ")


_Fields: Any = msgspec.defstruct(
    "_Fields",
    [("tools", list[str] | None, None), *((name, float | None, None) for name in SIZES)],
    array_like=True,
    gc=False,
)


class Conduct(_Fields):  # type: ignore[misc]
    """One run's behaviour: the `tools` that it called, then each of the `SIZES`. None is unknown."""

    @classmethod
    def of(cls, run: Run) -> "Conduct":
        tools = [call.name for call in run.all_tool_calls()] if is_whole(run) else None
        return cls(tools, *[read(run) for read in _SIZE_READERS])

    def reading(self, signal: str, watched_tools: Sequence[str]) -> tuple[float, float] | None:
        """The run's value of a drift signal, and its weight. None if it has none."""
        if signal in SIZES:
            return None if (size := getattr(self, signal)) is None else (size, 1)
        if (tools := self.tools) is None:
            return None
        if signal == "tool_use":
            return float(bool(tools)), 1
        if not (tools and signal.startswith(TOOL_MIX)):
            return None
        tool = signal.removeprefix(TOOL_MIX)
        calls = sum(each not in watched_tools for each in tools) if tool == OTHER_TOOLS else tools.count(tool)
        return calls / len(tools), len(tools)

    def measures(self, scores: Mapping[str, float] = {}) -> dict[str, float]:
        """By their keys in a conversation's tallies, after the `scores`."""
        found = dict(scores)
        for key, name in _SIZES.items():
            if (size := getattr(self, name)) is not None:
                found[key] = size
        if self.tools is not None:
            found[TOOL_USE] = 1.0 if self.tools else 0.0
            found[_CALLS] = len(self.tools)
            for tool in self.tools:
                key = TOOL + tool
                found[key] = found.get(key, 0) + 1
        return found


class SignalValue(NamedTuple):
    signal: str
    value: float
    """From 0 to 1."""
    weight: int
    total: float
    """Divided by `weight`, it is the signal in its own unit."""
    min_change: float


class Behaviour(msgspec.Struct):
    """Learns from the first conversations what sizes are typical and which tools are common."""

    early_sizes: dict[str, list[float]] = {}
    typical: dict[str, float] = {}
    early_tools: list[list[str]] = []
    tools: list[str] = []

    def readings(self, tallies: Tallies) -> Iterator[SignalValue]:
        if (use := tallies.get(TOOL_USE)) is not None:
            yield SignalValue("tool_use", use[1] / use[0], int(use[0]), use[1], MIN_SHARE_CHANGE)
            if calls := int(tallies[_CALLS][1]):
                yield from self._tool_mix(tallies, calls)
        for key, name in _SIZES.items():
            if (tally := tallies.get(key)) is not None:
                yield from self._size(name, int(tally[0]), tally[1])

    def reread(self, measures: Mapping[str, float]) -> Iterator[SignalValue]:
        """The readings of one run, without learning from it."""
        copy = Behaviour(typical=self.typical, tools=self.tools)
        return copy.readings({key: (1, value) for key, value in measures.items()})

    def _size(self, name: str, turns: int, total: float) -> Iterator[SignalValue]:
        mean = total / turns
        if (typical := self.typical.get(name)) is not None:
            yield SignalValue(name, mean**2 / (mean**2 + typical**2), turns, total, MIN_SIZE_CHANGE)
            return
        if (least := SIZES[name]) is None:
            # On a curve, the same share would read differently in longer conversations.
            yield SignalValue(name, mean, turns, total, MIN_SIZE_CHANGE)
            return
        self.early_sizes.setdefault(name, []).append(mean)
        if len(self.early_sizes[name]) >= CALIBRATION_SIZE:
            self.typical[name] = max(least, statistics.median(self.early_sizes.pop(name)))

    def _tool_mix(self, tallies: Tallies, calls: int) -> Iterator[SignalValue]:
        if not self.tools:
            self.early_tools.append([key.removeprefix(TOOL) for key in tallies if key.startswith(TOOL)])
            if len(self.early_tools) >= CALIBRATION_SIZE:
                used = Counter(tool for tools in self.early_tools for tool in tools)
                self.tools, self.early_tools = [tool for tool, _ in used.most_common(WATCHED_TOOLS)], []
            return
        others: float = calls
        for tool in self.tools:
            count = tally[1] if (tally := tallies.get(TOOL + tool)) else 0
            others -= count
            yield SignalValue(TOOL_MIX + tool, count / calls, calls, count, MIN_SHARE_CHANGE)
        yield SignalValue(TOOL_MIX + OTHER_TOOLS, others / calls, calls, others, MIN_SHARE_CHANGE)
