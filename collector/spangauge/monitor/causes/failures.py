"""An incident's failures grouped by kind, and a healthy run from before to set beside one of them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from spangauge.base.metrics.labels import AgentKey
from spangauge.detection.incidents.incident import Incident
from spangauge.detection.incidents.slices import Slice, is_in_slice
from spangauge.monitor.causes.questions import question_key
from spangauge.store import Database
from spangauge.store.incidents import StoredIncident
from spangauge.store.runs import (
    RunReader,
    StoredRun,
    Stretch,
    failed_scores,
    healthy_runs,
    load_runs,
    run_summaries,
)
from spangauge_scorers import Run

RUNS_SCANNED = 2500
"""The most runs read in each stretch: before the incident, until it opened, and since."""
MAX_GROUPS = 12
SEARCHED_FOR_SLICE, SLICE_BATCH = 200, 20
MAX_CANDIDATES = 300
CANDIDATE_BYTES = 2**20
COMPARED_CHARACTERS = 300


@dataclass(frozen=True)
class FailureGroup:
    scorer: str
    kind: str | None
    """None for a scorer that does not say what its failures share."""
    count: int
    examples: list[StoredRun]
    """Abridged, and spread over the incident, each with another question."""
    out_of: int
    """The runs that were looked at."""
    is_partial: bool
    """Whether the incident has more runs than were looked at."""


def failure_groups(
    database: Database, incident: Incident, examples: int = 3, within: Slice | None = None
) -> list[FailureGroup]:
    """The incident's failures by scorer and kind: its own scorer's first, then the largest groups.

    Examples come from the slice `within`, or from the one that the incident watches. Counts are of all runs.
    """
    opened_at = math.nextafter(incident.opened_at, math.inf)
    stretches = (
        Stretch(incident.started_at, opened_at, RUNS_SCANNED),
        Stretch(opened_at, incident.resolved_at or math.inf, RUNS_SCANNED, latest=False),
    )
    seqs_by_kind: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    key, sizes = incident.agent_key, []
    with database.reading() as connection:
        for size, failed in (scan for each in stretches for scan in failed_scores(connection, key, each)):
            sizes.append(size)
            for scorer, kind, seq in failed:
                seqs_by_kind[scorer, kind].append(seq)
    ranked = sorted(
        seqs_by_kind.items(), key=lambda item: (item[0][0] != incident.scorer, -len(item[1]), str(item[0]))
    )
    extent = sum(sizes), RUNS_SCANNED in sizes
    return [
        FailureGroup(
            scorer, kind, len(seqs), _examples(database, seqs, examples, within or incident.slice), *extent
        )
        for (scorer, kind), seqs in ranked[:MAX_GROUPS]
    ]


def is_of_agent(incident: Incident, run: Run) -> bool:
    return AgentKey.of(run.service_name, run.environment, run.agent) == incident.agent_key


def is_failure_of(incident: Incident, stored: StoredRun) -> bool:
    at = stored.run.started_at
    is_during = at is not None and incident.started_at <= at.timestamp() <= (incident.resolved_at or math.inf)
    has_failed = any(score.outcome == "fail" for score in stored.scores)
    return is_during and has_failed and is_of_agent(incident, stored.run)


def similar_healthy_run(database: Database, stored: StoredIncident, failing: StoredRun) -> StoredRun | None:
    """A run from before the change that failed nothing, with the input most like this one's.

    For a degradation, the incident's scorer passed it: unscored is not healthy.
    """
    incident = stored.incident
    best, best_likeness = None, (-1.0, -1.0)
    budget = CANDIDATE_BYTES
    wanted = _Traits.of(failing.run)
    before = Stretch(-math.inf, incident.started_at, RUNS_SCANNED)
    passed = incident.scorer if incident.is_scored else None
    with database.reading() as connection:
        for seq, run, size in healthy_runs(connection, incident.agent_key, before, passed, MAX_CANDIDATES):
            likeness = wanted.likeness(_Traits.of(run))
            if run.status == "ok" and likeness > best_likeness and not stored.is_of_new_release(run):
                best, best_likeness = seq, likeness
            if (budget := budget - size) < 0 or best_likeness == (1.0, 1.0):
                break
        return None if best is None else next(iter(load_runs(connection, [best])), None)


class _Traits(NamedTuple):
    letter_pairs: set[str]
    """Unlike words, these also serve languages that are written without spaces."""
    tools: set[str]

    @classmethod
    def of(cls, run: Run) -> "_Traits":
        text = (run.input or "")[-COMPARED_CHARACTERS:].casefold()
        return cls({text[at : at + 2] for at in range(len(text))}, {call.name for call in run.tool_calls})

    def likeness(self, other: "_Traits") -> tuple[float, float]:
        return _overlap(self.letter_pairs, other.letter_pairs), _overlap(self.tools, other.tools)


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1.0


def _examples(database: Database, seqs: list[int], wanted: int, within: Slice | None) -> list[StoredRun]:
    """Reads more than the first few only if their questions repeat."""
    scattered = sorted(seqs, key=lambda seq: hash((seq, 0)))
    if within:
        scattered = list(islice(_in_slice(database, scattered[:SEARCHED_FOR_SLICE], within), 4 * wanted))
    reader = RunReader(database)
    by_question: dict[bytes | str, StoredRun] = {}
    for batch in (scattered[:wanted], scattered[wanted : 4 * wanted]):
        if batch and len(by_question) < wanted:
            for stored in reader.each(batch):
                key = question_key(stored.run) if stored.run.input else stored.run.id
                by_question.setdefault(key, stored.abridge())
    return list(by_question.values())[:wanted]


def _in_slice(database: Database, seqs: list[int], within: Slice) -> Iterator[int]:
    for start in range(0, len(seqs), SLICE_BATCH):
        with database.reading() as connection:
            summaries = list(run_summaries(connection, seqs[start : start + SLICE_BATCH]))
        yield from (seq for seq, run in summaries if is_in_slice(run.as_run(), within))
