"""Chooses the runs of an incident, a data set or a filter."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from spangauge.base.errors import UserError
from spangauge.base.suggestions import suggest
from spangauge.config import ScorerSettings
from spangauge.detection.incidents.incident import Incident
from spangauge.detection.incidents.inquiry import REVIEW
from spangauge.export.evalset import EvalSet
from spangauge.export.gating import fallen_scorers, gated
from spangauge.export.healthy import RUNS_READ, HealthyRuns, runs_of_agent
from spangauge.export.picking import Picker, failures_of
from spangauge.monitor.causes.failures import failure_groups, is_of_agent
from spangauge.store import Database
from spangauge.store.conversations import ConversationReader
from spangauge.store.incidents import IncidentStore, StoredIncident
from spangauge.store.review import Reviews, corrected_runs
from spangauge.store.runs import RunFilter, RunReader, StoredRun

PER_KIND = 5
MOST_CASES = 100


@dataclass(frozen=True)
class Exporter:
    database: Database
    golden: bool = False
    per_kind: int = PER_KIND
    limit: int = MOST_CASES
    """For runs that are not grouped by their failures."""
    scorers: Sequence[ScorerSettings] = ()
    """The service's. An incident's set carries those that fell."""

    def chosen(self, incident_id: str, dataset: str, wanted: RunFilter, conversation: str = "") -> EvalSet:
        """With nothing named: the latest open degradation, else the latest runs."""
        is_filtered = wanted != RunFilter()
        if bool(incident_id) + bool(dataset) + bool(conversation) + is_filtered > 1:
            raise UserError(
                "Export an incident, a data set, a conversation or a filter, but only one of them."
            )
        incidents = IncidentStore(self.database)
        if incident_id:
            if (stored := incidents.get(incident_id)) is None:
                raise UserError(f"There is no incident {incident_id!r}. Retention may have deleted it.")
            return self.incident(stored)
        if dataset:
            return self.dataset(dataset)
        if conversation:
            return self.conversation(conversation)
        if not (is_filtered or self.golden) and (opened := incidents.find(state="open", kind="degradation")):
            return self.incident(opened[0], f", the latest of {len(opened)} open" if opened[1:] else "")
        return self.matching(wanted)

    def incident(self, stored: StoredIncident, aside: str = "") -> EvalSet:
        incident, picker = stored.incident, Picker(self.database, golden=self.golden, whole=not self.golden)
        named = f"incident {incident.id} ({incident.scorer} of {incident.agent}{aside})"
        reader = RunReader(self.database)
        if self.golden:
            before = replace(runs_of_agent(incident), until=incident.started_at)
            found = reader.find(before, max(RUNS_READ, self.limit))
            own = [each for each in found if is_of_agent(incident, each.run)]
            picker.take([each for each in own if not stored.is_of_new_release(each.run)], self.limit)
            return picker.finish(f"golden {incident.id} {incident.agent}", f"healthy runs before {named}")
        picker.take(self._corrected_during(incident))
        if (not incident.is_scored or incident.scorer == REVIEW) and stored.explanation:
            picker.take(reader.listed(reader.seqs_of(stored.explanation.examples)), self.per_kind)
        healthy = HealthyRuns(self.database, stored)
        groups = failure_groups(self.database, incident, 4 * self.per_kind, within=stored.slice)
        if stored.slice and not any(group.examples for group in groups):
            groups = failure_groups(self.database, incident, 4 * self.per_kind)
        for group in groups:
            # A question that was also answered well has a recording for each call that the fix needs.
            picker.take(sorted(group.examples, key=lambda e: not healthy.twins_of(e.run)), self.per_kind)
        kind = "changed" if incident.kind == "drift" else "failing"
        out_of = max((group.count for group in groups), default=0)
        failing = picker.finish(
            f"incident {incident.id} {incident.agent}", f"the {kind} runs of {named}", out_of
        )
        guards = Picker(self.database, golden=True)
        for each in healthy.varied():
            if len(guards) < 2 * self.per_kind:
                guards.take([each])
        others = IncidentStore(self.database).find(kind="degradation", agent=incident.agent)
        event = [incident, *(each.incident for each in others if each.incident.event == incident.event)]
        fallen = fallen_scorers(event, self.scorers)
        return gated(failing, picker.failed_scorers(), incident, fallen, healthy, guards)

    def dataset(self, name: str) -> EvalSet:
        reviews = Reviews(self.database)
        # Someone chose each of these runs. Only a golden set must have one case for each question.
        picker = Picker(self.database, golden=self.golden, keeps_repeats=not self.golden)
        if not (members := reviews.dataset(name)):
            names = [each.name for each in reviews.datasets()]
            advice = suggest(name, names) if names else "add a run to one on the run's page"
            raise UserError(f"There is no data set {name!r}; {advice}")
        picker.take(members)
        title, which = ("golden", "the healthy runs of ") if self.golden else ("dataset", "")
        return picker.finish(f"{title} {name}", f"{which}the data set {name!r}")

    def conversation(self, key: str) -> EvalSet:
        """A case for each turn, with the turns before it as its history."""
        conversations, reader = ConversationReader(self.database), RunReader(self.database)
        if (found := conversations.get(key)) is None:
            raise UserError(f"There is no conversation {key!r}. Retention may have deleted it.")
        picker = Picker(self.database, golden=self.golden, keeps_repeats=not self.golden)
        picker.take(reader.listed(reader.seqs_of(conversations.run_ids(found.id))))
        title, which = ("golden", "the healthy turns of ") if self.golden else ("conversation", "")
        return picker.finish(f"{title} {found.id}", f"{which}conversation {found.id}")

    def matching(self, wanted: RunFilter) -> EvalSet:
        reader, picker = RunReader(self.database), Picker(self.database, golden=self.golden)
        where = "" if wanted == RunFilter() else " that match the filter"
        if not self.golden and wanted.outcome in (None, "fail"):
            # One more than is used shows whether there are others.
            failing = reader.find(replace(wanted, outcome="fail"), RUNS_READ + 1)
            by_kind = defaultdict(list)
            for stored in failing[:RUNS_READ]:
                for kind in failures_of(stored):
                    by_kind[kind].append(stored)
            for alike in sorted(by_kind.values(), key=len, reverse=True):
                picker.take(alike, min(self.per_kind, self.limit - len(picker)))
            if failing or wanted.outcome:
                source = f"the latest failing runs{where}"
                return picker.finish(f"failures {wanted.agent or ''}", source, len(failing))
        most = max(RUNS_READ, self.limit)
        found = reader.find(wanted, most + 1)
        picker.take(found[:most], self.limit)
        title, which = ("golden", "healthy runs") if self.golden else ("runs", "runs")
        return picker.finish(f"{title} {wanted.agent or ''}", f"the latest {which}{where}", len(found))

    def _corrected_during(self, incident: Incident) -> list[StoredRun]:
        """Whoever corrects one of an incident's runs expects to find it in the export."""
        until = incident.resolved_at or math.inf
        seqs = corrected_runs(self.database, incident.agent_key, incident.started_at, until)
        return RunReader(self.database).listed(seqs)
