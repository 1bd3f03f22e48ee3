"""Tells a service's agents apart by what a crash leaves: the names of tools, and how instructions begin.

Each of these is a mark: a checksum, so that no text is stored. Those of instructions are negative.
"""

from collections.abc import Collection, Mapping

from spangauge.traces.assemble.closing import checksum
from spangauge_scorers import Run

_OPENING_CHARACTERS = 60
_TOOLS_OF_A_RUN, _MOST_TOOLS, _MOST_OPENINGS = 32, 64, 8


def marks_of(run: Run) -> list[int]:
    names = {each.name for each in (*run.tool_calls, *(run.tools or ()))}
    tools = sorted(map(checksum, names))[:_TOOLS_OF_A_RUN]
    return [*tools, ~checksum(run.instructions[:_OPENING_CHARACTERS])] if run.instructions else tools


def with_marks_of(run: Run, known: Collection[int] | None) -> tuple[int, ...]:
    """The latest last. Instructions have their own limit, since they may hold a date or a user's name."""
    new = marks_of(run)
    marks = [*(each for each in known or () if each not in new), *new]
    tools, openings = [each for each in marks if each >= 0], [each for each in marks if each < 0]
    return *tools[-_MOST_TOOLS:], *openings[-_MOST_OPENINGS:]


def agents_like(run: Run, known: Mapping[str, Collection[int] | None]) -> list[str]:
    """Those that it may be a run of. One with no known marks always may."""
    marks = set(marks_of(run))
    shown = {name: marks.intersection(each) for name, each in known.items() if each is not None}
    familiar = set[int]().union(*shown.values())
    if not familiar or len(familiar) * 2 < len(marks):  # probably a new agent
        return []
    return [name for name in known if shown.get(name, familiar) == familiar]
