"""What replay cannot reproduce of a failing run. The gate must know, or it passes the broken release."""

import re

import msgspec
from msgspec.structs import replace

from spangauge.base.errors import UserError
from spangauge.config import Settings
from spangauge.datasets.gate import FallenScorer, LostCall, steps_with_calls
from spangauge.export.healthy import HealthyRuns
from spangauge.scoring.portable import adopted
from spangauge_scorers import Run
from spangauge_scorers.core.finish_reasons import FORCED_ANSWER, standard_reason
from spangauge_scorers.leaks.placeholders import MARK

_STEP_LIMIT = re.compile(r"(?<!Rate)Limit|Recursion|Convergence|Max(?:Turns|Steps|Iter)")
"""In the type of an error. Each framework has a name of its own for it."""
_MOST_PHRASES = 50


def lost_calls(run: Run, healthy: HealthyRuns) -> list[LostCall]:
    """A killed process says nothing about the call that it was in."""
    if run.status != "error" or not run.tool_calls:
        return []
    last = run.tool_calls[-1]
    tops = [last] if last.step is None else [call for call in run.tool_calls if call.step == last.step]
    calls = [e for e in Run(tool_calls=tops).all_tool_calls() if not e.result_captured and e.result is None]
    # A call that raised takes those beside it down too.
    raised = [call for call in calls if call.failed and "Cancelled" not in (call.error or "")]
    # Nothing shows that other arguments would help a tool that has never been seen to return.
    new = {call.name for call in tops if not call.failed} - healthy.tools if healthy else set()
    return [LostCall(call.name, None if call.name in new else call.args) for call in raised or calls]


def too_many_steps(run: Run, healthy: HealthyRuns) -> int | None:
    """None unless a limit cut the run off, after more steps than any healthy run took."""
    is_forced = standard_reason(run.finish_reason or "") == FORCED_ANSWER
    if not (healthy and (is_forced or _STEP_LIMIT.search(run.error or ""))):
        return None
    return steps if (steps := steps_with_calls(run)) > healthy.most_steps else None


def with_redaction_noted(fallen: FallenScorer, run: Run, healthy: HealthyRuns) -> FallenScorer:
    """The service scored the run before it redacted it, and the case has only the placeholders."""
    if not (fallen.entry and MARK in (whole := msgspec.json.encode(run).decode())):
        return fallen
    try:
        scorer = adopted(fallen.name, fallen.entry, Settings()).build()
    except UserError:  # a judge, which read the placeholders in production too
        return fallen

    def passes(given: Run) -> bool:
        return all(each.outcome == "pass" for each in scorer.feedbacks_for(given))

    if scorer.scope == "conversation" or not passes(run):
        return fallen
    # If the scorer does not read the answer, a clean one proves nothing.
    if MARK not in (answer := run.output or "") or passes(replace(run, output=None, outputs=None)):
        return replace(fallen, hidden_in="run")
    passed = [phrase for value, phrase in healthy.phrases_passing(fallen.name, run) if value in whole]
    noted = replace(fallen, hidden_in="answer", passed_in=passed[:_MOST_PHRASES])
    return noted if noted.is_blind_to(answer) else replace(noted, passed_in=[])
