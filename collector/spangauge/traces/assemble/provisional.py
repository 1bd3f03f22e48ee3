"""Runs that were closed on a timeout, and the arrivals that open them again."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from spangauge.traces.assemble.closing import Closing
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.shelf import Kept
from spangauge.traces.dialects.base import Role

_MOST_AT_WORK = 16
_MOST_TURNS_READ_AGAIN = 200
"""Their span may label them, or show them to be one turn. More might not fit in memory."""


class Provisional(NamedTuple):
    part_id: int
    kept: Kept
    closing: Closing | None
    """None if the spans made no run."""

    @property
    def is_turn(self) -> bool:
        return bool(self.closing and self.closing.is_turn)


def _start_of(run: Provisional) -> int:
    return run.closing.start_ns if run.closing else 0


class Sleepers:
    """The provisional runs of one trace. Each is asleep, then roused, then open, and then replaced."""

    def __init__(self) -> None:
        self._asleep: dict[int, Provisional] = {}
        self._below: dict[bytes, list[int]] = {}
        """By the id of a missing span."""
        self._around: dict[bytes, list[int]] = {}
        """By the id of a span whose children belong to the run."""
        self._unended: list[tuple[int, Closing]] = []
        self._logs_only: list[int] = []
        self.roused: list[Provisional] = []
        """Their spans have to be loaded before the trace is looked at."""
        self.open: dict[bytes, list[Provisional]] = {}
        """By `Kept.member`."""
        self.settled: list[int] = []
        """The parts of runs that turned out to be whole as they were stored."""

    def add(self, run: Provisional) -> None:
        self._asleep[run.part_id] = run
        self._index(run)

    def all(self) -> Iterator[Provisional]:
        return chain(self._asleep.values(), self.roused, *self.open.values())

    def with_logs_only(self) -> list[int]:
        return [part_id for part_id in self._logs_only if part_id in self._asleep]

    def at_work(self, first_ns: int, last_ns: int) -> list[int]:
        """The parts of the latest runs that may have gone on at some time between the two."""
        found = (
            part_id
            for part_id, (_, kept, closing) in reversed(self._asleep.items())
            if not kept.only_logs
            and not (
                closing and closing.complete and (closing.end_ns < first_ns or last_ns < closing.start_ns)
            )
        )
        return list(islice(found, _MOST_AT_WORK))

    def has_asleep(self, closing: Closing) -> bool:
        return any(each is closing and part_id in self._asleep for part_id, each in self._unended)

    def forget(self, closings: list[Closing], most_runless: int) -> None:
        """Their parts stay in the store. What the indexes held of runs that are long replaced goes too."""
        gone = set(map(id, closings))
        self._asleep = {key: run for key, run in self._asleep.items() if id(run.closing) not in gone}
        for key in [key for key, run in self._asleep.items() if not run.closing][:-most_runless]:
            del self._asleep[key]
        self._below, self._around, self._unended, self._logs_only = {}, {}, [], []
        for run in (*self._asleep.values(), *self.roused):
            self._index(run)

    def _index(self, run: Provisional) -> None:
        for span_id in run.kept.awaits:
            self._below.setdefault(span_id, []).append(run.part_id)
        if run.kept.only_logs:
            self._logs_only.append(run.part_id)
        beside = run.kept.awaits if run.kept.is_open_ended else ()
        # The closing of a run without a root lists its missing parents too.
        for span_id in run.closing.span_ids() if run.closing else beside:
            self._around.setdefault(span_id, []).append(run.part_id)
        if run.closing and not run.closing.complete:
            self._unended.append((run.part_id, run.closing))

    def notice(self, held: Held) -> bool:
        """Rouses the runs that a new span may change, and tells whether there were any."""
        span = held.span
        parts = [] if span.parent_is_remote else list(self._around.get(span.parent_id, ()))
        for part_id, closing in self._unended if held.role else ():
            if closing.goes_on_in(span) if held.role is Role.STEP else closing.lacked(span):
                parts.append(part_id)
        return self._rouse(parts) | self.notice_parent(held)

    def notice_parent(self, held: Held) -> bool:
        span = held.span
        parts = list(dict.fromkeys(self._below.pop(span.span_id, ())))
        if held.role or not parts:
            return self._rouse(parts)
        rootless = set(self._around.get(span.span_id, ()))
        asleep = filter(None, (self._asleep.get(each) for each in parts if each not in rootless))
        whole = [run for run in asleep if run.closing and run.closing.complete]
        turns = sorted((run for run in whole if run.is_turn), key=_start_of)
        unchanged = turns[:-_MOST_TURNS_READ_AGAIN]
        if not span.parent_id or span.parent_is_remote:
            # A batch job's or a request's span, with nothing above it, changes no run with a root of its own.
            unchanged += [run for run in whole if not run.is_turn]
        self.settled += [
            self._asleep.pop(run.part_id).part_id for run in unchanged if not run.kept.may_lack_steps
        ]
        left_alone = {run.part_id for run in unchanged}
        return self._rouse([each for each in parts if each not in left_alone])

    def notice_log(self, span_id: bytes) -> bool:
        """Tells whether the record belongs to a provisional run."""
        parts = self._around.get(span_id, [])
        return self._rouse(parts) or any(run.part_id in parts for run in self.roused)

    def replaced_by(self, members: list[Held]) -> list[Provisional]:
        return [run for held in members for run in self.open.pop(held.span.span_id, ())]

    def hand_over(self, runless: set[bytes], in_runs: set[bytes]) -> None:
        """A run whose `Kept.member` now makes no run is replaced by one that takes another of its steps."""
        for member in runless & self.open.keys():
            for run in self.open.pop(member):
                span_ids = run.closing.span_ids() if run.closing else ()
                self.open.setdefault(next(filter(in_runs.__contains__, span_ids), member), []).append(run)

    def _rouse(self, part_ids: list[int]) -> bool:
        found = [self._asleep.pop(part_id) for part_id in dict.fromkeys(part_ids) if part_id in self._asleep]
        self.roused += found
        return bool(found)
