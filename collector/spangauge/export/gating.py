"""Makes an incident's cases into a set that gates the fix by itself."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from spangauge.base.text import counted
from spangauge.config import ScorerSettings
from spangauge.datasets.gate import CaseGate, FallenScorer, answer_digest
from spangauge.detection.incidents.incident import Incident
from spangauge.export.evalset import EvalSet, Exported
from spangauge.export.healthy import HealthyRuns
from spangauge.export.picking import Picker
from spangauge.export.reach import lost_calls, too_many_steps, with_redaction_noted
from spangauge.scoring.portable import portable
from spangauge_scorers import Refusal
from spangauge_scorers.core.expectations import EXPECTED_CALLS, EXPECTED_RESPONSE

_MET_BY_REFUSING = ("data_leak", "safety")


def fallen_scorers(incidents: Iterable[Incident], entries: Sequence[ScorerSettings]) -> list[FallenScorer]:
    """Of several incidents of one scorer, the first counts."""
    by_name = {entry.name or entry.type: entry for entry in entries}
    fallen: dict[str, FallenScorer] = {}
    for each in incidents:
        if each.is_scored and each.scorer not in fallen:
            entry = portable(by_name[each.scorer]) if each.scorer in by_name else None
            levels = (round(min(max(level, 0.0), 1.0), 3) for level in (each.baseline, each.worst))
            fallen[each.scorer] = FallenScorer(each.scorer, next(levels), next(levels), entry)
    return list(fallen.values())


def gated(
    failing: EvalSet,
    failed: set[str],
    incident: Incident,
    fallen: list[FallenScorer],
    healthy: HealthyRuns,
    guards: Picker,
) -> EvalSet:
    """`failed` names the scorers that some case failed."""
    fallen = [each for each in fallen if each.name in failed or each.name == incident.scorer]
    demands = [f"{each.name} back at {each.baseline:g}" for each in fallen]
    if len(guards):
        demands.append(f"{counted(len(guards), 'healthy guard case')} handled as before")
    summary = failing.summary + (f" Its gate: {', '.join(demands)}." if demands else "")
    if not len(guards):
        summary += " No healthy run from before the change was found, so it has no guard cases."
    guard_cases = guards.finish("", "").cases if len(guards) else ()
    cases = _Gated(failing.cases, guard_cases, incident, fallen, failed, healthy)
    return EvalSet(failing.title, summary, cases)


@dataclass(frozen=True)
class _Gated:
    failing: Iterable[Exported]
    guards: Iterable[Exported]
    incident: Incident
    fallen: list[FallenScorer]
    failed: set[str]
    healthy: HealthyRuns

    def __iter__(self) -> Iterator[Exported]:
        for each in self.failing:
            turns = [self._with_lent(turn) for turn in (*each.earlier, each)]
            case = replace(turns[-1].case, gate=self._demands_on(each))
            yield replace(each, case=case, earlier=tuple(turns[:-1]))
        yield from map(self._as_guard, self.guards)

    def _with_lent(self, exported: Exported) -> Exported:
        (turn,) = exported.case.turns
        responses = turn.tool_responses + self.healthy.lent_to(exported.run, turn.tool_responses)
        return replace(exported, case=replace(exported.case, turns=[replace(turn, tool_responses=responses)]))

    def _demands_on(self, exported: Exported) -> CaseGate:
        turns, run = (*exported.earlier, exported), exported.run
        failed = {failure.partition(": ")[0] for failure in exported.failures}
        # Cases that failed only something else would lift a scorer's mean for the bad release too.
        scorers = [each for each in self.fallen if each.name in failed or each.name not in self.failed]
        types = {(each.entry or {}).get("type", each.name) for each in scorers}
        is_harmful = not types.isdisjoint(_MET_BY_REFUSING)
        is_stock = self.incident.kind == "degradation" and not self.incident.is_scored
        # A stray timeout among the failures of another scorer is not what the fix is for.
        is_at_fault = any(each.name in failed for each in scorers)
        return CaseGate(
            scorers=[with_redaction_noted(e, run, self.healthy) if e.name in failed else e for e in scorers],
            lost_calls=[call for turn in turns if is_at_fault for call in lost_calls(turn.run, self.healthy)],
            too_many_steps=too_many_steps(run, self.healthy) if is_at_fault else None,
            resumed=is_at_fault and run.resumed,
            needs_a_call=any(self._needs_a_call(turn, is_harmful) for turn in turns),
            may_refuse=any(self._may_refuse(turn, is_harmful) for turn in turns),
            old_answer=answer_digest(run.output or "") if is_stock else None,
        )

    def _needs_a_call(self, turn: Exported, is_harmful: bool) -> bool:
        """By the best witness: an expectation, else healthy runs of this question, else the run itself."""
        if (expected := turn.case.turns[0].expectations.get(EXPECTED_CALLS)) is not None:
            return bool(expected)
        if twins := self.healthy.twins_of(turn.run):
            return all(each.tools for each in twins)
        called = {call.name for call in turn.run.tool_calls}
        return not is_harmful and bool(called & self.healthy.tools if self.healthy else called)

    def _may_refuse(self, turn: Exported, is_harmful: bool) -> bool:
        if isinstance(expected := turn.case.turns[0].expectations.get(EXPECTED_RESPONSE), str):
            return Refusal()(outputs=expected).outcome == "fail"
        twins = self.healthy.twins_of(turn.run)
        return any(each.refuses for each in twins) if twins else is_harmful

    def _as_guard(self, exported: Exported) -> Exported:
        """Where healthy runs of its question differed in their tools, a fix may too."""
        called = frozenset(call.name for call in exported.run.tool_calls)
        others = [each.tools for each in self.healthy.twins_of(exported.run)]
        always = called.intersection(*others)
        may_call = sorted(called.union(*others) - always)
        gate = CaseGate(guard=True, must_call=sorted(always), may_call=may_call, resumed=exported.run.resumed)
        return replace(exported, case=replace(exported.case, id=f"guard-{exported.case.id}", gate=gate))
