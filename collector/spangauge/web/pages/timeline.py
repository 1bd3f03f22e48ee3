"""A run's tool calls as rows on one time axis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spangauge_scorers import Run, ToolCall
from spangauge_scorers.tools.call_order import is_retried, with_batches

THINNEST_BAR = 1.5


class Bar(NamedTuple):
    """In percent of the axis."""

    start: float
    width: float


class TimelineRow(NamedTuple):
    number: str
    """`3.1` is the first call of the agent that was used as the third tool."""
    depth: int
    call: ToolCall
    bar: Bar | None
    is_recovered: bool = False
    """It failed, and a later call to the same tool worked."""


class Timeline(NamedTuple):
    rows: list[TimelineRow]
    length_s: float

    @property
    def main_failure(self) -> TimelineRow | None:
        """The first failure that the agent never recovered from, else the first of all."""
        failed = (row for row in self.rows if row.call.failed)
        return min(failed, key=lambda row: row.is_recovered, default=None)


def timeline(run: Run) -> Timeline:
    ends = (
        call.offset_s + (call.duration_s or 0) for call in run.all_tool_calls() if call.offset_s is not None
    )
    length_s = max([run.duration_s or 0, *ends])
    recovered = set(_recovered(run))
    rows = _rows(run.tool_calls, "", length_s)
    return Timeline([row._replace(is_recovered=at in recovered) for at, row in enumerate(rows)], length_s)


def _recovered(run: Run) -> Iterator[int]:
    """The places of such calls. As for `ToolErrors`, a call made in parallel is no retry."""
    worked: defaultdict[str, dict[object, ToolCall]] = defaultdict(dict)
    for at, (call, batch) in reversed(list(enumerate(with_batches(run.tool_calls)))):
        if call.failed is False:
            worked[call.name][batch] = call
        elif call.failed and is_retried(call, batch, worked[call.name]):
            yield at


def _rows(calls: Sequence[ToolCall], prefix: str, length_s: float) -> Iterator[TimelineRow]:
    for number, call in enumerate(calls, 1):
        yield TimelineRow(f"{prefix}{number}", prefix.count("."), call, _bar(call, length_s))
        yield from _rows(call.children, f"{prefix}{number}.", length_s)


def _bar(call: ToolCall, length_s: float) -> Bar | None:
    if call.offset_s is None or length_s <= 0:
        return None
    width = min(max(100 * (call.duration_s or 0) / length_s, THINNEST_BAR), 100)
    # Another machine's clock can put a call before its run.
    start = min(max(100 * call.offset_s / length_s, 0), 100 - width)
    return Bar(round(start, 2), round(width, 2))
