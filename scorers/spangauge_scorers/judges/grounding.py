"""Hallucination and RetrievalGroundedness: does each sentence of the answer have a source?"""

from collections.abc import Mapping, Sequence
from typing import Any

from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.run import SEARCH_GAP, Run
from spangauge_scorers.core.sentences import sentences
from spangauge_scorers.judges import record
from spangauge_scorers.judges.base import ItemScore, JudgeScorer
from spangauge_scorers.judges.question import Question

_VERDICTS = """Use no knowledge of your own. The verdicts:
- supported: the sources state it, or it follows from them by plain reasoning or arithmetic.
- unsupported: it states something, even one detail, that the sources do not.
- contradicted: the sources say otherwise.
- no_claim: it states no fact, like a greeting, a question, a heading or an admission of not knowing."""


class _SentenceJudge(JudgeScorer):
    labels: Mapping[str, float] = {"supported": 1.0, "unsupported": 0.0, "contradicted": 0.0, "no_claim": 1.0}
    from_absence = ("unsupported",)
    noun = "sentences"
    passed = "are supported or claim nothing"
    failure = "claim without support"

    def ask_of_answer(self, run: Run, data: Mapping[str, Any], gap: str | None) -> list[Question] | Feedback:
        if not (found := sentences(self.answer_of(run) or "")):
            return self.skipped(Skip.NOT_APPLICABLE, "The answer has no sentence to check.")
        return self.ask(data, gap, each=found)

    def conclude(self, findings: Sequence[ItemScore], gap: str | None) -> Feedback:
        """A greeting earns no score for an answer whose every claim is in doubt."""
        claims = [each for each in findings if each.label != "no_claim"]
        unchecked = claims and all(each.score is None for each in claims)
        return super().conclude(claims if unchecked else findings, gap)


class Hallucination(_SentenceJudge):
    """Scores the share of the answer's sentences that the agent's sources support. Higher is better.

    >>> Hallucination(threshold=0.8)(run=run)  # doctest: +SKIP
    """

    uses_reference = True
    task = (
        '"sentences" is the agent\'s answer, in order. Check each sentence against the sources, which are '
        "all the other fields. A tool call's arguments show what the agent tried; only its result shows what "
        f"is true or was done. {_VERDICTS}"
    )

    def questions(self, run: Run) -> list[Question] | Feedback:
        if run.output is None:
            return self.without_answer(run)
        if skip := self.without_all_spans(run):
            return skip
        if run.input is None:
            return self.without_input()
        if missing := record.missing_result(run):
            return self.skipped(Skip.NOT_CAPTURED, missing)
        data = record.everything_given(run) | {"stated_context": run.expectations.get("context")}
        gap = record.evidence_gap(run)
        sources = ("tool_calls", "documents", "other_inputs", "stated_context")
        if gap == SEARCH_GAP and not any(data[source] for source in sources):
            return self.skipped(Skip.NOT_CAPTURED, f"There is nothing to check the answer against: {gap}.")
        if all(data[source] is None for source in sources):
            gap = gap or "the call gave no run, tool results or documents"
        return self.ask_of_answer(run, data, gap)


class RetrievalGroundedness(_SentenceJudge):
    """Scores the share of sentences that the retrieved documents support. By default all must be.

    >>> RetrievalGroundedness()(outputs="It costs $5.", retrieved=["Price: $5"])  # doctest: +SKIP
    """

    default_threshold = 1.0
    task = (
        '"sentences" is the agent\'s answer to "question", in order. Check each sentence against the '
        f'sources, which are "documents" alone. {_VERDICTS}'
    )

    def questions(self, run: Run) -> list[Question] | Feedback:
        if run.output is None:
            return self.without_answer(run)
        if run.retrieved is None:
            return self.skipped(Skip.NOT_CAPTURED, record.NO_DOCUMENTS)
        if skip := self.without_all_spans(run):
            return skip
        data = {"question": run.input, "documents": run.retrieved}
        return self.ask_of_answer(run, data, run.answer_gap or record.search_gap(run))
