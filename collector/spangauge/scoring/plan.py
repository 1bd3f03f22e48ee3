"""The scorers and references of one configuration, ready to score runs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from spangauge.base.errors import UserError
from spangauge.base.suggestions import suggest
from spangauge.config import Settings
from spangauge.scoring.references import ReferenceRule, References
from spangauge.scoring.selection import Selector, Subject, draw
from spangauge.scoring.versions import version_of
from spangauge_scorers import Conversation, Feedback, JudgeScorer, ResponseMatch, Run, Scorer

DEFAULT_THREADS = 4

ScoreListener = Callable[[Run, Sequence[Feedback]], None]
"""Hears of scores once they are stored. It must neither block nor raise."""


@dataclass(frozen=True, slots=True)
class PlannedScorer:
    name: str
    scorer: Scorer
    sample: float
    when: Selector
    version: str
    on_failure_of: tuple[str, ...] = ()

    @property
    def needs_judge(self) -> bool:
        return self.scorer.needs_judge

    @property
    def reads_conversations(self) -> bool:
        return self.scorer.scope == "conversation"

    @property
    def is_deferred(self) -> bool:
        return self.scorer.deferred or self.reads_conversations

    @property
    def threads(self) -> int:
        """How many runs it scores at once, if it is deferred."""
        return self.scorer.judge.concurrency if isinstance(self.scorer, JudgeScorer) else DEFAULT_THREADS

    def estimate(self, subject: Subject) -> tuple[int, int]:
        """The calls and tokens that a judge expects to use."""
        try:
            if isinstance(subject, Conversation):
                return self.scorer.estimate_conversation(subject)
            return self.scorer.estimate(subject)
        except Exception:  # scoring this run will report the fault
            return 0, 0

    def feedbacks_for(self, subject: Subject) -> list[Feedback]:
        if isinstance(subject, Conversation):
            return self.scorer.feedbacks_for_conversation(subject)
        return self.scorer.feedbacks_for(subject)

    def assess_chosen(self, runs: Sequence[Run], draws: Sequence[float]) -> Sequence[Feedback | None]:
        """For a cheap scorer. None stands for a run that `sample` or `when` leaves out."""
        if self.sample == 1 and self.when.selects_all:
            return self.scorer.feedback_for_each(runs)
        return [
            self.scorer.feedback_for(run) if drawn < self.sample and self.when.selects(run) else None
            for run, drawn in zip(runs, draws, strict=True)
        ]

    def is_summoned_by(self, failed: Iterable[str]) -> bool:
        """Takes the names of the scorers that failed."""
        return any(name in self.on_failure_of for name in failed)


class ScoringPlan:
    def __init__(self, scorers: Sequence[PlannedScorer], references: References) -> None:
        self.scorers = list(scorers)
        self.references = references
        self.cheap = [entry for entry in scorers if not entry.is_deferred]
        self.deferred = [entry for entry in scorers if entry.is_deferred]
        self._samples = any(entry.sample < 1 for entry in self.cheap)
        for entry in scorers:
            self._check_on_failure_of(entry)

    def _check_on_failure_of(self, entry: PlannedScorer) -> None:
        cheap = [each.name for each in self.cheap]
        for name in entry.on_failure_of:
            if not entry.is_deferred:
                fault = "only a judge or a custom scorer takes this key"
            elif any(each.name == name for each in self.deferred):
                fault = f"{name!r} is a judge or a custom scorer; name a scorer that runs as the run closes"
            elif name not in cheap:
                fault = (
                    f"{name!r} is not among `scorers`; {suggest(name, cheap) if cheap else 'add it there'}"
                )
            else:
                continue
            raise UserError(f"Scorer {entry.name!r}: on_failure_of: {fault}")

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Reads the reference files, and raises UserError if one is at fault."""
        rules = [ReferenceRule(rule.expected_tools, rule.agent, rule.input) for rule in settings.rules]
        references = References(settings.references, rules)
        scorers = []
        for entry in settings.scorers:
            scorer = entry.build()
            version = version_of(entry, scorer, references.fingerprint)
            scorers.append(
                PlannedScorer(
                    scorer.name, scorer, entry.sample, Selector(entry.when), version, entry.on_failure_of
                )
            )
        return cls(scorers, references)

    def check_can_store(self, settings: Settings) -> None:
        if self.deferred and not settings.privacy.store_content:
            raise UserError(
                f"Scorer {self.deferred[0].name!r} reads the stored run, as every judge and custom scorer "
                "does, and privacy.store_content is off. Remove the scorer, or store content and redact it."
            )

    def prepare(self) -> None:
        """Does the scorers' slow imports now, so that the first run does not wait for them."""
        for entry in self.scorers:
            # Without reference files an expected answer is rare, and ROUGE's imports are large.
            idle = isinstance(entry.scorer, ResponseMatch) and not self.references.has_files
            if entry.sample > 0 and not idle:
                entry.scorer.prepare()

    def score(self, run: Run) -> list[Feedback]:
        """Attaches the run's reference, and gives the Feedback of the cheap scorers that select the run."""
        return self._attach(run) or self.assess(run)

    def score_all(self, runs: Sequence[Run]) -> list[list[Feedback]]:
        """What `score` gives for each run, in less time."""
        faults = [self._attach(run) for run in runs]
        assessed = iter(self._assess_all([run for run, fault in zip(runs, faults, strict=True) if not fault]))
        return [fault or next(assessed) for fault in faults]

    def assess(self, run: Run) -> list[Feedback]:
        return self._assess_all([run])[0]

    def _attach(self, run: Run) -> list[Feedback] | None:
        """If that fails, an error for each cheap scorer."""
        try:
            self.references.attach(run)
        except Exception as error:  # one run must not hold up the rest
            return [
                entry.scorer.broke(f"Looking for the reference failed: {error!r}") for entry in self.cheap
            ]
        return None

    def _assess_all(self, runs: Sequence[Run]) -> list[list[Feedback]]:
        """One scorer at a time, since the processor's caches hold the code of one but not of all."""
        draws = [draw(run.trace_id) for run in runs] if self._samples else [0.0] * len(runs)
        columns = [_shared(entry.assess_chosen(runs, draws)) for entry in self.cheap]
        return [[*filter(None, row)] for row in zip([None] * len(runs), *columns, strict=True)]


def _shared(column: Sequence[Feedback | None]) -> list[Feedback | None]:
    """Neighbours mostly get the same result. As one object, it is stored and counted with less work."""
    return [first for first, equal in groupby(column) for _ in equal]
