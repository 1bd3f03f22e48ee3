"""Cuts the runs that may match a filter into windows, each of which one short query reads."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from spangauge.base.metrics.labels import MAX_LABEL_LENGTH, AgentKey, label_value
from spangauge.base.text import clean
from spangauge.store.db.database import Among, fetch_at_once
from spangauge.store.db.schema import kept_entries, run_blocks, run_entries, runs, scores
from spangauge.store.runs.catalogue import LAST_MOMENT, RUNS_PER_BLOCK, TOOL_FACET, minute_label, tool_label
from spangauge.store.runs.search import (
    NO_VALUE,
    OUTCOMES,
    RunFilter,
    entry_conditions,
    named_by,
    names_of,
    score_conditions,
)
from spangauge.store.runs.searched_text import fold
from spangauge.store.runs.text_index import strips_with
from spangauge.store.runs.text_prints import RUNS_PER_STRIP

BLOCKS_PER_WINDOW = 64
BLOCKS_PER_SPARSE_WINDOW = 512
"""For when an index picks a few runs of each block."""
MOST_RUNS_LISTED = 60_000
"""Of an agent with no more runs than this, only its own are read. Others' would be nearly all of a block."""
_FIRST_WINDOW_BLOCKS = 4
_STRIPS_PER_BLOCK = RUNS_PER_BLOCK // RUNS_PER_STRIP

Condition = sa.ColumnElement[bool]
Seq = sa.ColumnElement[int]


class SearchWindow(NamedTuple):
    table: sa.Table
    covers: Callable[[Seq], Condition]
    """Takes any column that holds a run's `seq`."""
    matches: Condition
    """What the filter asks of an entry, apart from its scores."""
    rest_before: float | None
    """Every match in later windows started before this. None in the last window."""

    def where(self, wanted: RunFilter) -> Condition:
        """The entries in the window that match the whole filter."""
        seq, asked = self.table.c.seq, score_conditions(wanted)
        if wanted.asks_for_failures and self.covers is not _anywhere:  # their index is far less to read
            failed = sa.select(scores.c.run_seq).where(self.covers(scores.c.run_seq), *asked)
            return seq.in_(failed.correlate(None)) & self.matches
        # Given EXISTS, PostgreSQL may read every score of the store for each window.
        score = sa.select(scores.c.run_seq).where(scores.c.run_seq == seq, *asked).correlate(self.table)
        has_score = score.limit(1).scalar_subquery().is_not(None) if asked else sa.true()
        return sa.and_(self.covers(seq), self.matches, has_score)


def windows(
    connection: sa.Connection, wanted: RunFilter, latest: float = LAST_MOMENT, *, is_reversed: bool = False
) -> Iterator[SearchWindow]:
    """The windows that may hold a match that started by `latest`, the latest first. They share no run.

    With `is_reversed` the earliest come first, and `rest_before` only tells whether there are more.
    """
    if wanted.reaches_kept_runs:
        yield SearchWindow(kept_entries, _anywhere, entry_conditions(kept_entries, wanted), LAST_MOMENT)
    matches = entry_conditions(run_entries, wanted)
    if wanted.trace_id or wanted.session_id:  # an index finds these
        yield SearchWindow(run_entries, _anywhere, matches, None)
        return
    strips = _strips(connection, wanted.text) if wanted.text else None
    blocks = _blocks(connection, wanted, latest)[:: -1 if is_reversed else 1]
    if strips is not None:
        with_text = {strip // _STRIPS_PER_BLOCK for strip in strips}
        blocks = [each for each in blocks if each[1] in with_text]
    at, size, own_runs = 0, _FIRST_WINDOW_BLOCKS, None
    may_list = bool(wanted.agent) and strips is None
    while at < len(blocks):
        if may_list and size >= BLOCKS_PER_WINDOW:  # most lists are full before this is worth it
            may_list, own_runs = False, _runs_by_block(connection, wanted.agent or "")
        taken, at = [block for _, block in blocks[at : at + size]], at + size
        covers: Callable[[Seq], Condition]
        if own_runs is None:
            covers = partial(_in_stretches, connection, _stretches(taken, strips))
        else:
            covers = partial(Among.of, numbers=[seq for block in taken for seq in own_runs[block]])
        yield SearchWindow(run_entries, covers, matches, blocks[at][0] if at < len(blocks) else None)
        is_sparse = own_runs is not None or wanted.asks_for_failures
        size = min(4 * size, BLOCKS_PER_SPARSE_WINDOW if is_sparse else BLOCKS_PER_WINDOW)


def _anywhere(_: Seq) -> Condition:
    return sa.true()


def _in_stretches(connection: sa.Connection, stretches: list[range], seq: Seq) -> Condition:
    if connection.dialect.name == "postgresql" or len(stretches) == 1:
        return sa.or_(*(seq.between(each.start, each.stop - 1) for each in stretches))
    # Given many ranges to choose from, SQLite reads the whole table. It does go through a list of them.
    listed = sa.func.json_each(json.dumps([(each.start, each.stop) for each in stretches]))
    stretch = listed.table_valued("value").c.value
    return (seq >= sa.func.json_extract(stretch, "$[0]")) & (seq < sa.func.json_extract(stretch, "$[1]"))


def _stretches(blocks: list[int], strips: set[int] | None) -> list[range]:
    """The `seq` in these blocks, or only in those of their strips that are given."""
    if strips is None:
        numbers, size = blocks, RUNS_PER_BLOCK
    else:
        among = (block * _STRIPS_PER_BLOCK + at for block in blocks for at in range(_STRIPS_PER_BLOCK))
        numbers, size = [strip for strip in among if strip in strips], RUNS_PER_STRIP
    found: list[range] = []
    for low in (number * size for number in sorted(numbers)):
        start = found.pop().start if found and found[-1].stop == low else low
        found.append(range(start, low + size))
    return found


def _runs_by_block(connection: sa.Connection, agent: str) -> dict[int, list[int]] | None:
    """None if the agent has too many, or if its label may stand for other names."""
    if len(agent := clean(agent)) >= MAX_LABEL_LENGTH or agent == AgentKey.of(None, None, None).agent:
        return None
    own = sa.select(runs.c.seq).where(runs.c.agent == agent)
    if connection.scalar(own.offset(MOST_RUNS_LISTED).limit(1)) is not None:
        return None
    found = defaultdict(list)
    for (seq,) in fetch_at_once(connection, own):
        found[seq // RUNS_PER_BLOCK].append(seq)
    return found


def _strips(connection: sa.Connection, text: str) -> set[int] | None:
    if (strips := strips_with(connection, fold(text))) is None:
        return None
    return strips | {seq // RUNS_PER_STRIP for (seq,) in fetch_at_once(connection, named_by(text))}


def _blocks(connection: sa.Connection, wanted: RunFilter, latest: float) -> list[tuple[float, int]]:
    """Each block that may hold a match, after the time before which its matches started. Latest first."""
    mark = run_blocks.c
    last = min(latest, LAST_MOMENT if wanted.until is None else wanted.until)
    in_period = (mark.name >= minute_label(wanted.since or 0)) & (mark.name <= minute_label(last))
    query = sa.select(sa.func.max(mark.name), mark.block).where(mark.facet == "minute", in_period)
    found = fetch_at_once(connection, query.group_by(mark.block))
    if marks := [sa.select(mark.block).where(each).distinct() for each in _block_conditions(wanted)]:
        marked = {block for (block,) in fetch_at_once(connection, sa.intersect(*marks))}
        found = [each for each in found if each[1] in marked]
    return sorted((((int(minute) + 1) * 60.0, block) for minute, block in found), reverse=True)


def _block_conditions(wanted: RunFilter) -> Iterator[sa.ColumnElement[bool]]:
    mark = run_blocks.c
    for facet, name in names_of(wanted):
        if name:
            yield (mark.facet == facet) & (mark.name == name)
    if wanted.tool and wanted.tool != NO_VALUE:
        yield (mark.facet == TOOL_FACET) & (mark.name == tool_label(wanted.tool))
    if wanted.scorer or wanted.outcome or wanted.kind:
        outcome = "fail" if wanted.kind else wanted.outcome
        is_outcome = mark.facet.in_([clean(outcome)] if outcome else OUTCOMES)
        yield is_outcome & (mark.name == label_value(clean(wanted.scorer))) if wanted.scorer else is_outcome
