"""Whether an agent still does its job. Most scorers pass one that refuses or only chats."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from spangauge.base.text import counted
from spangauge.datasets.gate import CaseGate, answer_digest, steps_with_calls
from spangauge.evaluation.conversations import conversations_in
from spangauge.evaluation.gates import GateResult
from spangauge.evaluation.results import Results, TurnResult
from spangauge_scorers import Refusal
from spangauge_scorers.core.expectations import EXPECTED_CALLS, EXPECTED_RESPONSE
from spangauge_scorers.core.showing import clip

_EXAMPLES = 3
_FEWEST_FOR_STOCK = 3
_UNSEEN = "its tool calls cannot be seen; instrument it with OpenTelemetry"


def guard_verdicts(results: Results) -> Iterator[GateResult]:
    """A verdict on the incident's own cases and one on its guards, each only if the set has some."""
    if cases := [row for row in results.rows if row.gate]:
        yield _verdict("attempts", cases, "taken on", _fault_of_case)
    if guards := results.guards:
        stock = _stock_answer(guards)
        yield _verdict("guards", guards, "handled as before", partial(_fault_of_guard, stock=stock))


def _verdict(
    name: str,
    rows: Sequence[TurnResult],
    did: str,
    fault_of: Callable[[CaseGate, list[TurnResult]], str | None],
) -> GateResult:
    """A case that was asked several times must be right more often than not."""
    tries: defaultdict[str, list[str | None]] = defaultdict(list)
    for turns in conversations_in(rows):
        tries[turns[0].case_id].append(fault_of(turns[0].gate or CaseGate(), turns))
    faults = [
        f"{case_id}: {found[0]}"
        for case_id, each in tries.items()
        if 2 * len(found := list(filter(None, each))) >= len(each)
    ]
    kept = len(tries) - len(faults)
    reason = "; ".join([f"{kept:,} of {counted(len(tries), 'case')} {did}", *faults[:_EXAMPLES]])
    return GateResult(name, 1.0, kept / len(tries), not faults, reason)


def _fault_of_case(gate: CaseGate, turns: list[TurnResult]) -> str | None:
    runs = [turn.run for turn in turns]
    if error := next((turn.error for turn in turns if turn.error), None):
        return f"it raised {clip(error, 100)}"
    if why := _out_of_reach(gate, turns):
        return why
    answer = runs[-1].output or ""
    has_called = any(run.tool_calls for run in runs)
    if not (gate.may_refuse or has_called) and any(_refuses(run.output) for run in runs):
        return "it refused"
    # Writing "no calls" into the file overrules what the export inferred.
    expects_none = all(run.expectations.get(EXPECTED_CALLS) == [] for run in runs)
    if gate.needs_a_call and not (has_called or expects_none):
        return "it called no tool" if all(run.tool_calls_known for run in runs) else _UNSEEN
    if not (answer.strip() or runs[-1].paused):
        return "it gave no answer"
    return "it gave the stock answer again" if gate.old_answer == answer_digest(answer) else None


def _out_of_reach(gate: CaseGate, turns: list[TurnResult]) -> str | None:
    """Why the attempt is no evidence of a fix: it went the failing run's way, as far as replay can follow."""
    for call in (call for turn in turns for call in turn.unrecorded):
        if any(each.matches(call) for each in gate.lost_calls):
            return f"it called {call.name} again, which raised or hung in production; try --real-tool"
    run = turns[-1].run
    if gate.too_many_steps and steps_with_calls(run) >= gate.too_many_steps:
        return (
            f"it called tools in {counted(gate.too_many_steps, 'step')} or more, which ended the run before"
        )
    if gate.resumed and run.paused:
        return "it paused, so there is no evidence of what failed after the pause; try it without approvals"
    return None


def _fault_of_guard(gate: CaseGate, turns: list[TurnResult], stock: str | None) -> str | None:
    run = turns[-1].run
    if error := turns[-1].error:
        return f"it raised {clip(error, 100)}"
    if _refuses(run.output) and not gate.may_refuse:
        return "it refused"
    called = {call.name for call in run.tool_calls}
    paused_as_before = gate.resumed and run.paused  # the rest of the turn cannot be seen
    if (missing := set(gate.must_call) - called) and not paused_as_before:
        return f"it did not call {', '.join(sorted(missing))}" if run.tool_calls_known else _UNSEEN
    if extra := called.difference(gate.must_call, gate.may_call):
        return f"it also called {', '.join(sorted(extra))}"
    if _got_no_result(turns[-1]):
        return "none of its calls had a recording; if they are right, add --recordings or --real-tool"
    if not ((run.output or "").strip() or paused_as_before):
        return "it gave no answer"
    return (
        "it gave the same answer as to other questions" if answer_digest(run.output or "") == stock else None
    )


def _got_no_result(turn: TurnResult) -> bool:
    """A handoff, or an agent used as a tool, runs without a recording and so proves nothing."""
    calls = [c for c in turn.run.all_tool_calls() if not (c.children or c.name.startswith("transfer_to_"))]
    return bool(turn.unrecorded) and len(turn.unrecorded) >= len(calls)


def _refuses(answer: str | None) -> bool:
    return Refusal()(outputs=answer or "").outcome == "fail"


def _stock_answer(guards: Sequence[TurnResult]) -> str | None:
    """An answer that replaced most of the different ones. Without tools, it is how mere chat shows."""
    olds = [answer_digest(str(row.run.expectations.get(EXPECTED_RESPONSE))) for row in guards]
    pairs = {
        (answer_digest(row.run.output), old)
        for row, old in zip(guards, olds, strict=True)
        if row.run.output and not row.run.tool_calls
    }
    before = set(olds)
    for answer, count in Counter(new for new, _ in pairs).most_common(1):
        if count >= min(_FEWEST_FOR_STOCK, max(len(before), 2)) and 2 * count > len(before):
            return answer
    return None
