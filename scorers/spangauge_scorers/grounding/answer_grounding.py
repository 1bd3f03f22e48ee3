"""AnswerGrounding: does the answer state an identifier or a link that nobody gave the agent?"""

from itertools import filterfalse, islice

from spangauge_scorers.core.base import DeclaredScorer
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.run import Run
from spangauge_scorers.grounding.evidence import MOST_REPORTED, Evidence
from spangauge_scorers.grounding.identifiers import mentions_in


class AnswerGrounding(DeclaredScorer):
    """Scores 1 if each identifier and link in the answer has a source in the run. Needs no reference.

    >>> AnswerGrounding()(inputs="Where is ORD-48213?", outputs="ORD-48213 has shipped.").outcome
    'pass'
    """

    def assess(self, run: Run) -> Feedback:
        if run.output is None:
            return self.without_answer(run)
        if skip := self.without_all_spans(run):
            return skip
        mentions = mentions_in(run.output)
        if not mentions:
            return self.scored(1.0, "The answer holds no identifier or link.")
        evidence = Evidence(run)
        evidence.add_context()
        for call in run.all_tool_calls():
            evidence.add_outcome(call)
        invented = list(islice(filterfalse(evidence.holds, dict.fromkeys(mentions)), MOST_REPORTED))
        if not invented:
            return self.scored(1.0, "Each identifier and link in the answer has a source.")
        shown = ", ".join(map(str, invented))
        if evidence.gap:
            return self.skipped(Skip.NOT_CAPTURED, f"The source of {shown} is unknown: {evidence.gap}.")
        rationale = f"In the answer, but not in the conversation or a tool result: {shown}."
        return self.scored(0.0, rationale, f"invented {invented[0].kind} in the answer")
