"""A score's row, with what made it and how its run was chosen."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from spangauge.base.text import clean
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import scores
from spangauge_scorers import Feedback

Chosen = Literal["sample", "failure", "backfill", "change"]
THUMB_SCORER = "user_feedback"

LATE_COLUMNS = ("published_at", "conversation_id")
SCORE_COLUMNS = tuple(each.name for each in scores.columns if each.name not in (*LATE_COLUMNS, "pooled"))

Cells = tuple[Any, ...]
Alike = tuple[Sequence[int], Cells]
"""The `seq` of runs that have the very same score, and its row after `run_seq`."""


class Provenance(NamedTuple):
    version: str = ""
    chosen: Chosen = "sample"
    """Only `sample` is blind to how the run went, so only it may reach gauges and the detector."""
    probability: float | None = 1.0
    """The chance that this run would be scored, by sample or by failure. Other scores have none."""
    weight: float = 1.0
    """How many runs it stands for in the uniform sample."""


SENT = Provenance(probability=None)
"""The provenance of an outcome, which the application sends and no scorer makes."""


def is_outcome(score: sa.Row[Any]) -> bool:
    """Whether the application sent it. Thumbs stored by earlier releases have a probability."""
    return bool(score.scorer == THUMB_SCORER or (score.chosen == "sample" and score.probability is None))


def storable(each: Feedback) -> Feedback:
    """Without NUL and lone surrogates, which a database, the feed or a metric label would refuse."""
    text = f"{each.name}{each.rationale}{each.reason or ''}{each.kind or ''}"
    if text.isascii() and "\0" not in text:
        return each
    texts = {"name": each.name, "rationale": each.rationale, "reason": each.reason, "kind": each.kind}
    return msgspec.structs.replace(each, **{key: clean(str(text)) for key, text in texts.items() if text})


def score_row(run_seq: int, each: Feedback, provenance: Provenance) -> tuple[object, ...]:
    return (run_seq, *score_cells(each, provenance))


def score_cells(each: Feedback, provenance: Provenance) -> Cells:
    """The row after `run_seq`."""
    each = storable(each)
    cells = each.name, each.outcome, each.score, each.rationale, each.reason, each.kind
    return cells + provenance


def insert_scores(connection: sa.Connection, rows: Sequence[tuple[object, ...]]) -> None:
    insert_rows(connection, scores, SCORE_COLUMNS, rows)
