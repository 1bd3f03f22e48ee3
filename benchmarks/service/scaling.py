"""The cost per byte when one thing grows tenfold."""

import os
import time

from benchmarks.service.coding_agents import coding_steps
from benchmarks.service.load import Load, make_span
from benchmarks.service.report import at_most, print_table
from benchmarks.service.runs import long_run, recorded_run, spans_of
from benchmarks.service.subject import warm_subject
from spangauge.traces.assemble.assembler import SAVE_AFTER_S

SEARCHES = (22, 251)
"""They give runs of 51 and 509 spans."""
CODING_AGENTS = ((300, 10), (3, 100))
"""Agents and their calls. Both send about the same bytes."""
BATCH_SPAN_ID = b"batchjob"


def measure(options):
    load, runs = Load(), max(options.runs * 2 // 5, 1)
    rows = [*_runs_and_history(load, runs), _open_traces(load, runs), _spans_in_a_run(load, runs)]
    rows += [_runs_in_a_trace(runs), _history(load)]
    header = ("What grows", "From", "To", "CPU per KB before", "After", "Ratio", "Target", "Result")
    print_table(header, rows)


def _runs_and_history(load, runs):
    with warm_subject() as subject:
        few = subject.ingest_runs(load, runs)
        short = subject.stored_runs(), subject.ingest_runs(load, runs)
    with warm_subject() as subject:
        many = subject.ingest_runs(load, 10 * runs)
        long = subject.stored_runs(), subject.ingest_runs(load, runs)
        subject.require_full_scoring()
    return _row("Runs in one burst", (runs, few), (10 * runs, many)), _row("Stored runs", short, long)


def _open_traces(load, runs):
    """So many runs send their first span and are saved. Then the rest of each arrives."""

    def requests(firsts, rests):
        yield from firsts
        time.sleep(SAVE_AFTER_S + 1)
        yield from rests

    points = []
    with warm_subject() as subject:
        for count in (runs // 2, runs // 2 * 10):
            whole = [load.run(number) for number in range(count)]
            firsts = list(load.pack(spans[0] for spans in whole))
            rests = list(load.pack(span for spans in whole for span in spans[1:]))
            cost, _ = subject.ingest_shares([requests(firsts, rests)], count, load.spans_per_run, "HTTP")
            points.append((count, cost))
        subject.require_full_scoring()
    return _row("Open runs", *points)


def _runs_in_a_trace(runs):
    """The same number of runs and conversations, under the spans of ten batch jobs and then of one."""
    request, per_job, points = recorded_run(), max(runs // 10, 1), []
    spans_of(request)[-1].parent_span_id = BATCH_SPAN_ID
    load = Load(request, seed="batch")
    with warm_subject() as subject:
        for jobs, size in ((10, per_job), (1, 10 * per_job)):
            spans = [span for _ in range(jobs) for span in _batch_job(load, size)]
            points.append((size, subject.ingest(load.pack(spans), jobs * size, load.spans_per_run)))
        subject.require_full_scoring()
    return _row("Runs in one trace", *points)


def _batch_job(load, runs):
    trace_id, began = os.urandom(16), time.time_ns() - 10**10
    yield from load.spans(runs, trace_id)
    yield make_span("batch", began, time.time_ns() - began, {}, trace_id=trace_id, span_id=BATCH_SPAN_ID)


def _history(load):
    points = []
    with warm_subject() as subject:
        for agents, calls in CODING_AGENTS:
            steps = coding_steps(agents, calls, seed=calls)
            requests = [request for step in steps for request in load.pack(step, size=30)]
            points.append((calls, subject.ingest(requests, agents, 2 * calls)))
        subject.require_full_scoring(["completion"])
    return _row("Model calls in a resent history", *points)


def _spans_in_a_run(load, runs):
    points = []
    with warm_subject() as subject:
        for searches in SEARCHES:
            longer = Load(long_run(searches), seed=searches)
            count = max(runs * load.spans_per_run // longer.spans_per_run, 1)
            points.append((longer.spans_per_run, subject.ingest_runs(longer, count)))
    return _row("Spans in one run", *points)


def _row(name, small, large):
    sizes, costs = zip(small, large, strict=True)
    _, *verdict = at_most(name, costs[1].microseconds_per_kb / costs[0].microseconds_per_kb, 1.5, "×")
    return (
        name,
        *(f"{size:,}" for size in sizes),
        *(f"{cost.microseconds_per_kb:.0f} µs" for cost in costs),
        *verdict,
    )
