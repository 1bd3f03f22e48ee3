"""What replay cannot reproduce of a failing run. The gate must know, or it passes the broken release."""

from contextlib import suppress

import msgspec

from spangauge.base.errors import UserError
from spangauge.config import Settings
from spangauge.datasets.gate import FallenScorer, LostCall, steps_with_calls
from spangauge.export.healthy import HealthyRuns
from spangauge.scoring.portable import adopted
from spangauge_scorers import Run
from spangauge_scorers.core.finish_reasons import FORCED_ANSWER, standard_reason
from spangauge_scorers.leaks.placeholders import MARK


def lost_calls(run: Run, healthy: HealthyRuns) -> list[LostCall]:
    if not run.complete:  # a killed process says nothing about the call that it was in
        return []
    lost = []
    for top in run.tool_calls:
        is_last = top.step == run.tool_calls[-1].step if top.step is not None else top is run.tool_calls[-1]
        ended_run = is_last and run.error is not None
        for call in Run(tool_calls=[top]).all_tool_calls():
            # A failure that the run survived needs no recording: replay answers with an error too.
            if not call.result_captured and call.result is None and (ended_run or not call.failed):
                # Nothing shows that other arguments would help a tool that has never been seen to return.
                is_new = bool(healthy) and call is top and call.name not in healthy.tools
                is_any = ended_run and is_new and not call.failed
                lost.append(LostCall(call.name, None if is_any else call.args, ended_run))
    return lost


def too_many_steps(run: Run, healthy: HealthyRuns) -> int | None:
    """Each framework names its limit differently, so this goes by a run that outlasted every healthy one."""
    was_cut_off = run.error is not None or standard_reason(run.finish_reason or "") == FORCED_ANSWER
    if not (was_cut_off and healthy) or any(each.ended_run for each in lost_calls(run, healthy)):
        return None
    return steps if (steps := steps_with_calls(run)) > healthy.most_steps else None


def with_redaction_noted(fallen: FallenScorer, run: Run) -> FallenScorer:
    """The service scored the run before it redacted it, and the case has only the placeholders."""
    if fallen.entry and MARK.encode() in msgspec.json.encode(run):
        with suppress(UserError):  # a judge, which read the placeholders in production too
            scorer = adopted(fallen.name, fallen.entry, Settings()).build()
            if scorer.scope != "conversation" and all(e.outcome == "pass" for e in scorer.feedbacks_for(run)):
                hidden_in = "answer" if MARK in (run.output or "") else "run"
                return msgspec.structs.replace(fallen, hidden_in=hidden_in)
    return fallen
