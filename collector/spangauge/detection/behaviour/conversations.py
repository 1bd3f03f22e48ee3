"""Sums the turns of a conversation into one observation, because they are not independent.

Short conversations end first, so after a surge the ones that end are no fair sample. Observations therefore
leave in the order in which their conversations began.
"""

import math
import zlib
from collections.abc import Mapping
from itertools import chain, islice, takewhile

import msgspec

from spangauge.base.stats import MAX_TURNS
from spangauge.detection.behaviour.behaviour import is_share
from spangauge.detection.behaviour.clock import RunClock
from spangauge.detection.behaviour.habit import Habit, RecentShare
from spangauge.detection.series.correction import ROUNDING
from spangauge.detection.text.wording import Wording

MAX_WAITING = 5000
"""Conversations that begin while this many are waiting are left out, which samples them fairly."""
MAX_SESSIONS = 20_000
HOLD_GAPS = 3
"""An open conversation delays the counting of later ones by at most this many times `conversation_gap`."""
QUIET_S = 3.0
"""Once history has stopped arriving for this long, the conversations that it left open are over."""
OLD_REPLAY_LEAD_S, RECENT_REPLAY_LEAD_S = 15.0, 60.0
"""The `RunClock.lead_s` above which runs count as a replay. More for recent runs: batching adds lead too."""
SWEEP_INTERVAL_S = 1.0
LEFT_OUT_KEPT = 1000
NOTABLE_SHARE = 0.03
"""Once this share of observations are conversations, runs without a session wait their turn among them."""


class OpenConversation(msgspec.Struct, array_like=True, gc=False):
    first_at: float
    last_at: float
    tallies: dict[str, list[float]]
    """[turns, total] of each measure."""
    began_by: float = 0.0
    """The stream's clock at the first turn. It is ahead of `first_at` for a run that came late."""
    turns: int = 1
    is_over: bool = False
    has_session: bool = True
    wordings: tuple[Wording, ...] = ()

    @classmethod
    def of_turn(
        cls, at: float, measures: Mapping[str, float], clock: float, wording: Wording | None = None
    ) -> "OpenConversation":
        tallies: dict[str, list[float]] = {name: [1, value] for name, value in measures.items()}
        return cls(at, at, tallies, clock, wordings=(wording,) if wording else ())

    def add(self, at: float, measures: Mapping[str, float], wording: Wording | None = None) -> None:
        if wording:
            self.wordings += (wording,)
        if at > self.last_at:
            self.last_at = at
        elif at < self.first_at:
            self.first_at = at
        self.turns += 1
        tallies = self.tallies
        for name, value in measures.items():
            if (tally := tallies.get(name)) is None:
                tallies[name] = [1, value]
            else:
                tally[0] += 1
                tally[1] += value

    def correct(self, old: Mapping[str, float], new: Mapping[str, float]) -> bool:
        """Replaces the measures of one turn. False if it had no such turn."""
        tallies = self.tallies
        if not all(name in tallies and _may_hold(name, tallies[name], value) for name, value in old.items()):
            return False
        for measures, sign in ((old, -1), (new, 1)):
            for name, value in measures.items():
                turns, total = tallies.pop(name, (0, 0.0))
                if turns + sign:
                    tallies[name] = [turns + sign, max(0.0, total + sign * value)]
        return True


class Session(msgspec.Struct, array_like=True, gc=False):
    number: int
    """Its key in `waiting` or `overtaken`. It is in neither once it has been counted or left out."""
    heard_at: float = 0.0
    turns: int = 0


def _mark(session_id: str | None, at: float) -> tuple[float, int]:
    return at, zlib.crc32((session_id or "").encode())


def _has_room(tally: list[float], value: float) -> bool:
    """Only a tally that falls short can hold a failure."""
    return value >= 1 or tally[0] - tally[1] >= 1 - value - ROUNDING


def _may_hold(name: str, tally: list[float], value: float) -> bool:
    """Whether the other turns can add up to what is left without this value."""
    others, left = tally[0] - 1, tally[1] - value
    most = others if is_share(name) or not others else math.inf
    return -ROUNDING <= left <= most + ROUNDING


class Conversations(msgspec.Struct):
    clock: RunClock = msgspec.field(default_factory=RunClock)
    habit: Habit = msgspec.field(default_factory=Habit)
    sessions: dict[str, Session] = {}
    """In the order in which they were last heard from."""
    waiting: dict[int, OpenConversation] = {}
    """In the order in which they began."""
    overtaken: dict[int, OpenConversation] = {}
    """The conversations that have been open for so long that later ones no longer wait for them."""
    begun: int = 0
    with_session: RecentShare = msgspec.field(default_factory=RecentShare)
    swept_at: float = -math.inf
    misjudged: bool = False
    """Set when the stream's first observations turn out to be unlike those that will follow."""
    left_out: list[tuple[float, int]] = []
    """The latest turns that were never counted, and so have nothing to correct."""
    forgotten_until: float = -math.inf
    """Up to here, it is no longer known which turns were left out."""

    def add(
        self,
        session_id: str | None,
        at: float,
        measures: Mapping[str, float],
        gap_s: float,
        wording: Wording | None = None,
    ) -> list[OpenConversation]:
        """Takes a turn that the clock has dated, and returns the observations that are ready."""
        now = self.clock.now
        ready = self._sweep(gap_s) if now >= self.swept_at + SWEEP_INTERVAL_S else []
        if session_id is None:
            return ready + self._add_alone(OpenConversation.of_turn(at, measures, now, wording))
        session = self.sessions.pop(session_id, None)
        if self.habit.note_run(continues=session is not None):
            if self.habit.single_turn:
                ready += self._take([*self.overtaken, *self.waiting])
            elif now < self.clock.began_at + gap_s:  # many first turns came before any second one
                self.misjudged = True
        if session is None:
            self.begun += 1
            self.with_session.note(True)
            session = Session(self.begun)
            if self.habit.single_turn:
                ready.append(OpenConversation.of_turn(at, measures, now, wording))
            elif len(self.waiting) + len(self.overtaken) < MAX_WAITING:
                self.waiting[session.number] = OpenConversation.of_turn(at, measures, now, wording)
            else:
                self._leave_out(session_id, at)
        elif conversation := self._find(session.number):
            conversation.add(at, measures, wording)
        else:
            self._leave_out(session_id, at)
        session.heard_at, session.turns = now, session.turns + 1
        self.sessions[session_id] = session
        if session.turns >= MAX_TURNS:
            self._end(session_id)
            ready += self._sweep(gap_s)
        elif len(self.sessions) > MAX_SESSIONS:
            ready += self._sweep(gap_s)
        return ready

    def correct(
        self, session_id: str | None, at: float, old: Mapping[str, float], new: Mapping[str, float]
    ) -> bool:
        """Corrects a turn whose conversation is still here. False if it has been counted."""
        if at <= self.forgotten_until or _mark(session_id, at) in self.left_out:
            return True
        session = self.sessions.get(session_id) if session_id else None
        if session and (own := self._find(session.number)) and own.first_at <= at:
            return own.correct(old, new)
        # One that is over has no name, and is known by its times.
        held = chain(self.overtaken.values(), self.waiting.values())
        around = [each for each in held if each.is_over and each.first_at <= at <= each.last_at]
        found = [each for each in around if at in (each.first_at, each.last_at)]
        if session_id and not found:
            found = [each for each in around if each.turns > 2 and each.tallies.keys() >= old.keys()]
            found = [each for each in found if all(_has_room(each.tallies[k], v) for k, v in old.items())]
        return any(each.correct(old, new) for each in found)

    def left_open(self, now: float, gap_s: float) -> list[OpenConversation]:
        """The conversations that are over although no later run has moved the clock."""
        silence_s = now - self.clock.arrived_at
        held = [*self.overtaken.items(), *self.waiting.items()]
        if silence_s > gap_s:
            self.sessions.clear()
            return self._release([number for number, _ in held])
        if silence_s <= QUIET_S or self.clock.lead_s <= OLD_REPLAY_LEAD_S:
            return []
        over_before = math.inf if self.clock.lead_s > RECENT_REPLAY_LEAD_S else now - gap_s
        over = [number for number, each in held if each.is_over or each.last_at < over_before]
        return self._release(over)

    def _add_alone(self, run: OpenConversation) -> list[OpenConversation]:
        """Counted at once, such runs would be all that is seen of the first minutes of a surge."""
        self.with_session.note(False)
        if not self.waiting or self.with_session.recent < NOTABLE_SHARE:
            return [run]
        if len(self.waiting) + len(self.overtaken) < MAX_WAITING:
            self.begun += 1
            run.is_over, run.has_session = True, False
            self.waiting[self.begun] = run
        else:
            self._leave_out(None, run.first_at)
        return []

    def _leave_out(self, session_id: str | None, at: float) -> None:
        self.left_out.append(_mark(session_id, at))
        if len(self.left_out) > 2 * LEFT_OUT_KEPT:
            self.forgotten_until = max(self.forgotten_until, max(self.left_out[:LEFT_OUT_KEPT])[0])
            del self.left_out[:LEFT_OUT_KEPT]

    def _sweep(self, gap_s: float) -> list[OpenConversation]:
        self.swept_at = now = self.clock.now
        silent = list(takewhile(lambda key: self.sessions[key].heard_at < now - gap_s, self.sessions))
        if len(self.sessions) - len(silent) > MAX_SESSIONS:
            silent = list(islice(self.sessions, len(silent) + MAX_SESSIONS // 20))
        for session_id in silent:
            self._end(session_id)
        patient_since = now - HOLD_GAPS * gap_s
        for number, each in list(
            takewhile(lambda item: item[1].is_over or item[1].began_by < patient_since, self.waiting.items())
        ):
            self.overtaken[number] = each
            del self.waiting[number]
        return self._release([number for number, each in self.overtaken.items() if each.is_over])

    def _find(self, number: int) -> OpenConversation | None:
        return self.waiting.get(number) or self.overtaken.get(number)

    def _end(self, session_id: str) -> None:
        if conversation := self._find(self.sessions.pop(session_id).number):
            conversation.is_over = True

    def _release(self, numbers: list[int]) -> list[OpenConversation]:
        ready = self._take(numbers)
        for each in ready:
            if each.has_session:
                self.habit.long.note(each.turns > 1)
        return ready

    def _take(self, numbers: list[int]) -> list[OpenConversation]:
        taken = [
            (self.waiting if number in self.waiting else self.overtaken).pop(number) for number in numbers
        ]
        return sorted(taken, key=lambda conversation: conversation.first_at)
