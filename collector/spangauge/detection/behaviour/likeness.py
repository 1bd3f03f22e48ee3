"""Tells whether the latest runs are enough like those that opened an incident to show that it is over.

An incident asks for each trait that its failing runs had and that healthy traffic had before it. The second
condition lets a roll-back take away a tool that the bad release brought.
"""

from collections.abc import Collection, Iterable
from itertools import pairwise

import msgspec

from spangauge.detection.behaviour.conversations import OpenConversation
from spangauge.detection.behaviour.traits import NO_ATTEMPT, Marks, Trait, marks_of, traits_among
from spangauge.detection.incidents.incident import Incident
from spangauge.detection.text.voice import VARIED_ANSWERS

PERIOD_SIZE, MAX_PERIODS, MAX_HISTORY = 20, 10, 20_000
HEALTHY_SIZE = 200
WITHIN = " within "
"""With an incident's id, the key that marks a conversation of its slice."""
FAILURES_KEPT = 16
MAX_MARKS = 48
MIN_SHARE_OF_FAILURES = 0.25
MIN_HEALTHY_SHARE = 0.005
ENOUGH = 0.5
"""The part of its healthy share that a trait must keep."""
MAX_CREDIT = 3.0
"""A lost trait uses this up in 6 conversations if all had it, or 60 if a tenth did: before any recovery."""


class Mix(msgspec.Struct, array_like=True):
    """The marks of some conversations, summed."""

    size: float = 0.0
    marks: dict[str, float] = {}
    until: float = 0.0

    def add(self, marks: Marks, size: float = 1.0, weight: float = 1.0) -> None:
        self.size += size * weight
        for key, amount in marks.items():
            self.marks[key] = self.marks.get(key, 0.0) + amount * weight
        if len(self.marks) > 2 * MAX_MARKS:
            self.marks = dict(sorted(self.marks.items(), key=lambda item: -item[1])[:MAX_MARKS])

    def share(self, trait: Trait) -> float:
        return trait.amount(self.marks, self.size) / self.size


class Requirement(msgspec.Struct, array_like=True):
    trait: Trait
    least_share: float
    credit: float = MAX_CREDIT
    """Conversations with the trait, less the number that `least_share` asks for, within ±MAX_CREDIT."""


class Likeness(msgspec.Struct):
    periods: list[Mix] = []
    """The agent's past, oldest first. Older periods are longer."""
    failures: dict[str, Mix] = {}
    """Each scorer's latest failures. Scores that come after a run has closed are not among them."""
    required: dict[str, list[Requirement]] = {}
    """By open incident."""
    samples: dict[str, Mix] = {}
    """The first conversations of each slice with an incident. They stand in for its failures."""

    def note(
        self, conversation: OpenConversation, shortfalls: Marks, incidents: Collection[Incident]
    ) -> None:
        """Takes a conversation, with how far below 1 each scorer put it, and says why incidents stay open."""
        marks = marks_of(conversation)
        # A refusal in words that the check does not know shows as one answer to every question.
        if canned := next((each for each in incidents if each.scorer == VARIED_ANSWERS), None):
            marks[NO_ATTEMPT] = max(marks.get(NO_ATTEMPT, 0.0), 1 - canned.current)
        self._remember(marks, conversation.first_at)
        for scorer, shortfall in shortfalls.items():
            failures = self.failures.setdefault(scorer, Mix())
            failures.add(marks, weight=shortfall)
            if failures.size > FAILURES_KEPT:
                self.failures[scorer] = halved = Mix()
                halved.add(failures.marks, failures.size, weight=0.5)
        followed = {each.id: each for each in incidents if each.kind == "degradation" and each is not canned}
        self.required = {key: each for key, each in self.required.items() if key in followed}
        self.samples = {key: each for key, each in self.samples.items() if key in followed}
        for key, incident in followed.items():
            if incident.slice is None or WITHIN + key in conversation.tallies:
                self._follow(incident, marks)

    def withholds(self, incident_id: str) -> bool:
        """Whether scores are, for now, no evidence about this incident."""
        return any(each.credit <= 0 for each in self.required.get(incident_id, ()))

    def _remember(self, marks: Marks, at: float) -> None:
        periods = self.periods
        if not periods or periods[-1].size >= PERIOD_SIZE:
            if len(periods) >= MAX_PERIODS:
                self._make_room()
            periods.append(Mix())
        periods[-1].add(marks)
        periods[-1].until = max(periods[-1].until, at)

    def _make_room(self) -> None:
        """Joins the two neighbours that are smallest for their age."""
        periods, age, costs = self.periods, sum(each.size for each in self.periods), []
        if age - periods[0].size > MAX_HISTORY:
            del periods[0]
            return
        for older, newer in pairwise(periods):
            costs.append((older.size + newer.size) / age)
            age -= older.size
        older = periods.pop(at := costs.index(min(costs)))
        periods[at].add(older.marks, older.size)

    def _follow(self, incident: Incident, marks: Marks) -> None:
        if (required := self.required.get(incident.id)) is None:
            self._begin(incident, marks)
            return
        for each in required:
            credit = each.credit + each.trait.amount(marks) - each.least_share
            each.credit = max(-MAX_CREDIT, min(MAX_CREDIT, credit))
        # Luck can use up the credit for a moment, so a reason is given only once there is a debt as well.
        if lost := next((each.trait for each in required if each.credit <= -MAX_CREDIT / 2), None):
            incident.stays_open_because = (
                f"The latest runs {lost.absence}, unlike those that opened this incident, "
                "so their scores cannot show a recovery."
            )
        elif not self.withholds(incident.id):
            incident.stays_open_because = None

    def _begin(self, incident: Incident, marks: Marks) -> None:
        healthy = self._healthy(incident.started_at)
        if incident.slice is None:
            failures = self.failures.get(incident.scorer) or _joined(self.periods[-2:])
        else:
            failures = self.samples.setdefault(incident.id, Mix())
            failures.add(marks)
            if failures.size < PERIOD_SIZE:
                return
            healthy.append(self.samples.pop(incident.id))  # a slice may have a mix of its own
        required = self.required[incident.id] = []
        for trait in traits_among(failures.marks, MIN_SHARE_OF_FAILURES * failures.size):
            share = min(each.share(trait) for each in healthy)
            if failures.share(trait) >= MIN_SHARE_OF_FAILURES and share >= MIN_HEALTHY_SHARE:
                required.append(Requirement(trait, ENOUGH * share))

    def _healthy(self, changed_at: float) -> list[Mix]:
        """The stretch before the change, and the one before that, since a change is often dated late."""
        before = [each for each in self.periods if each.until < changed_at] or self.periods[:1]
        wanted = min(HEALTHY_SIZE, sum(each.size for each in before) / 3)
        stretches = [Mix(), Mix()]
        for stretch in stretches:
            while before and stretch.size < wanted:
                stretch.add(before[-1].marks, before.pop().size)
        return [each for each in stretches if each.size]


def _joined(periods: Iterable[Mix]) -> Mix:
    whole = Mix()
    for each in periods:
        whole.add(each.marks, each.size)
    return whole
