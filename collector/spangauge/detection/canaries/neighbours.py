"""Tests each slice of an agent's traffic against the runs beside it.

The turns of a conversation are alike, so a conversation is evidence only up to its first failure, and turns
are set against turns at the same stage. No turn waits for its conversation to end, and a conversation may
move between versions.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from spangauge.base.stats import MAX_TURNS
from spangauge.detection.canaries.lineup import ALL_RECENT, RECENT, Lineup, Member, Streak
from spangauge.detection.canaries.rivalry import ODDS_RATIOS, Alarm, Rivalry, Tally
from spangauge.detection.incidents.slices import Slice
from spangauge.detection.watcher import Sensitivity, WatchedTurn

MAX_DIMENSIONS = 11
MAX_CHATS = 2000
"""Conversations that begin while this many are open are left out."""
SWEEP_EVERY = 16
LEVEL_SPAN = 100
MIN_MONTHLY_TURNS = 4000


class SliceFinding(NamedTuple):
    key: str
    slice: Slice
    member: Member
    rivalry: Rivalry
    alarm: Alarm


class Chat(msgspec.Struct, array_like=True, gc=False):
    heard_at: float
    turns: int = 0
    failed: tuple[str, ...] = ()


class RecentResults(msgspec.Struct, array_like=True, gc=False):
    """One scorer's results among the recent turns."""

    scored: int = 0
    tested: int = 0
    failed: int = 0


class Neighbours(msgspec.Struct):
    turn: int = 0
    lineups: dict[str, Lineup] = {}
    chats: dict[str, Chat] = {}
    """In the order in which they were last heard from."""
    stages: list[int] = msgspec.field(default_factory=lambda: [0, 0, 0])
    """The recent turns that were a first turn, a second or third, and a later one."""
    trails: dict[str, RecentResults] = {}
    withdrawn: list[str] = []
    """The incidents of slices that traffic has left. The caller clears it."""
    streak: Streak | None = None
    """Most agents have one version, model and instruction at a time. `turn` and `lineups` lag by this."""

    def continues_streak(self, turn: WatchedTurn) -> bool:
        """Takes the turn if it does. Call `observe` for any other."""
        if (streak := self.streak) is None:
            return False
        if turn.slices == streak.slices:
            streak.note(turn.at)
            return True
        self.turn, self.streak = self.turn + streak.turns, None
        for dimension, lineup in self.lineups.items():
            lineup.turns += streak.turns
            lineup.members[streak.slices[dimension]].note_streak(streak)
        return False

    def observe(
        self, scores: Mapping[str, float], turn: WatchedTurn, sensitivity: Sensitivity, allowance: float
    ) -> list[SliceFinding]:
        """Takes one turn, and returns the new alarms. `allowance` is a scorer's false alarms a month."""
        session_id, at = turn.session_id, turn.at
        if (chat := self._chat(session_id, at, sensitivity.conversation_gap)) is None:
            return []
        self.turn += 1
        contested = self._place(turn.slices, at)
        if not contested and not [each for each in self.lineups.values() if len(each.members) > 1]:
            self.trails.clear()
            has_all = self.lineups.keys() == turn.slices.keys()
            if has_all and not self.chats and all(each.is_settled for each in self.lineups.values()):
                self.streak = Streak(dict(turn.slices), at)
            return []
        if session_id is not None and chat.turns < MAX_TURNS - 1:
            self.chats[session_id] = chat
        chat.turns += 1
        stage = min(2, chat.turns.bit_length() - 1)
        self.stages = [(bits << 1 | (at_ == stage)) & ALL_RECENT for at_, bits in enumerate(self.stages)]
        self._extend_trails(scores, chat, at)
        found: dict[str, SliceFinding] = {}
        blamed = {key for _, each in contested for key, rivalry in each.rivalries.items() if rivalry.alarm}
        for slice_, member in contested:
            beside = self._beside(slice_[0], member, stage)
            for key, score in scores.items():
                if (rivalry := member.rivalries.get(key)) is None:
                    is_new = self.lineups[slice_[0]].is_new(slice_[1], self.turn)
                    rivalry = member.rivalries[key] = Rivalry(is_new)
                if rivalry.alarm:
                    self._follow(rivalry.alarm, self.trails[key], score)
                elif key in blamed or key in found:  # a new version with a new model is one incident
                    rivalry.drop_bets()
                elif (
                    (evidence := self._weigh(rivalry, self.trails[key], score, stage, beside, at))
                    and evidence >= self._threshold(member, allowance)
                    and (alarm := rivalry.conclude(sensitivity.min_drop))
                ):
                    rivalry.alarm = alarm
                    found[key] = SliceFinding(key, slice_, member, rivalry, alarm)
        return list(found.values())

    def alarms(self, of: Mapping[str, str] | None = None) -> Iterator[SliceFinding]:
        """The standing alarms of these slices, or else of all."""
        for dimension, lineup in self.lineups.items():
            for value in lineup.members.keys() if of is None else lineup.members.keys() & {of.get(dimension)}:
                member = lineup.members[value]
                for key, rivalry in member.rivalries.items():
                    if rivalry.alarm:
                        yield SliceFinding(key, (dimension, value), member, rivalry, rivalry.alarm)

    def relearn(self, incident_id: str) -> None:
        """Takes the present distance of the incident's slice from its neighbours as usual."""
        for found in self.alarms():
            if found.alarm.incident == incident_id:
                found.member.rivalries[found.key] = Rivalry(is_new=False)

    def forget(self, key: str) -> None:
        """Drops all that is known of a scorer."""
        self.trails.pop(key, None)
        for lineup in self.lineups.values():
            for member in lineup.members.values():
                member.rivalries.pop(key, None)

    def _chat(self, session_id: str | None, at: float, gap_s: float) -> Chat | None:
        while self.chats and self.chats[longest_silent := next(iter(self.chats))].heard_at < at - gap_s:
            del self.chats[longest_silent]
        if session_id is None:
            return Chat(at)
        if chat := self.chats.pop(session_id, None):
            chat.heard_at = at
        return chat or (Chat(at) if len(self.chats) < MAX_CHATS else None)

    def _place(self, slices: Mapping[str, str], at: float) -> list[tuple[Slice, Member]]:
        """Notes the turn's slices, and returns those that have something to be compared with."""
        if self.turn % SWEEP_EVERY == 0:
            for each in self.lineups.values():
                for gone in each.sweep(self.turn, at):
                    self.withdrawn += [e.alarm.incident for e in gone.rivalries.values() if e.alarm]
            self.lineups = {name: each for name, each in self.lineups.items() if each.members}
        contested = []
        for dimension, value in slices.items():
            if (lineup := self.lineups.get(dimension)) is None:
                if len(self.lineups) >= MAX_DIMENSIONS:
                    continue
                lineup = self.lineups[dimension] = Lineup(dimension)
            member = lineup.note(value, self.turn, at)
            if member and lineup.is_contested(value):
                contested.append(((dimension, value), member))
        return contested

    def _extend_trails(self, scores: Mapping[str, float], chat: Chat, at: float) -> None:
        for trail in self.trails.values():
            trail.scored = trail.scored << 1 & ALL_RECENT
            trail.tested = trail.tested << 1 & ALL_RECENT
            trail.failed = trail.failed << 1 & ALL_RECENT
        luck = _luck(self.turn, at)
        for key, score in scores.items():
            if (found := self.trails.get(key)) is None:
                found = self.trails[key] = RecentResults()
            has_failed = luck >= score  # a score of 0.7 fails three times in ten
            found.scored |= 1
            found.failed |= has_failed
            if key not in chat.failed:
                found.tested |= 1
                chat.failed += (key,) * has_failed

    def _beside(self, dimension: str, member: Member, stage: int) -> int:
        """The neighbours' turns at this stage since the slice's last one. No turn is in two tables."""
        earlier = member.recent & self.stages[stage] & ~1
        fresh = (earlier & -earlier) - 1 if earlier else ALL_RECENT
        incumbent = self.lineups[dimension].members.get(member.incumbent or "")
        return fresh & self.stages[stage] & (incumbent.among(self.turn) if incumbent else ~member.recent)

    def _weigh(
        self, rivalry: Rivalry, trail: RecentResults, score: float, stage: int, beside: int, at: float
    ) -> float:
        tested = Tally(
            trail.tested & 1, trail.tested & trail.failed & 1, *_counts(beside & trail.tested, trail)
        )
        scored = Tally(1, 1 - score, *_counts(beside & trail.scored, trail))
        if (held := rivalry.waiting.pop(stage, None)) and held[0].turns < RECENT:
            tested.add(Tally(held[0].turns, held[0].failures))
            scored.add(held[1])
        if tested.turns and tested.beside:
            return rivalry.weigh(tested, scored, at, _luck(-self.turn, at))
        rivalry.waiting[stage] = tested, scored
        return 0.0

    def _threshold(self, member: Member, false_alarms_per_month: float) -> float:
        """A CUSUM of likelihood ratios passes log(n) by chance at most once in n tables."""
        bets = len(ODDS_RATIOS) * sum(len(e.members) for e in self.lineups.values() if len(e.members) > 1)
        monthly = max(MIN_MONTHLY_TURNS, 30 * member.last_day)
        return math.log(max(2.0, monthly * bets / false_alarms_per_month))

    def _follow(self, alarm: Alarm, trail: RecentResults, score: float) -> None:
        alarm.current += (score - alarm.current) / LEVEL_SPAN
        if trail.tested & 1:
            alarm.note(bool(trail.failed & 1))


def _counts(turns: int, trail: RecentResults) -> tuple[int, int]:
    return turns.bit_count(), (turns & trail.failed).bit_count()


def _luck(turn: int, at: float) -> float:
    """Uniform from 0 to 1, and the same in a replay."""
    return (hash((turn, at, turn * turn)) >> 16) % 65536 / 65536
