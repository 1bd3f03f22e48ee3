"""Reads from the saved spans of its trace how early an open turn began.

It may have called a sub-agent before its first step. Time alone does not tell that from a batch's last job.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from spangauge.detection.behaviour.clock import FUTURE_S
from spangauge.store.db.schema import runs, trace_parts
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.search import is_of_trace
from spangauge.traces.assemble import decode_closing
from spangauge.traces.assemble.packing import DAMAGE, unpack
from spangauge.traces.dialects import stated_session
from spangauge.traces.dialects.base import Role
from spangauge_scorers import Run

_ROUNDING_S = 0.001


class _Saved(NamedTuple):
    parent_id: bytes
    role: Role
    start: float
    is_of_conversation: bool


def lead_of(connection: sa.Connection, turn: Run) -> float:
    """For how long before its first step other spans hung from the same missing span as its steps.

    It is at most a minute, since steps with no agent span may hang from a daemon's.
    """
    spans = dict(_early_roots(connection, turn)) | dict(_early_spans(connection, turn))
    paths = [(each, _upwards(each, spans)) for each in spans.values()]
    # Above a run's root, the missing span may be a batch's.
    roots = {
        path[-1].parent_id
        for each, path in paths
        if each.is_of_conversation and each.role and all(step.role <= Role.INNER_AGENT for step in path)
    } - {b""}
    leads = (start_of(turn) - each.start for each, path in paths if path[-1].parent_id in roots)
    return min(max([0.0, *leads]), FUTURE_S)


def _early_spans(connection: sa.Connection, turn: Run) -> Iterator[tuple[bytes, _Saved]]:
    """By id, those of the turn's first part and of the parts shortly before that name no conversation."""
    column = trace_parts.c
    query = sa.select(column.session_id, column.body).where(
        column.trace_id == turn.trace_id,
        column.session_id.is_(None) | (column.session_id == turn.session_id),
        column.started_at <= start_of(turn) + _ROUNDING_S,
        column.due_at >= start_of(turn) - FUTURE_S,
    )
    for session_id, body in connection.execute(query):
        with suppress(*DAMAGE):
            for held in unpack([body]).spans:
                span = held.span
                is_named = (session_id or stated_session([span])) == turn.session_id
                yield span.span_id, _Saved(span.parent_id, held.role, span.start_ns / 1e9, is_named)


def _early_roots(connection: sa.Connection, turn: Run) -> Iterator[tuple[bytes, _Saved]]:
    """A run that another service was called for is stored at once, and leaves no saved spans."""
    query = sa.select(runs.c.id, runs.c.closing).where(
        is_of_trace(runs, turn.trace_id), runs.c.started_at <= start_of(turn)
    )
    for run_id, packed in connection.execute(query):
        closing = decode_closing(packed)
        if closing.complete and closing.end_ns / 1e9 >= start_of(turn) - FUTURE_S:
            yield run_id.encode(), _Saved(closing.parent_id, Role.ENTRY, closing.start_ns / 1e9, False)


def _upwards(span: _Saved, spans: Mapping[bytes, _Saved]) -> list[_Saved]:
    """The span and those above it. Parents may form a circle."""
    path = {b"": span}
    while span.parent_id in spans and span.parent_id not in path:
        path[span.parent_id] = spans[span.parent_id]
        span = spans[span.parent_id]
    return list(path.values())
