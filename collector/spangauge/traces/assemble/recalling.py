"""What a trace remembers of its closed runs: the latest ones, and older ones while old spans keep coming.

A daemon may put all its runs under one trace id, so neither memory nor a recall may follow their number.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from operator import attrgetter

from spangauge.traces.assemble.closing import STEP_GAP_NS, Closing
from spangauge.traces.assemble.provisional import Provisional
from spangauge.traces.assemble.result import Assembled
from spangauge.traces.assemble.shelf import LATEST_RUNS, Part, Shelf
from spangauge.traces.assemble.trace import OpenTrace, Saved

MOST_RUNS = 16_384
"""More would not fit in a trace if their parent took them in."""
_GROWTH = 4
_FOREVER_NS = 2**64
_END = attrgetter("end_ns")


def recall(shelf: Shelf, trace_ids: Collection[bytes], result: Assembled) -> dict[bytes, OpenTrace]:
    """Those of the traces of which the store holds anything. Their spans are loaded only when needed."""
    closings, parts = shelf.recall(trace_ids, LATEST_RUNS)
    lost_until = shelf.lost_until(trace_ids)
    known = {each.trace_id for each in closings} | {each.trace_id for each in parts} | lost_until.keys()
    traces = {trace_id: OpenTrace(trace_id) for trace_id in known}
    for trace_id, at in lost_until.items():
        traces[trace_id].cut_until_ns = int(at * 1e9)
    found: dict[bytes, tuple[list[Closing], list[Part]]] = defaultdict(lambda: ([], []))
    for closing in closings:
        found[closing.trace_id][0].append(closing)
    for part in parts:
        if part.kept:
            found[part.trace_id][1].append(part)
            continue
        trace = traces[part.trace_id]
        trace.saved, trace.matters = trace.saved or Saved(), True
        trace.saved.parts.append(part.id)
        trace.saved.to_load.append(part.id)
        trace.saved.to_survey.append(part.id)
    for trace_id, (its_closings, kept) in found.items():
        _learn(traces[trace_id], its_closings, kept, result)
    return traces


def recall_since(shelf: Shelf, trace: OpenTrace, start_ns: int, result: Assembled) -> None:
    """Brings back the runs that a span of this start may repeat, belong to or take in."""
    while start_ns < trace.forgotten_until_ns and trace.remembers < MOST_RUNS:
        most = min(trace.remembers * _GROWTH, MOST_RUNS)
        closings, parts = shelf.recall([trace.id], most)
        trace.remembers = most
        _learn(trace, closings, [part for part in parts if part.kept], result)


def forget_old(trace: OpenTrace) -> None:
    """Only for runs that the store has, or is about to be given."""
    by_end = sorted(trace.closings, key=_END)
    # Runs that ended about when the latest began would be recalled for the very next span.
    near = len(by_end) - bisect_left(by_end, by_end[-1].start_ns - 2 * STEP_GAP_NS, key=_END)
    trace.remembers = max(LATEST_RUNS, trace.remembers // 2, min(near, MOST_RUNS))
    if not (gone := by_end[: -trace.remembers]):
        return
    trace.forget(gone)
    trace.run_ids.difference_update(*(each.run_ids() for each in gone))
    trace.forgotten_until_ns = max(trace.forgotten_until_ns, gone[-1].end_ns + STEP_GAP_NS)
    trace.runs_under = dict(sorted(trace.runs_under.items(), key=lambda each: each[1][1])[-trace.remembers :])
    if trace.sleepers:
        trace.sleepers.forget(gone, trace.remembers)


def _learn(trace: OpenTrace, closings: list[Closing], kept: list[Part], result: Assembled) -> None:
    """Adds what the trace does not know. The store lacks `result` as yet, and so may be out of date."""
    taken_up = list(trace.sleepers.all()) if trace.sleepers else []
    known = {each.packed_span_ids for each in (*trace.closings, *(run.closing for run in taken_up)) if each}
    replaced = {run_id for each in result.runs for run_id in each.replaces} if trace.closings else ()
    for closing in closings:
        if closing.packed_span_ids not in known and closing.run_id not in replaced:
            trace.remember(closing, closing.span_ids())
    trace.closings = sorted(trace.closings, key=_END) if trace.closings else ()

    has_all_runs, has_all_parts = len(closings) < trace.remembers, len(kept) < trace.remembers
    by_id = {(each.run_id, each.revision): each for each in trace.closings if each.run_id}
    open_parts = trace.saved.parts if trace.saved else ()
    done = (
        {*(run.part_id for run in taken_up), *trace.sleepers.settled, *result.obsolete, *open_parts}
        if trace.sleepers
        else ()
    )
    for part in kept:
        if not part.kept:
            continue
        stored = by_id.pop((part.kept.run_id, part.kept.revision), None)
        if part.id in done:
            continue
        if stored or not part.kept.run_id:
            trace.keep(Provisional(part.id, part.kept, stored))
        elif has_all_runs:  # its run was replaced or deleted, or a crash came before it was stored
            result.obsolete.append(part.id)

    for run in taken_up:
        by_id.pop((run.kept.run_id, run.kept.revision), None)
    # Runs are first stored roughly in the order of their ends. The older half makes up for the roughness.
    ends = sorted(each.end_ns for each in closings if not each.revision)
    if has_all_runs or not ends:
        trace.forgotten_until_ns = 0 if has_all_runs and has_all_parts else _FOREVER_NS
    else:
        # A run whose part was not among the latest may be provisional too.
        doubtful = () if has_all_parts else map(_END, by_id.values())
        trace.forgotten_until_ns = max([ends[len(ends) // 2], *doubtful]) + STEP_GAP_NS
