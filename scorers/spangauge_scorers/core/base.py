"""What all scorers share: the direct call, the verdict, and the rule that a broken scorer is an error."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, dataclass_transform

from spangauge_scorers.core.conversation import Conversation
from spangauge_scorers.core.direct import run_from_call
from spangauge_scorers.core.expectations import ACTUAL_CALLS, AMBIGUOUS, note_on
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.finish_reasons import STOPPED
from spangauge_scorers.core.run import Run

Scope = Literal["run", "conversation"]
T = TypeVar("T")


def snake_case(class_name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", class_name).lower()


def _default(make: Callable[[type], Any]) -> Any:
    """An attribute's value until it is set. Unlike a class attribute, a dataclass does not inherit it."""

    class Default:
        def __get__(self, scorer: object, kind: type) -> Any:
            if scorer is None:
                raise AttributeError("only an instance has this attribute")
            return make(kind)

    return Default()


class Scorer(ABC):
    """The base of all scorers. A subclass implements `assess`; its arguments are its configuration keys.

    `name` labels the results and defaults to the class name in snake case. `threshold` is the lowest score
    that passes. One that sets `scope = "conversation"` also implements `assess_conversation`.

    >>> class Brief(Scorer):
    ...     def assess(self, run):
    ...         return self.scored(float(len(run.output) < 80), "Measured the answer.")
    >>> Brief()(outputs="Booked.").outcome
    'pass'
    """

    # For a subclass that never calls `__init__`, as a dataclass does not.
    name: str = _default(lambda kind: snake_case(kind.__name__))
    threshold: float = _default(lambda kind: 0.5)

    needs_judge: bool = False
    """It calls a model, so its runs count against the budget."""
    judge: Any = None
    """The `JudgeSettings` of a scorer that needs a judge."""
    uses_reference: bool = False
    """Its scores may depend on `run.expectations`, and so on the reference files."""
    deferred: bool = False
    """It must not run on the pipeline's thread: it calls a model, or is a user's code."""
    scope: Scope = "run"
    """What gets one result. A scorer of conversations is called through `feedbacks_for_conversation`."""

    def __init__(self, *, name: str | None = None, threshold: float = 0.5) -> None:
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}")
        self.name = name or snake_case(type(self).__name__)
        self.threshold = threshold

    @abstractmethod
    def assess(self, run: Run) -> Feedback:
        """Score a run. Its reference, if it has one, is in `run.expectations`."""

    def assess_conversation(self, conversation: Conversation) -> Feedback:
        """Score a whole conversation. Only a scorer whose `scope` says so is asked to."""
        raise NotImplementedError(f"{type(self).__name__} scores one run at a time")

    def prepare(self) -> None:  # noqa: B027 - most scorers have nothing to load
        """Load now what the first `assess` would have to. Optional, and safe on another thread."""

    def estimate(self, run: Run) -> tuple[int, int]:
        """The model calls and tokens that scoring `run` is expected to take."""
        return 0, 0

    def estimate_conversation(self, conversation: Conversation) -> tuple[int, int]:
        """Like `estimate`, for a scorer of conversations."""
        return 0, 0

    def fingerprint(self) -> str:
        """What decides its scores besides its settings, such as a prompt or a function's source."""
        return ""

    def __call__(
        self,
        *,
        inputs: Any = None,
        outputs: Any = None,
        expectations: Mapping[str, Any] | None = None,
        retrieved: Sequence[str] | None = None,
        run: Run | None = None,
        trace: Run | None = None,
        conversation: Conversation | Sequence[Run] | None = None,
    ) -> Feedback:
        if conversation is not None:
            return self.feedbacks_for_conversation(self.given_conversation(conversation))[0]
        return self.feedback_for(run_from_call(inputs, outputs, expectations, retrieved, run or trace))

    def feedback_for(self, run: Run) -> Feedback:
        """Like `assess`, but never raises."""
        if run.limit:
            return self.past_limit(run)
        try:
            return self.assess(run)
        except Exception as error:
            return self.broke(f"{type(error).__name__}: {error}")

    def feedback_for_each(self, runs: Sequence[Run]) -> list[Feedback]:
        """`feedback_for` of each run, in less time. If one run breaks the scorer, all are scored again."""
        assess = self.assess
        try:
            return [self.past_limit(run) if run.limit else assess(run) for run in runs]
        except Exception:
            return list(map(self.feedback_for, runs))

    def feedbacks_for(self, run: Run) -> list[Feedback]:
        """Every result for a run: at least one, each under a name of its own. Never raises."""
        return [self.feedback_for(run)]

    def feedbacks_for_conversation(self, conversation: Conversation) -> list[Feedback]:
        """Like `feedbacks_for`, for a scorer of conversations. Never raises."""
        if limited := next((run for run in conversation.runs if run.limit), None):
            return [self.past_limit(limited)]
        try:
            return [self.assess_conversation(conversation)]
        except Exception as error:
            return [self.broke(f"{type(error).__name__}: {error}")]

    def given_conversation(self, given: Conversation | Sequence[Run]) -> Conversation:
        """The `conversation` of a direct call."""
        if self.scope != "conversation":
            raise TypeError(f"{self.name} scores one run at a time; call it with run=")
        return given if isinstance(given, Conversation) else Conversation(list(given))

    def scored(self, score: float, rationale: str, kind: str | None = None) -> Feedback:
        threshold = self.threshold
        metadata = {"score": score, "threshold": threshold}
        if score >= threshold:
            return Feedback("yes", rationale, metadata, self.name)
        return Feedback("no", rationale, metadata, self.name, kind=kind)

    def skipped(self, reason: Skip, rationale: str) -> Feedback:
        return Feedback(None, rationale, {}, self.name, None, str(reason))

    def without_reference(self, run: Run, key: str) -> Feedback:
        """The skip for a run whose expectations lack `key`."""
        reason = Skip.AMBIGUOUS_REFERENCE if key in run.expectations.get(AMBIGUOUS, ()) else Skip.NO_REFERENCE
        return self.skipped(reason, f"The run has no {key}.{note_on(run, key)}")

    def without_all_spans(self, run: Run) -> Feedback | None:
        """The skip for a run whose trajectory may have gaps, or None if it is whole."""
        if not run.complete:
            return self.skipped(Skip.INCOMPLETE, "The run never ended, so tool calls may be missing.")
        if run.partial:
            return self.skipped(
                Skip.INCOMPLETE,
                "A model call has no span: it never arrived, was past a limit, or a callback answered.",
            )
        return None

    def past_limit(self, run: Run) -> Feedback:
        """The skip for a run that lost something to a limit of ours, which is not the agent's fault."""
        return self.skipped(Skip.LIMIT, f"The run is not scored, since {run.limit}.")

    def without_calls(self) -> Feedback:
        """The skip for a direct call that says nothing of tool calls."""
        return self.skipped(Skip.NOT_CAPTURED, f"The tool calls are unknown: give a run or {ACTUAL_CALLS}.")

    def without_answer(self, run: Run) -> Feedback:
        """The skip for a run whose answer is unknown."""
        if run.guardrail is not None:
            return self.skipped(Skip.NOT_APPLICABLE, "A guardrail stopped the run before it answered.")
        if not run.complete:
            return self.skipped(Skip.INCOMPLETE, "The run never ended, so its answer is unknown.")
        if run.error is not None:
            return self.skipped(Skip.NOT_APPLICABLE, "The run ended in an error, with no answer.")
        if run.paused:
            return self.skipped(Skip.NOT_APPLICABLE, "The run paused to wait, so it has no answer yet.")
        if run.finish_reason == STOPPED:
            return self.skipped(
                Skip.NOT_CAPTURED, "The answer was stopped. The spans do not show if by a user or a timeout."
            )
        if run.input is not None and run.tool_calls and not run.partial:
            return self.skipped(Skip.NOT_CAPTURED, "The run ended on a tool call; no answer was captured.")
        return self.skipped(Skip.NOT_CAPTURED, "The answer was not captured.")

    def broke(self, error: str, reason: str = "exception") -> Feedback:
        return Feedback(None, error, {}, self.name, error, reason)


def given_as(annotation: Any, default: Any = None) -> Any:
    """A setting that is given as `annotation`, and that `__post_init__` turns into the field's own type."""
    return field(default=default, metadata={"given_as": annotation})


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def declared(scorer_type: type[T]) -> type[T]:
    """Makes a class's annotated attributes its settings: keyword arguments, and keys in the configuration."""
    return dataclass(kw_only=True, eq=False, repr=False)(scorer_type)


@declared
class DeclaredScorer(Scorer):
    """A scorer whose settings are `@declared` fields. Subclasses check them in `__post_init__`."""

    name: str = ""
    threshold = 0.5  # not a field: only a subclass that declares it takes it as a setting

    def __post_init__(self) -> None:
        Scorer.__init__(self, name=self.name, threshold=self.threshold)
        if self.scope not in ("run", "conversation"):
            raise ValueError(f"scope must be run or conversation, not {self.scope!r}")
        self.deferred = self.deferred or self.scope == "conversation"
