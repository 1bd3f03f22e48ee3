"""Works out all that a run's rows need before a transaction begins, since other writers wait for that."""

from collections.abc import Mapping, Sequence

import msgspec

from spangauge.detection.text.wording import WordingSampler
from spangauge.store.db.database import chunks
from spangauge.store.incidents.feed import FeedRun, FeedScore
from spangauge.store.runs.bodies import PackedRun, split_storable
from spangauge.store.runs.catalogue import entry_cells
from spangauge.store.runs.record import RunRecord
from spangauge.store.runs.scores import Cells, Provenance, score_cells
from spangauge_scorers import Feedback

UNVERSIONED = Provenance()
_PREPARED_TOGETHER = 64
"""So few runs stay in the processor's caches from the first stage to the last."""


class Score(msgspec.Struct, eq=False, gc=False):
    """Most scores of a batch are the same word for word, and share one of these."""

    name: str
    cells: Cells
    """Its row, without `run_seq`."""
    told: FeedScore | None


class Prepared(msgspec.Struct, gc=False):
    record: RunRecord
    split: PackedRun
    entry: Cells
    """Its `SearchRow`, without `seq`."""
    scores: list[Score]
    scored: FeedRun


def prepare(
    records: Sequence[RunRecord], provenance: Mapping[str, Provenance], wordings: WordingSampler
) -> list[Prepared]:
    known: dict[Cells, Score] = {}
    groups = chunks(records, _PREPARED_TOGETHER)
    return [each for some in groups for each in _prepare(some, provenance, wordings, known)]


def _prepare(
    records: Sequence[RunRecord],
    provenance: Mapping[str, Provenance],
    wordings: WordingSampler,
    known: dict[Cells, Score],
) -> list[Prepared]:
    """One stage at a time, since the processor's caches hold the code of one but not of all."""
    splits = [split_storable(each.run) for each in records]
    records = [
        each if split.run is each.run else each._replace(run=split.run)
        for each, split in zip(records, splits, strict=True)
    ]
    entries = entry_cells((each.run, each.closed_at) for each in records)
    scores = _scores_of(records, provenance, known)
    fed = [
        FeedRun.with_verdicts(each.run, each.feedback, each.closed_at, [s.told for s in own if s.told])
        for each, own in zip(records, scores, strict=True)
    ]
    for each, scored in zip(records, fed, strict=True):
        scored.wording = wordings.take(each.run, each.closed_at)
    return list(map(Prepared, records, splits, entries, scores, fed))


def _scores_of(
    records: Sequence[RunRecord], provenance: Mapping[str, Provenance], known: dict[Cells, Score]
) -> list[list[Score]]:
    """Of two scores of a run under one name, the first counts."""
    by_id: dict[int, Score] = {}  # many runs share one Feedback

    def learn(each: Feedback) -> Score:
        key = each.name, each.outcome, each.metadata.get("score"), each.rationale, each.reason, each.kind
        if (score := known.get(key)) is None:
            score = known[key] = _score(each, provenance.get(each.name, UNVERSIONED))
        by_id[id(each)] = score
        return score

    return [
        _first_of_each([by_id.get(id(each)) or learn(each) for each in record.feedback]) for record in records
    ]


def _first_of_each(scores: list[Score]) -> list[Score]:
    if len({score.name for score in scores}) == len(scores):
        return scores
    return [*{score.name: score for score in reversed(scores)}.values()]


def _score(each: Feedback, provenance: Provenance) -> Score:
    cells = score_cells(each, provenance)
    name, outcome, score = cells[:3]
    told = None if score is None else FeedScore(name, score, outcome == "pass", provenance.version)
    return Score(name, cells, told)
