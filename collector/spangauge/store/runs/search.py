"""A filter of runs, and the conditions that it sets on their entries and scores."""

import re
from dataclasses import dataclass
from typing import Any, get_args

import sqlalchemy as sa

from spangauge.base.metrics.labels import label_value
from spangauge.base.text import clean
from spangauge.store.db.schema import (
    conversation_turns,
    conversations,
    kept_entries,
    kept_runs,
    replaced_runs,
    run_entries,
    runs,
    scores,
)
from spangauge.store.runs.catalogue import (
    NAME_FACETS,
    attribute_line,
    instructions_line,
    tool_label,
)
from spangauge.store.runs.searched_text import fold
from spangauge_scorers.core.feedback import Outcome

OUTCOMES = get_args(Outcome)
ATTRIBUTE = "attr."
"""Before the name of a `slice_by` attribute, in a query."""
NO_VALUE = "(none)"
"""In a filter, it matches the runs that lack the name, the attribute or any tool."""
NO_KIND = "unspecified"
"""The kind of a failure whose scorer names none."""
KIND = sa.func.coalesce(
    sa.func.nullif(scores.c.kind, sa.literal_column("''")), sa.literal_column(f"'{NO_KIND}'")
)
IS_FAILURE = scores.c.outcome == sa.literal_column("'fail'")
"""Spelled out, or a database could not tell that its index of failures applies."""

_ID = re.compile(r"(?:0x)?([0-9a-f]{16,32}(?:-[0-9a-f]+)?)")


@dataclass(frozen=True)
class RunFilter:
    """A run must match every field that is set. None and the empty string are unset."""

    trace_id: str | None = None
    agent: str | None = None
    service_name: str | None = None
    environment: str | None = None
    version: str | None = None
    session_id: str | None = None
    status: str | None = None
    scorer: str | None = None
    outcome: str | None = None
    """The outcome that `scorer` gave, or that any scorer gave if none is named."""
    tool: str | None = None
    since: float | None = None
    until: float | None = None
    """Seconds since the epoch. A run matches if it started from `since` and before `until`."""
    text: str | None = None
    """Part of `searchable_text`, or the id of a run, a trace or a conversation."""
    model: str | None = None
    kind: str | None = None
    """The kind of failure that `scorer` gave, or that any scorer gave if none is named."""
    attributes: tuple[tuple[str, str], ...] = ()
    """Names and values of `slice_by` attributes."""
    instruction_hash: str | None = None

    @property
    def reaches_kept_runs(self) -> bool:
        """Whoever looks for particular runs also gets the reviewed ones that outlived retention."""
        return bool(self.text or self.trace_id or self.session_id)

    @property
    def asks_for_failures(self) -> bool:
        return bool(self.kind) or self.outcome == "fail"


def entry_conditions(table: sa.Table, wanted: RunFilter) -> sa.ColumnElement[bool]:
    """All that the filter asks, apart from `score_conditions`."""
    entry = table.c
    conditions = [entry[facet] == name for facet, name in names_of(wanted)]
    if wanted.since is not None:
        conditions.append(entry.at >= wanted.since)
    if wanted.until is not None:
        conditions.append(entry.at < wanted.until)
    if wanted.tool == NO_VALUE:
        conditions.append(entry.tools == "\n")
    elif wanted.tool:
        conditions.append(_has(entry.tools, f"\n{tool_label(wanted.tool)}\n"))
    for name, value in wanted.attributes:
        if value == NO_VALUE:
            conditions.append(~_has(entry.attributes, f"\n{attribute_line(name, '')}"))
        else:
            conditions.append(_has(entry.attributes, f"\n{attribute_line(name, value)}\n"))
    if wanted.instruction_hash:
        conditions.append(_has(entry.attributes, f"\n{instructions_line(wanted.instruction_hash)}\n"))
    owner = runs if table is run_entries else kept_runs
    if wanted.trace_id:
        of_trace = sa.select(owner.c.seq).where(is_of_trace(owner, clean(wanted.trace_id).lower()))
        conditions.append(entry.seq.in_(of_trace))
    if wanted.session_id:
        conditions.append(entry.seq.in_(_of_session(table, wanted.session_id)))
    if wanted.text:
        has_text = entry.text.contains(fold(wanted.text), autoescape=True)
        conditions.append(has_text | entry.seq.in_(named_by(wanted.text, table)))
    return sa.and_(sa.true(), *conditions)


def score_conditions(wanted: RunFilter) -> list[sa.ColumnElement[bool]]:
    """What the filter asks of one row of `scores`."""
    named = ((scores.c.scorer, wanted.scorer), (scores.c.outcome, wanted.outcome), (KIND, wanted.kind))
    conditions = [column == clean(value) for column, value in named if value]
    return [*conditions, IS_FAILURE] if wanted.asks_for_failures else conditions


def named_by(text: str, table: sa.Table = run_entries) -> sa.CompoundSelect[Any]:
    """The `seq` of the runs that have the text as their own id, their trace's or their conversation's."""
    queries = [_of_session(table, text)]
    if found := _ID.fullmatch(text.lower()):
        owner, key = runs if table is run_entries else kept_runs, found[1]
        # Some trace viewers drop the leading zeros of an id.
        queries.append(sa.select(owner.c.seq).where((owner.c.id == key) | is_of_trace(owner, key.zfill(32))))
        queries.append(heir_seq(key))
        turn = conversation_turns.c
        of_conversation = turn.conversation_seq == conversations.c.seq, conversations.c.id == key
        queries.append(sa.select(turn.run_seq).where(*of_conversation))
    return sa.union(*queries)


def heir_seq(run_id: str) -> sa.Select[Any]:
    """The `seq` of the run that took the place of a provisional one with this id, if any did."""
    is_stored = sa.exists().where(runs.c.id == run_id).correlate(None)
    return sa.select(replaced_runs.c.by_seq).where(replaced_runs.c.id == run_id, ~is_stored)


def _of_session(table: sa.Table, session_id: str) -> sa.Select[Any]:
    owner = runs if table is run_entries else kept_entries.alias()
    return sa.select(owner.c.seq).where(owner.c.session_id == clean(session_id))


def is_of_trace(table: sa.Table, trace_id: str) -> sa.ColumnElement[bool]:
    return (table.c.id > f"{trace_id}-") & (table.c.id < f"{trace_id}.")


def _has(column: sa.ColumnElement[str], part: str) -> sa.ColumnElement[bool]:
    return sa.func.replace(column, part, "") != column  # LIKE would ignore letter case in SQLite


def names_of(wanted: RunFilter) -> list[tuple[str, str]]:
    names = ((facet, name) for facet in NAME_FACETS if (name := getattr(wanted, facet)))
    return [(facet, "" if name == NO_VALUE else label_value(clean(name))) for facet, name in names]
