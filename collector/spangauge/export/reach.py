"""What replay cannot reproduce of a failing run. The gate must know, or it passes the broken release."""

import re
from contextlib import suppress

import msgspec

from spangauge.base.errors import UserError
from spangauge.config import Settings
from spangauge.datasets.gate import FallenScorer, LostCall, steps_with_calls
from spangauge.export.healthy import HealthyRuns
from spangauge.scoring.portable import adopted
from spangauge_scorers import Run
from spangauge_scorers.core.finish_reasons import FORCED_ANSWER, standard_reason
from spangauge_scorers.leaks.placeholders import MARK, PLACEHOLDER

_STEP_LIMIT = re.compile(r"(?<!Rate)Limit|Recursion|Convergence|Max(?:Turns|Steps|Iter)")
"""In the type of an error. Each framework has a name of its own for it."""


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
    if fallen.entry and MARK.encode() in msgspec.json.encode(run):
        with suppress(UserError):  # a judge, which read the placeholders in production too
            scorer = adopted(fallen.name, fallen.entry, Settings()).build()
            if scorer.scope != "conversation" and all(e.outcome == "pass" for e in scorer.feedbacks_for(run)):
                if MARK not in (run.output or ""):
                    return msgspec.structs.replace(fallen, hidden_in="run")
                passed = _placeholders(*healthy.answers_passing(fallen.name, run))
                # If each value of this answer has passed before, the value alone was not the fault.
                harmless = passed & _placeholders(run) if _placeholders(run.output) - passed else ()
                return msgspec.structs.replace(fallen, hidden_in="answer", harmless=sorted(harmless))
    return fallen


def _placeholders(*values: object) -> set[str]:
    return {found[0] for found in PLACEHOLDER.finditer(msgspec.json.encode(values).decode())}
