"""One try at scoring one run or conversation with a deferred scorer."""

from collections.abc import Callable
from typing import Any, NamedTuple

from spangauge.base.text import clean
from spangauge.scoring import PlannedScorer
from spangauge.scoring.selection import Subject
from spangauge.store.runs import storable
from spangauge.worker.jobs.budget import JobMeter, LedgerUnavailableError
from spangauge.worker.jobs.limits import Cost
from spangauge_scorers import Feedback
from spangauge_scorers.llm import JudgeError, metered

LONGEST_RETRY_AFTER_S = 3600.0

Redact = Callable[[Any], Any]


class Try(NamedTuple):
    feedback: list[Feedback]
    version: str
    cost: Cost
    refusal: JudgeError | None

    @property
    def lacks_budget(self) -> bool:
        """The budget refused a call that it will allow later."""
        return self.refusal is not None and self.refusal.retryable

    @property
    def lacks_store(self) -> bool:
        return isinstance(self.refusal, LedgerUnavailableError)

    @property
    def was_cut_off(self) -> bool:
        """It paid for calls, and then the budget ran out."""
        return self.lacks_budget and not self.lacks_store and self.cost.calls > 0

    @property
    def retry_after(self) -> float:
        """The seconds that the provider asked us to wait."""
        asked = (each.metadata.get("retry_after") for each in self.feedback if each.error is not None)
        return min(LONGEST_RETRY_AFTER_S, max([0.0, *(s for s in asked if isinstance(s, int | float))]))

    @property
    def was_rate_limited(self) -> bool:
        return any(each.reason == "rate_limited" for each in self.feedback)

    @property
    def may_work_later(self) -> bool:
        return self.lacks_budget or any(
            e.error is not None and e.metadata.get("retryable") for e in self.feedback
        )


def try_scoring(entry: PlannedScorer, subject: Subject, meter: JobMeter, redact: Redact) -> Try:
    try:
        with metered(meter):
            feedback = entry.feedbacks_for(subject)
    except BaseException as error:  # a user's subclass may even call sys.exit()
        if isinstance(error, KeyboardInterrupt):
            raise
        feedback = [entry.scorer.broke(f"{type(error).__name__}: {error}")]
    models = {attempt.model for attempt in meter.attempts if attempt.model and attempt.cause is None}
    if not models and entry.needs_judge:
        models = {
            model for each in feedback if each.value is not None and (model := each.metadata.get("model"))
        }
    version = f"{entry.version}@{'+'.join(sorted(models))}" if models else entry.version
    # A scorer's error can quote a secret of its own, such as a URL with a key.
    return Try([storable(redact(each)) for each in feedback], clean(version), meter.cost, meter.refusal)
