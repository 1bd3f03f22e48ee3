"""What may be kept of a run and its scores, once the cheap scorers have seen all of it."""

import logging
from collections.abc import Callable

from msgspec.structs import replace

from spangauge.config.privacy import PrivacySettings
from spangauge.scoring.privacy.content import without_content
from spangauge.scoring.privacy.hidden_sources import failed, with_gap_if_wronged
from spangauge.scoring.privacy.piecewise import PiecewiseRedactor
from spangauge_scorers import Feedback, Run
from spangauge_scorers.leaks.placeholders import VALUE

log = logging.getLogger(__name__)

WITHHELD = "The rationale is withheld, since it may quote a redacted value."
NOT_STORED = "The rationale is not stored, since privacy.store_content is off."


class Privacy:
    def __init__(self, settings: PrivacySettings, key: bytes) -> None:
        self.redactor = PiecewiseRedactor(settings, key)
        self.stores_content = settings.store_content

    def keep(
        self, run: Run, feedback: list[Feedback], assess: Callable[[Run], list[Feedback]]
    ) -> tuple[Run, list[Feedback]]:
        """Outcomes and scores stay as they are. `assess` is what gave `feedback`."""
        try:
            return self._keep(run, feedback, assess)
        except Exception as error:  # its message may quote the run
            log.error(
                "Could not redact run %s (%s), and stored it without content", run.id, type(error).__name__
            )
            bare = replace(without_content(run, None), attributes={})
            return bare, [self._unexplained(each, WITHHELD) for each in feedback]

    def _keep(
        self, run: Run, feedback: list[Feedback], assess: Callable[[Run], list[Feedback]]
    ) -> tuple[Run, list[Feedback]]:
        redacted = self.redactor.run(run)
        if not self.stores_content:
            # A digest still tells when the instructions changed.
            digest = run.instructions and self.redactor.placeholder(VALUE, run.instructions)
            return without_content(redacted, digest), [
                self._unexplained(each, NOT_STORED) for each in feedback
            ]
        if redacted is run:
            return run, feedback
        # A rationale may quote part of a value, which no search would find. So it is written again.
        again = {each.name: each for each in assess(redacted)}
        redacted = with_gap_if_wronged(run, redacted, failed(again.values()) - failed(feedback), assess)
        return redacted, [self._explained(each, again.get(each.name)) for each in feedback]

    def _explained(self, original: Feedback, again: Feedback | None) -> Feedback:
        if again and (again.outcome, again.score) == (original.outcome, original.score):
            return again
        return self._unexplained(original, WITHHELD)

    def _unexplained(self, each: Feedback, notice: str) -> Feedback:
        return replace(
            each,
            rationale=None if each.outcome == "pass" else notice,
            error=each.error and notice,
            kind=each.kind and self.redactor.value(each.kind),
            metadata={"score": each.score},
        )
