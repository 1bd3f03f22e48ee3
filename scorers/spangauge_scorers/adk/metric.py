"""AdkMetric: ADK's own evaluators on a Run, for the number that `adk eval` gives."""

import asyncio
import contextvars
import importlib
import importlib.util
import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import field
from importlib.metadata import version
from typing import Any, Literal

import msgspec
from packaging.version import Version

from spangauge_scorers.core.base import DeclaredScorer, declared, given_as
from spangauge_scorers.core.expectations import EXPECTED_RESPONSE
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.options import check_limit, texts
from spangauge_scorers.core.run import Run
from spangauge_scorers.core.text import answer_text
from spangauge_scorers.custom.limit import Overtime, Stuck, TimeLimit
from spangauge_scorers.llm import Attempt, JudgeError, JudgeSettings
from spangauge_scorers.llm.meter import current_meter

Metric = Literal[
    "final_response_match_v2",
    "hallucinations_v1",
    "rubric_based_final_response_quality_v1",
    "rubric_based_tool_use_quality_v1",
    "rubric_based_multi_turn_trajectory_quality_v1",
    "safety_v1",
]
MATCH, HALLUCINATIONS, RESPONSE_RUBRICS, TOOL_RUBRICS, CONVERSATION_RUBRICS, SAFETY = Metric.__args__  # type: ignore[attr-defined]


_EVALUATORS = {
    MATCH: (MATCH, "FinalResponseMatchV2Evaluator"),
    HALLUCINATIONS: (HALLUCINATIONS, "HallucinationsV1Evaluator"),
    RESPONSE_RUBRICS: (RESPONSE_RUBRICS, "RubricBasedFinalResponseQualityV1Evaluator"),
    TOOL_RUBRICS: (TOOL_RUBRICS, "RubricBasedToolUseV1Evaluator"),
    CONVERSATION_RUBRICS: (
        "rubric_based_multi_turn_trajectory_evaluator",
        "RubricBasedMultiTurnTrajectoryEvaluator",
    ),
    SAFETY: ("safety_evaluator", "SafetyEvaluatorV1"),
}
"""The module and the class of each."""
_FIRST_ADK = {HALLUCINATIONS: "2.12", RESPONSE_RUBRICS: "2.8", CONVERSATION_RUBRICS: "2.2"}
"""An older google-adk lacks the metric, or would judge an answer without its retrieved documents."""
_TOKENS_BESIDES_THE_RUN = 2500
"""Roughly, one of ADK's prompts and a reply."""


@declared
class AdkMetric(DeclaredScorer):
    """Scores a run with the ADK evaluator that `metric` names.

    `rubrics` are required by the `rubric_` metrics. `model`, `judge`, `num_samples`, `threshold` and `name`
    are as in `JudgeScorer`.

    >>> AdkMetric("hallucinations_v1")(run=run)  # doctest: +SKIP
    """

    metric: Metric = field(kw_only=False)
    rubrics: dict[str, str] = given_as(list[str] | dict[str, str] | str | None)
    model: str | None = None
    judge: JudgeSettings = given_as(Mapping[str, Any] | JudgeSettings | None)
    num_samples: int = given_as(int | None)
    threshold: float = 0.5

    needs_judge = True
    deferred = True

    def __post_init__(self) -> None:
        metric, rubrics = self.metric, self.rubrics
        if metric not in _EVALUATORS:
            raise ValueError(f"metric must be one of {', '.join(_EVALUATORS)}, not {metric!r}")
        if metric in _FIRST_ADK and Version(found := version("google-adk")) < Version(_FIRST_ADK[metric]):
            raise ValueError(f"{metric} needs google-adk {_FIRST_ADK[metric]} or later, not {found}")
        for key, value in (("model", self.model), ("num_samples", self.num_samples)):
            if metric == SAFETY and value is not None:
                raise TypeError(f"{key} cannot be set for {SAFETY}, which Vertex AI manages")
        check_limit("num_samples", self.num_samples)
        if self.num_samples == 0:
            raise ValueError("num_samples must be 1 or more")
        if bool(rubrics) != metric.startswith("rubric_"):
            raise ValueError(f"rubrics {'do not apply to' if rubrics else 'are required for'} {metric}")
        self.name, self.num_samples = self.name or metric, self.num_samples or 5
        super().__post_init__()
        if not isinstance(rubrics, dict):
            self.rubrics = {str(number): text for number, text in enumerate(texts("rubrics", rubrics), 1)}
        self.judge = JudgeSettings.of(self.judge, self.model)
        self.uses_reference = metric == MATCH
        self._limit = TimeLimit(self.judge.timeout)

    def fingerprint(self) -> str:
        return f"google-adk {version('google-adk')} {self.metric} {self.rubrics} {self.num_samples}"

    def estimate(self, run: Run) -> tuple[int, int]:
        """Calls and tokens, without asking anything."""
        if self._skip(run):
            return 0, 0
        calls = {HALLUCINATIONS: 2, SAFETY: 1}.get(self.metric, self.num_samples)
        return calls, calls * (_TOKENS_BESIDES_THE_RUN + len(msgspec.json.encode(run, enc_hook=str)) // 3)

    def assess(self, run: Run) -> Feedback:
        if skip := self._skip(run):
            return skip
        attempts: list[Attempt] = []
        try:
            result = self._managed(run, attempts) if self.metric == SAFETY else self._judged(run, attempts)
        except JudgeError as error:
            feedback = self.broke(str(error), error.cause)
            feedback.metadata.update(retryable=error.retryable, retry_after=error.retry_after)
        else:
            rationale = f"ADK's {self.metric} is {result.overall_score:.3g}. {self._reasons(result)}"
            feedback = self.scored(float(result.overall_score), rationale.strip())
        feedback.metadata |= {
            "model": attempts[-1].model if attempts else None,
            "calls": len(attempts),
            "input_tokens": sum(each.input_tokens for each in attempts),
            "output_tokens": sum(each.output_tokens for each in attempts),
        }
        return feedback

    def _skip(self, run: Run) -> Feedback | None:
        if self.metric == MATCH and not _reference(run):
            return self.without_reference(run, EXPECTED_RESPONSE)
        if self.metric != TOOL_RUBRICS and (run.output is None or not run.complete):
            return self.without_answer(run)
        if self.metric in (MATCH, SAFETY):
            return None
        if self.metric == TOOL_RUBRICS and not run.tool_calls_known:
            return self.without_calls()
        if self.metric == HALLUCINATIONS and not run.output:
            return self.skipped(Skip.NOT_APPLICABLE, "The answer is empty.")
        unseen = (call for call in run.tool_calls if call.result is None and not call.result_captured)
        if self.metric == HALLUCINATIONS and (run.answer_gap or any(not call.failed for call in unseen)):
            return self.skipped(Skip.NOT_CAPTURED, "Some of what the model was given was not captured.")
        return self.without_all_spans(run)

    def _evaluator(self, **overrides: Any) -> Any:
        """A new one each time: ADK's rubric evaluators keep state."""
        from google.adk.evaluation.eval_metrics import BaseCriterion, EvalMetric

        criterion = BaseCriterion.model_validate(
            {
                "threshold": self.threshold,
                "judge_model_options": {"judge_model": self.judge.model, "num_samples": self.num_samples},
                "rubrics": [
                    {"rubric_id": key, "rubric_content": {"text_property": text}}
                    for key, text in self.rubrics.items()
                ],
            }
        )
        module, name = _EVALUATORS[self.metric]
        base = getattr(importlib.import_module(f"google.adk.evaluation.{module}"), name)
        # ADK 1 reads the threshold from the metric, and ADK 2 from its criterion.
        metric = EvalMetric(metric_name=self.metric, threshold=self.threshold, criterion=criterion)
        return type(name, (base,), overrides)(metric)

    def _judged(self, run: Run, attempts: list[Attempt]) -> Any:
        from spangauge_scorers.adk import invocation as adk_invocation
        from spangauge_scorers.adk.model import MeteredModel

        model = MeteredModel(model=self.judge.model, settings=self.judge)
        actual = adk_invocation.earlier_invocations(run) if self.metric == CONVERSATION_RUBRICS else []
        actual.append(adk_invocation.actual_invocation(run))
        expected = [adk_invocation.expected_invocation(run, _reference(run))] if self.uses_reference else None
        pending = self._evaluator(_setup_auto_rater=lambda _: model).evaluate_invocations(actual, expected)
        result: Any = None
        # The caller's thread may have a running event loop. ADK 1 divides by zero when it gets no verdict.
        with ThreadPoolExecutor(1) as thread, suppress(ZeroDivisionError):
            result = thread.submit(contextvars.copy_context().run, asyncio.run, pending).result()
        attempts += model.attempts
        if model.failure is not None:
            raise model.failure
        if result is None or result.overall_score is None:
            raise JudgeError("unreadable", f"ADK found no verdict in it. The last reply: {model.last_reply}")
        return result

    def _managed(self, run: Run, attempts: list[Attempt]) -> Any:
        """Vertex AI reports no tokens, so the request counts with its estimate."""
        from spangauge_scorers.adk.invocation import actual_invocation

        project = os.environ.get("GOOGLE_CLOUD_PROJECT") and os.environ.get("GOOGLE_CLOUD_LOCATION")
        if not (project or os.environ.get("GOOGLE_API_KEY")):
            raise JudgeError(
                "credentials", "set GOOGLE_API_KEY, or GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION."
            )
        if importlib.util.find_spec("vertexai") is None:
            raise ImportError(f"{SAFETY} needs an extra: pip install 'spangauge[vertex-eval]'")
        evaluator, invocations, tokens = self._evaluator(), [actual_invocation(run)], self.estimate(run)[1]
        if meter := current_meter.get():
            meter.reserve(tokens)
        started, failure = time.monotonic(), None
        try:
            result = self._limit.call(lambda: evaluator.evaluate_invocations(invocations)).result()
            if result.overall_score is None:
                failure = JudgeError("unreadable", f"Vertex AI gave no score. {self._reasons(result)}")
        except (Overtime, Stuck):
            failure = JudgeError("timeout", f"the limit is {self.judge.timeout:g} s.")
        except Exception as error:
            failure = JudgeError("outage", f"{type(error).__name__}: {error}")
        cause = failure.cause if failure else None
        attempts.append(Attempt(SAFETY, tokens, 0, time.monotonic() - started, cause))
        if meter:
            meter.settle(tokens, attempts[-1])
        if failure:
            raise failure
        return result

    def _reasons(self, result: Any) -> str:
        turns = result.per_invocation_results
        verdicts = {1: " Met.", 0: " Not met."}
        return " ".join(
            f"[{self.rubrics.get(each.rubric_id, each.rubric_id)}]{verdicts.get(each.score, '')} "
            f"{each.rationale or ''}"
            for each in (turns and turns[-1].rubric_scores) or ()
        )


def _reference(run: Run) -> str:
    value = run.expectations.get(EXPECTED_RESPONSE)
    return "" if value is None else answer_text(value)
