"""Notices a jump in how often one answer is given to questions that have nothing in common."""

import math
from collections import Counter
from collections.abc import Sequence

import msgspec

from spangauge.detection.text.wording import Wording, places_in

WARM_UP = 30
MOST_ANSWERS = 16
MEMORY, RECENT_MEMORY, QUESTION_MEMORY = 5000, 30, 24
MIN_RISE = 0.05
"""An answer's share must double and rise by this much, or go half of the way to 1."""
STAKE = 0.2
LIKENESS_MARGIN = 0.08
"""Two questions are alike if they have this much more in common than those that get different answers."""
MOST_ALIKE = 0.4
FEWEST_QUESTIONS = 10
SURGE = 100
"""After this many conversations, a rise among questions that are alike is learned as a popular question."""


class RepeatedAnswer(msgspec.Struct, array_like=True, gc=False):
    question: bytes = b""
    """The latest that it was given to."""
    questions: int = 0
    alike: float = 0.0
    """The share of its recent questions that were like the one before."""
    usual: float = 0.0
    """Its share of the answers before `rising_since`."""
    recent: float = 0.0
    evidence: float = 0.0
    rising_since: float = 0.0
    rising_count: int = 0
    rising_total: float = 0.0
    canned_above: float | None = None
    """While it counts as canned, the share that it is compared with."""

    @property
    def fits_any_question(self) -> bool:
        return self.questions >= FEWEST_QUESTIONS and self.alike < MOST_ALIKE

    def learn(self, seen: int) -> None:
        """Takes the stretch since `rising_since` as usual."""
        weight = max(self.rising_count, min(seen, MEMORY), 1)
        self.usual += (self.rising_total - self.rising_count * self.usual) / weight
        self.evidence, self.rising_count, self.rising_total, self.canned_above = 0.0, 0, 0.0, None


class CannedAnswers(msgspec.Struct):
    """A CUSUM of bets on the share of each common answer."""

    answers: dict[int, RepeatedAnswer] = {}
    seen: int = 0
    previous: Wording | None = None
    unrelated: int = 0
    unrelated_likeness: float = 0.0
    """What questions that get different answers have in common: a template, or just the language."""

    def observe(self, at: float, turns: Sequence[Wording], threshold: float) -> None:
        """Takes one conversation."""
        if not (turns := [each for each in turns if each.question]):
            return
        self.seen += 1
        self._note_unrelated(turns[0])
        # Said once in a longer conversation, an answer is a step of a script, such as a greeting or goodbye.
        if len(turns) == 1:
            shares = {turns[0].answer: 1.0}
        else:
            counts = Counter(each.answer for each in turns)
            shares = {key: count / len(turns) for key, count in counts.items() if count > 1}
        for turn in turns:
            if turn.answer in shares:
                self._note_question(turn)
        # A fallback that is merely reworded has the old one's share.
        fallback = max((each.usual for each in self.answers.values() if each.fits_any_question), default=0.0)
        enough, memory = math.log(threshold), min(self.seen, MEMORY)
        for key, answer in self.answers.items():
            if key in shares or answer.rising_count:
                self._bet(answer, at, shares.get(key, 0.0), max(answer.usual, fallback), enough)
            else:  # most answers: it is not given and has nothing to lose
                answer.recent, answer.rising_since = 0.0, at
                answer.usual -= answer.usual / memory
        while len(self.answers) > MOST_ANSWERS:
            standings = [
                (e.canned_above is not None, e.usual + e.evidence / 100) for e in self.answers.values()
            ]
            del self.answers[list(self.answers)[standings.index(min(standings))]]

    def canned(self) -> dict[int, RepeatedAnswer]:
        return {key: each for key, each in self.answers.items() if each.canned_above is not None}

    def accept(self) -> None:
        for answer in self.canned().values():
            answer.learn(answer.rising_count)

    def _note_unrelated(self, turn: Wording) -> None:
        if self.previous and self.previous.answer != turn.answer:
            self.unrelated += 1
            likeness = _likeness(self.previous.question, turn.question)
            self.unrelated_likeness += (likeness - self.unrelated_likeness) / min(self.unrelated, MEMORY)
        self.previous = Wording(turn.answer, turn.question)

    def _note_question(self, turn: Wording) -> None:
        answer = self.answers.setdefault(turn.answer, RepeatedAnswer())
        if answer.question:
            answer.questions += 1
            bar = min(1.0, self.unrelated_likeness + LIKENESS_MARGIN)
            is_alike = _likeness(answer.question, turn.question) >= bar
            answer.alike += (is_alike - answer.alike) / min(answer.questions, QUESTION_MEMORY)
        answer.question = turn.question

    def _bet(self, answer: RepeatedAnswer, at: float, share: float, usual: float, enough: float) -> None:
        if not answer.rising_count:
            answer.rising_since = at
        answer.rising_count += 1
        answer.rising_total += share
        answer.recent += (share - answer.recent) / min(answer.rising_count, RECENT_MEMORY)
        if answer.canned_above is not None:
            usual = answer.canned_above
        doubt = 1 / math.sqrt(max(1, min(self.seen - answer.rising_count, MEMORY)))
        limit = min(2 * usual + MIN_RISE, (1 + usual) / 2) + doubt * math.sqrt(usual * (1 - usual))
        answer.evidence = min(enough, answer.evidence + math.log1p(STAKE * (share / limit - 1)))
        if self.seen <= WARM_UP or answer.evidence <= 0:
            if answer.canned_above is not None:
                answer.rising_count, answer.rising_total = 0, 0.0
            answer.learn(self.seen)
        elif answer.evidence >= enough and answer.canned_above is None:
            if answer.fits_any_question:
                answer.canned_above = usual
            elif answer.rising_count > SURGE:
                answer.learn(self.seen)


def _likeness(one: bytes, other: bytes) -> float:
    either = len(places_in(one + other))
    return ((len(one) + len(other)) // 2 - either) / either
