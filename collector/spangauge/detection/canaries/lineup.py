"""Which versions, models, instructions or values of an attribute an agent's latest turns had.

A set of recent turns is an integer with one bit for each, the latest lowest.
"""

import math
from collections.abc import Iterator

import msgspec

from spangauge.detection.canaries.rivalry import LEARNING_TURNS, Rivalry
from spangauge.detection.incidents.slices import RELEASE_DIMENSIONS
from spangauge.detection.series.baseline import DAY_S

RECENT = 63
ALL_RECENT = (1 << RECENT) - 1
VERSION = "version"
MAX_MEMBERS = 64
GAP_MEMORY = 20
FAMILIAR_AFTER = 10
"""A value that is seen less often than this, such as a user's id, costs no more than its name."""
CROWDED_OUT_AFTER = 2000
"""In a full line-up, a value gives up its place after this many turns without it."""
BUSIER_BY = 2.0
"""A value takes the place of the quietest one if it comes this many times as often."""
WITHDRAWN_AFTER_GAPS, WITHDRAWN_AFTER_S = 15, 60.0
CUT_BACK_TURNS, CUT_BACK_S = 400, 1800.0
"""Until one of these has passed, a bad release may only have been cut back to a smaller share."""
MINORITY = RECENT // 5
"""A release has taken over when it leaves the others no more of the recent turns than this."""
STRAGGLER_GAP = 20
"""A release with fewer than one turn in this many sets no bar for a newcomer."""


class Streak(msgspec.Struct, array_like=True):
    """Turns in a row with the slices that all recent ones had. They are entered together."""

    slices: dict[str, str]
    last_at: float
    turns: int = 0
    last_day: float = 0.0

    def note(self, at: float) -> None:
        if at > self.last_at:
            self.last_day *= math.exp((self.last_at - at) / DAY_S)
            self.last_at = at
        self.last_day += 1
        self.turns += 1


class Member(msgspec.Struct, array_like=True, gc=False):
    last_turn: int
    last_at: float
    incumbent: str | None = None
    """What a new release is tested against. Without one, a slice is tested against all the others."""
    recent: int = 0
    """As of `last_turn`."""
    turns: int = 0
    usual_gap: float = 1.0
    """The agent's turns for each of this slice's."""
    last_day: float = 0.0
    """Its turns, as a count that fades over a day."""
    rivalries: dict[str, Rivalry] = {}
    """By scorer."""
    on_trial: bool = False
    """A release is, until it has taken over from its incumbent."""

    def among(self, turn: int) -> int:
        """Its share of the turns that are recent at `turn`."""
        age = turn - self.last_turn
        return (self.recent << age) & ALL_RECENT if age < RECENT else 0

    def count(self, turn: int) -> int:
        return self.among(turn).bit_count()

    def note(self, turn: int, at: float) -> None:
        self.turns += 1
        self.usual_gap += (turn - self.last_turn - self.usual_gap) / min(self.turns, GAP_MEMORY)
        if at > self.last_at:
            self.last_day *= math.exp((self.last_at - at) / DAY_S)
            self.last_at = at
        self.last_day += 1
        self.recent, self.last_turn = self.among(turn) | 1, turn

    def note_streak(self, streak: Streak) -> None:
        """Like `note` for each of its turns."""
        self.turns, self.last_turn = self.turns + streak.turns, self.last_turn + streak.turns
        self.usual_gap = 1 + (self.usual_gap - 1) * (1 - 1 / GAP_MEMORY) ** streak.turns
        latest_at = max(self.last_at, streak.last_at)
        self.last_day = self.last_day * math.exp((self.last_at - latest_at) / DAY_S) + streak.last_day
        self.last_at = latest_at

    def gap(self, turn: int) -> float:
        """`usual_gap`, allowing for the turns that it has missed since its last."""
        return self.usual_gap + (turn - self.last_turn) / min(self.turns, GAP_MEMORY)

    def is_serving(self, turn: int) -> bool:
        return turn - self.last_turn < 2 * RECENT and self.usual_gap <= STRAGGLER_GAP

    @property
    def has_alarm(self) -> bool:
        return bool(self.rivalries) and any(each.alarm for each in self.rivalries.values())


class Lineup(msgspec.Struct, array_like=True):
    """The values of one dimension."""

    dimension: str
    members: dict[str, Member] = {}
    turns: int = 0
    waiting: dict[str, tuple[int, int]] = {}
    """The commonest values without a place (Misra-Gries): a count, and the turn at which it began."""
    left_out: int = 0
    """The turns whose value had no place. The caller clears it."""

    def note(self, value: str, turn: int, at: float) -> Member | None:
        """None if there is no room for the value."""
        self.turns += 1
        if (member := self.members.get(value)) is None and self._finds_room(value, turn):
            member = self.members[value] = self._newcomer(turn, at)
        if member:
            member.note(turn, at)
        else:
            self.left_out += 1
        # Versions that ran together from the start are rivals. Models that did are a way of routing.
        if self.turns == RECENT and self.dimension == VERSION:
            incumbent = self._incumbent(turn)
            for name, each in self.members.items():
                each.incumbent, each.rivalries = None if name == incumbent else incumbent, {}
        return member

    @property
    def is_settled(self) -> bool:
        """Whether it has one value, which every recent turn had, and nothing to report."""
        member, *others = self.members.values()
        return member.recent == ALL_RECENT and not (others or member.has_alarm or self.left_out)

    def is_contested(self, value: str) -> bool:
        """Whether the latest turn, which had this value, is to be set against others."""
        member = self.members[value]
        if member.recent == ALL_RECENT or len(self.members) < 2:
            return member.has_alarm
        if member.incumbent:
            return True
        if self.dimension in RELEASE_DIMENSIONS and any(e.incumbent == value for e in self.members.values()):
            return member.has_alarm
        return member.turns >= FAMILIAR_AFTER

    def is_new(self, value: str, turn: int) -> bool:
        """Where two releases face each other and no bar is known, only the smaller must match the other."""
        member = self.members[value]
        rival = self.members.get(member.incumbent or "")
        return rival is not None and (rival.incumbent != value or member.count(turn) <= rival.count(turn))

    def sweep(self, turn: int, at: float) -> list[Member]:
        """Removes and returns the values that traffic has left."""
        gone = [value for value, each in self.members.items() if self._has_left(each, turn, at)]
        removed = [self.members.pop(value) for value in gone]
        for each in self.members.values():
            if each.incumbent in gone:
                each.incumbent, each.on_trial = None, False
                each.rivalries = {key: rivalry for key, rivalry in each.rivalries.items() if rivalry.alarm}
            elif each.incumbent:
                self._follow_trial(each, self.members[each.incumbent], turn)
        return removed

    def _newcomer(self, turn: int, at: float) -> Member:
        """It faces the busiest release, but need only match the weakest that serves without an alarm."""
        leader = self._incumbent(turn) if self.turns > RECENT else None
        member, lowest = Member(turn, at, leader, on_trial=leader is not None), dict[str, float]()
        for name, key, held in self._levels(turn) if leader else ():
            seen = self.members[name]
            is_sound = seen.is_serving(turn) and not seen.has_alarm
            if (
                is_sound
                and held.first_incumbent.beside >= LEARNING_TURNS
                and held.bar <= lowest.get(key, 1.0)
            ):
                member.rivalries[key], lowest[key] = held, held.bar
                if name == leader:
                    held.successor = None
        return member

    def _levels(self, turn: int) -> Iterator[tuple[str, str, Rivalry]]:
        """The level of each release and scorer. A canary that must still match another sets none."""
        for name, each in self.members.items():
            if each.incumbent and each.is_serving(turn):
                for key, rivalry in each.rivalries.items():
                    if rivalry.successor:
                        yield name, key, rivalry.bequeath(is_own=True)
                    if not self.members[each.incumbent].on_trial:
                        yield each.incumbent, key, rivalry.bequeath(is_own=False)

    def _follow_trial(self, member: Member, incumbent: Member, turn: int) -> None:
        """A release that outlives its incumbent without taking over faces the busiest one that is left."""
        if incumbent.count(turn) > MINORITY:
            member.on_trial = True
        elif member.count(turn) >= RECENT - MINORITY:
            member.on_trial = False
        elif member.on_trial and not incumbent.among(turn) and (rival := self._incumbent(turn)):
            if self.members[rival] is member:
                others = [name for name, each in self.members.items() if name != rival and each.among(turn)]
                if self.dimension != VERSION:  # a model that is not on trial has a route of its own
                    others = [name for name in others if self.members[name].on_trial]
                rival = max(others, key=lambda name: self.members[name].count(turn), default=None)
            member.on_trial = rival is not None
            if member.on_trial:
                member.incumbent = rival
                member.rivalries = {key: e for key, e in member.rivalries.items() if e.face_successor()}

    def _finds_room(self, value: str, turn: int) -> bool:
        """In a full line-up, a value that proves much busier than the quietest member takes its place."""
        count, since = self.waiting.pop(value, (0, turn))
        if len(self.members) < MAX_MEMBERS:
            return True
        if count < FAMILIAR_AFTER:
            if len(self.waiting) < MAX_MEMBERS:
                self.waiting[value] = count + 1, since
            else:
                self.waiting = {name: (n - 1, first) for name, (n, first) in self.waiting.items() if n > 1}
            return False
        incumbents = {each.incumbent for each in self.members.values()}
        free = [name for name, each in self.members.items() if not (each.has_alarm or name in incumbents)]
        gap, quietest = max(((self.members[name].gap(turn), name) for name in free), default=(0.0, ""))
        if gap < BUSIER_BY * (turn - since) / count:
            return False
        del self.members[quietest]
        return True

    def _has_left(self, member: Member, turn: int, at: float) -> bool:
        missed, silence_s = turn - member.last_turn, at - member.last_at
        if missed < RECENT:
            return False
        if len(self.members) >= MAX_MEMBERS and missed > CROWDED_OUT_AFTER and not member.has_alarm:
            return True
        if missed < WITHDRAWN_AFTER_GAPS * member.usual_gap:
            return False
        if self.dimension not in RELEASE_DIMENSIONS:  # a tenant may sleep through a weekend
            return silence_s > 3 * DAY_S
        if member.has_alarm and member.incumbent:
            return silence_s > (WITHDRAWN_AFTER_S if missed >= CUT_BACK_TURNS else CUT_BACK_S)
        return silence_s > DAY_S

    def _incumbent(self, turn: int) -> str | None:
        """Where every customer has instructions of their own, no value is the incumbent."""
        if self.dimension not in RELEASE_DIMENSIONS or not self.members:
            return None
        count, value = max((each.count(turn), value) for value, each in self.members.items())
        return value if count > (0 if self.dimension == VERSION else RECENT / 2) else None
