"""What makes runs findable: a narrow row for each, and the blocks of runs in which each name occurs.

A block is 256 runs in the order they were stored. Noting a name once a block costs far less than an index
entry for every run, and a search skips the blocks that lack one of its names.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from spangauge.base.metrics.labels import AgentKey, label_value
from spangauge.base.text import clean
from spangauge.detection.behaviour.clock import FUTURE_S
from spangauge.detection.incidents.slices import instruction_hash
from spangauge.store.db.database import fetch_at_once
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import run_blocks, run_entries
from spangauge.store.db.turns import lane_of
from spangauge.store.runs.searched_text import searchable_text
from spangauge.store.runs.text_index import note_unindexed
from spangauge_scorers import Run

RUNS_PER_BLOCK = 256
LAST_MOMENT = 6e11
"""Later than any run."""
NAME_FACETS = ("service_name", "environment", "agent", "version", "status", "model")
TOOL_FACET = "tool"


class SearchRow(NamedTuple):
    seq: int
    service_name: str
    environment: str
    agent: str
    version: str
    status: str
    at: float
    """See `filed_at`."""
    tools: str
    text: str
    model: str
    attributes: str
    """A line for each: see `attribute_line` and `instructions_line`."""
    duration_s: float | None
    cost_usd: float | None

    @classmethod
    def of(cls, seq: int, run: Run, closed_at: float) -> "SearchRow":
        return cls(seq, *entry_cells([(run, closed_at)])[0])


def entry_cells(closed: Iterable[tuple[Run, float]]) -> list[tuple[Any, ...]]:
    """Takes runs with the time of their closing. Gives each one's `SearchRow` without its `seq`."""
    # The runs of a batch have few different names.
    key_of, model_of = cache(AgentKey.of), cache(_model_label)
    tools_of, attributes_of = cache(_tool_lines), cache(_attribute_lines)
    return [
        (
            *key_of(run.service_name, run.environment, run.agent),
            label_value(run.version),
            run.status,
            filed_at(run, closed_at),
            tools_of(*[call.name for call in run.all_tool_calls()]),
            searchable_text(run),
            model_of(run.model),
            attributes_of(run.instructions, *run.attributes.items()),
            run.duration_s,
            run.cost_usd,
        )
        for run, closed_at in closed
    ]


def _model_label(model: str | None) -> str:
    return label_value(clean(model or ""))


def _tool_lines(*names: str) -> str:
    return _lines(set(map(tool_label, names)))


def _attribute_lines(instructions: str | None, *attributes: tuple[str, str]) -> str:
    lines = [attribute_line(name, value) for name, value in attributes if value]
    if instructions:
        lines.append(instructions_line(instruction_hash(instructions)))
    return _lines(lines)


def start_of(run: Run, default: float = 0.0) -> float:
    return run.started_at.timestamp() if run.started_at else default


def filed_at(run: Run, closed_at: float) -> float:
    """The run's start, or its closing if the start is unknown or the sender's clock put it in the future."""
    start = start_of(run, closed_at)
    return closed_at if start > closed_at + FUTURE_S else start


def tool_label(name: str) -> str:
    return label_value(clean(name)).replace("\n", " ")


def attribute_line(name: str, value: str) -> str:
    return f"{tool_label(name)}\t{tool_label(value)}"


def instructions_line(hashed: str) -> str:
    """Stands among the attributes, none of which has an empty name."""
    return f"\t{clean(hashed)}"


def _lines(names: Iterable[str]) -> str:
    """Each name stands between line breaks, so that one is never found inside another."""
    return "\n".join(["", *sorted(names), ""])


def minute_label(moment: float) -> str:
    """The minute's number, padded so that labels sort in order of time."""
    return f"{min(max(int(moment // 60), 0), 10**10 - 1):010d}"


def add_entries(connection: sa.Connection, entries: Iterable[SearchRow]) -> None:
    rows = list(entries)
    insert_rows(connection, run_entries, SearchRow._fields, rows)
    mark_entries(connection, rows)
    note_unindexed(connection, (row.seq for row in rows))


def names_in_block(connection: sa.Connection, block: int) -> set[tuple[str, str]]:
    """The facets and names that its entries have now."""
    low = block * RUNS_PER_BLOCK
    query = sa.select(*run_entries.c[("tools", *NAME_FACETS)]).distinct()
    rows = fetch_at_once(connection, query.where(run_entries.c.seq.between(low, low + RUNS_PER_BLOCK - 1)))
    return {each for tools, *names in rows for each in _named(tools, names)}


def _named(tools: str, names: Sequence[str]) -> list[tuple[str, str]]:
    return [*zip(NAME_FACETS, names, strict=True), *((TOOL_FACET, name) for name in tools.split("\n"))]


def mark_entries(connection: sa.Connection, rows: Sequence[SearchRow]) -> None:
    marks: set[tuple[str, str, int]] = set()
    for block, tools, *names in {
        (row.seq // RUNS_PER_BLOCK, row.tools, *row[1:6], row.model) for row in rows
    }:
        marks.update((facet, name, block) for facet, name in _named(tools, names) if name)
    minutes = {(row.at // 60, row.seq // RUNS_PER_BLOCK) for row in rows}
    marks.update(("minute", minute_label(minute * 60), block) for minute, block in minutes)
    mark_blocks(connection, marks)


def mark_blocks(connection: sa.Connection, marks: Iterable[tuple[str, str, int]]) -> None:
    """Takes facet, name and block. A score's facet is its outcome, and its name is the scorer's."""
    lane = lane_of(connection)
    rows = [(*mark, lane) for mark in sorted(marks)]
    insert_rows(connection, run_blocks, ("facet", "name", "block", "lane"), rows)
