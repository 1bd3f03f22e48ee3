"""Completion: did the user get a whole answer?"""

import re

from spangauge_scorers.core.base import DeclaredScorer
from spangauge_scorers.core.feedback import Feedback
from spangauge_scorers.core.finish_reasons import FORCED_ANSWER, standard_reason
from spangauge_scorers.core.run import Run
from spangauge_scorers.core.showing import clip, without_credentials
from spangauge_scorers.leaks.secrets import without_leaks

_VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff]")
_BAD_ENDINGS = {
    "length": ("cut off", "The answer was cut off at the model's token limit."),
    "content_filter": ("blocked", "The provider's content filter stopped the answer."),
    FORCED_ANSWER: ("out of steps", "The agent used all of its steps, and was made to answer."),
    "error": ("model error", "The last model call stopped with an error."),
    "malformed_function_call": ("malformed tool call", "The model ended on a malformed tool call."),
}


class Completion(DeclaredScorer):
    """Scores 1 if the run ended without an error, with an answer that is neither empty nor cut off.

    >>> Completion()(outputs="Booked.").outcome
    'pass'
    """

    def assess(self, run: Run) -> Feedback:
        if not run.complete:
            last = f" Its last tool call was {run.tool_calls[-1].name}." if run.tool_calls else ""
            return self.scored(0.0, f"The run never ended: its root span did not arrive.{last}", "incomplete")
        if run.error is not None:
            error = without_leaks(run.error).rstrip(".") or "unknown"
            kind = f"error: {error}" if re.fullmatch(r"[\w.]{1,80}", error) else "error"
            if run.error_message:
                message = run.error_message
                for call in run.all_tool_calls():
                    message = without_credentials(message, call.args)
                error += f": {without_leaks(message).rstrip('.')}"
            return self.scored(0.0, f"The run ended in an error: {clip(error, 200)}.", kind)
        if run.guardrail is not None:
            return self.without_answer(run)
        # The reason belongs to the last model call that was seen, which need not be the last one made.
        end_is_missing = run.partial and run.output is None
        if not end_is_missing and (ending := _BAD_ENDINGS.get(standard_reason(run.finish_reason or ""))):
            kind, rationale = ending
            tail = f' It ends: "{without_leaks(run.output)[-60:]}"' if run.output else ""
            return self.scored(0.0, rationale + tail, kind)
        if run.output is None:
            # If such runs were skipped, only an agent's failures would count, and its pass ratio would be 0.
            if run.answer_unseen and not run.partial:
                return self.scored(1.0, "The agent finished its turn. The answer's text was not captured.")
            return self.without_answer(run)
        if not _VISIBLE.search(run.output):
            after = f" after the call to {run.tool_calls[-1].name}" if run.tool_calls else ""
            return self.scored(0.0, f"The answer{after} is empty.", "empty answer")
        return self.scored(1.0, "The run ended with an answer.")
