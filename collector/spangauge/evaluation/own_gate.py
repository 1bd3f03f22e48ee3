"""The gate that an incident's export brings: its scorers back at their baseline, and its guards."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from spangauge.base.errors import UserError
from spangauge.base.text import counted
from spangauge.config import Settings
from spangauge.datasets import Case
from spangauge.datasets.gate import CaseGate, FallenScorer
from spangauge.evaluation.conversations import conversations_in
from spangauge.evaluation.gates import Gate, GateResult
from spangauge.evaluation.guards import guard_verdicts
from spangauge.evaluation.results import Results, TurnResult, value_of
from spangauge.evaluation.scoring import Check
from spangauge.scoring.portable import adopted
from spangauge_scorers import Run

_NOT_CARRIED = "it is custom code or an outcome from outside, which a set cannot bring"


def attach_gates(rows: Iterable[TurnResult], items: Iterable[Case | Run]) -> None:
    """A run that is a case of two incidents has the demands of both."""
    gates: dict[str, CaseGate] = {}
    for case in items:
        if isinstance(case, Case) and case.gate:
            known = gates.get(case.id)
            gates[case.id] = case.gate.joined(known) if known else case.gate
    for row in rows:
        row.gate = gates.get(row.case_id)


@dataclass(frozen=True)
class OwnGate:
    settings: Settings
    redact: Callable[[Run], Run]
    limits: Sequence[Gate] = ()
    """From `--fail-under`. They take the place of the set's baselines, but not of its other demands."""
    guards: bool = True

    def checks(self, items: Iterable[Case | Run], local: Sequence[Check]) -> list[Check]:
        """The local checks, and those that the set brings. Raises UserError if it needs another."""
        checks = {check.scorer.name: check for check in local}
        for name, fallen in _fallen_in(items).items():
            if not self.limits or any(name in (e.metric, e.metric.rpartition("/")[0]) for e in self.limits):
                try:
                    checks |= self._check_for(fallen, checks.get(name))
                except UserError as error:
                    raise UserError(
                        f"The set's gate needs the scorer {name!r}, but {error}. Pass a configuration that "
                        "has it with --config, or gate on another scorer with --fail-under NAME=X."
                    ) from None
        return list(checks.values())

    def verdicts(self, results: Results) -> list[GateResult]:
        limits = [_with_evidence(limit.judge(results), results.rows) for limit in self.limits]
        return [*(limits or _baseline_verdicts(results)), *guard_verdicts(results)]

    def _check_for(self, fallen: FallenScorer, local: Check | None) -> dict[str, Check]:
        """An entry that the user spelled out wins. A bare default gives way to the service's settings."""
        name, entries = fallen.name, self.settings.scorers
        is_bare = any(e.type == name and e.name in (None, name) and not e.arguments for e in entries)
        if fallen.entry and (local is None or (is_bare and not local.scorer.needs_judge)):
            return {name: Check(adopted(name, fallen.entry, self.settings).build(), redact=self.redact)}
        if local:
            # Its `when` chose these runs in production, perhaps by a service name that they lack here.
            return {name: local if self.limits else replace(local, selects=lambda run: True)}
        if any(":" in entry.type for entry in entries):  # custom code may give a result of any name
            return {}
        raise UserError(_NOT_CARRIED)


def with_carried(items: Iterable[Case | Run], given: Sequence[Check]) -> list[Check]:
    """Adds the set's scorers that need no configuration. Any other that is missing fails its verdict."""
    checks, names = list(given), {check.scorer.name for check in given}
    for name, fallen in _fallen_in(items).items():
        if fallen.entry and name not in names:
            with suppress(UserError):
                checks.append(Check(adopted(name, fallen.entry, Settings()).build()))
    return checks


def own_verdicts(results: Results) -> list[GateResult]:
    """All that the set demands."""
    return [*_baseline_verdicts(results), *guard_verdicts(results)]


def _fallen_in(items: Iterable[Case | Run]) -> dict[str, FallenScorer]:
    gates = [case.gate for case in items if isinstance(case, Case) and case.gate]
    return {each.name: each for gate in gates for each in gate.scorers}


def _baseline_verdicts(results: Results) -> Iterator[GateResult]:
    rows_of = defaultdict(list)
    for row in results.rows:
        for demand in {(e.name, e.baseline, e.fell_to) for e in (row.gate.scorers if row.gate else ())}:
            rows_of[demand].append(row)
    for (name, baseline, fell_to), rows in sorted(rows_of.items(), key=lambda item: item[0]):
        own = Results(rows, list(results.summaries))
        verdict = Gate(f"{name}/score", baseline).judge(own)
        # A graded score of a few cases is below its long-run mean half of the time, even after a true fix.
        is_near = Gate(f"{name}/score", (baseline + fell_to) / 2).judge(own).passed
        if not verdict.passed and is_near and not own.summaries[name].failed:
            reason = f"no case fails, and {verdict.value:.3f} is near the baseline of {baseline:g}"
            verdict = replace(verdict, passed=True, reason=reason)
        yield _with_evidence(replace(verdict, gate=name), rows)


def _with_evidence(verdict: GateResult, rows: Sequence[TurnResult]) -> GateResult:
    """A mean leaves out what was not scored, so an agent could pass by hiding what a fallen scorer reads."""
    if not verdict.passed:
        return verdict
    names = {verdict.gate, verdict.gate.removesuffix("/mean"), verdict.gate.removesuffix("/score")}
    cases = conversations_in([r for r in rows if r.gate and any(e.name in names for e in r.gate.scorers)])
    unscored = sum(
        all(value_of(row.feedback[name]) is None for row in turns for name in names & row.feedback.keys())
        for turns in cases
    )
    those = f"of the {counted(len(cases), 'case')} that failed it"
    if 2 * unscored > len(cases):
        return replace(verdict, passed=False, reason=f"it skipped or could not score {unscored:,} {those}")
    if hidden := sum(_is_hidden(turns[-1], names) for turns in cases):
        advice = "replace the set's <redacted:...> placeholders with made-up values, or list them as harmless"
        return replace(
            verdict, passed=False, reason=f"redaction hides the fault in {hidden:,} {those}; {advice}"
        )
    return verdict


def _is_hidden(row: TurnResult, names: set[str]) -> bool:
    """An answer that no longer repeats a placeholder is evidence of a fix. One that does is none."""
    run = row.run
    texts = {"answer": run.output, "run": [run.input, run.output, run.history, run.tool_calls]}
    return any(
        each.is_blind_to(str(texts[each.hidden_in]))
        for each in (row.gate.scorers if row.gate else ())
        if each.name in names and each.hidden_in
    )
