"""What one call of the assembler gives."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from spangauge.traces.assemble.closing import Closing
from spangauge.traces.assemble.runless import Runless
from spangauge.traces.assemble.shelf import Agent, Nesting, Part, Shelf, Silence
from spangauge_scorers import Run


class ClosedRun(msgspec.Struct, gc=False):
    run: Run
    closing: Closing
    closed_at: float
    replaces: tuple[str, ...] = ()
    """The ids of the provisional runs that it completes or takes in. Its own may be among them."""


@dataclass
class Assembled:
    """Store `parts`, then `runs`, and then delete `obsolete`. A crash in between then loses nothing."""

    runs: list[ClosedRun] = field(default_factory=list)
    parts: dict[int, Part] = field(default_factory=dict)
    rewritten: dict[int, bytes] = field(default_factory=dict)
    """New bodies for earlier parts, by id. They go with `parts`."""
    obsolete: list[int] = field(default_factory=list)
    silences: dict[Agent, list[Silence]] = field(default_factory=dict)
    nestings: list[Nesting] = field(default_factory=list)
    ignored_spans: Counter[str] = field(default_factory=Counter)
    """By reason: `duplicate`, `late` or `over_limit`."""
    ignored_traces: Counter[str] = field(default_factory=Counter)
    """By reason: `no_agent`, `no_spans` or `unreadable`."""
    runless: Counter[tuple[str, Runless]] = field(default_factory=Counter)
    """The `no_agent` traces, by service and reason."""
    parked_traces: int = 0

    def count_runless(self, traces: Mapping[tuple[str, Runless], int]) -> None:
        if traces:
            self.runless.update(traces)
            self.ignored_traces["no_agent"] += sum(traces.values())

    def bodies(self, shelf: Shelf, part_ids: list[int]) -> dict[int, bytes]:
        """As they will be once this is stored."""
        unstored = {each: self.parts[each].body for each in part_ids if each in self.parts}
        unstored |= {each: self.rewritten[each] for each in part_ids if each in self.rewritten}
        stored = [each for each in part_ids if each not in unstored]
        return {**(shelf.bodies(stored) if stored else {}), **unstored}

    def drop_replaced(self) -> None:
        """In a backlog, a run may be replaced before it was ever stored."""
        if not any(each.replaces for each in self.runs):
            return
        latest: dict[str, ClosedRun] = {}
        for each in self.runs:
            inherited = [old for key in each.replaces if key in latest for old in latest.pop(key).replaces]
            latest[each.run.id] = replace(each, replaces=tuple(dict.fromkeys([*each.replaces, *inherited])))
        self.runs = list(latest.values())
