"""A run that comes whole is held apart, and ends just as it would in an open trace."""

import copy
import math
import random
from contextlib import suppress
from unittest.mock import patch

import pytest

from spangauge.traces.assemble import Arrival, Assembler, Saver, Waits
from spangauge.traces.assemble.whole_runs import WholeRuns
from spangauge.traces.dialects import DialectOptions
from spangauge.traces.otlp.records import LogRecord
from tests.support.corpus import cases, untidy_cases
from tests.support.spans import agent, model, span, tool, whole_run
from tests.traces.assemble.bench import Bench
from tests.traces.dialects.recorded import telemetry


def both_ways(monkeypatch, play):
    held_apart = play()
    with monkeypatch.context() as patched:
        patched.setattr(WholeRuns, "take", lambda *_: False)
        return held_apart, play()


def outcome(bench):
    return sorted(bench.closed, key=lambda each: each.run.id), len(bench.parts), +bench.ignored


def test_a_run_that_comes_whole_opens_no_trace_and_holds_the_inbox_until_it_is_stored():
    bench = Bench()
    bench.at(0, whole_run())
    assert (bench.assembler._holding.traces, bench.assembler.open_traces) == ({}, 1)
    assert (bench.at(1.9), bench.assembler.oldest()) == ([], (1, 0))
    assert [run.output for run in bench.at(2)] == ["Done."]
    assert (bench.assembler.oldest(), bench.assembler.open_traces, bench.assembler.open_bytes) == (None, 0, 0)


def test_one_that_settles_for_long_is_saved_like_any_other():
    bench = Bench()
    bench.assembler = Assembler(Waits(settle=30), DialectOptions(), Saver(bench, bench.packer))
    bench.at(0, whole_run())
    bench.at(5)
    assert (len(bench.parts), bench.assembler.oldest()) == (1, None)
    assert [run.output for run in bench.restarted(6).at(30)] == ["Done."]


def test_recordings_give_the_same_runs(monkeypatch):
    recordings = [telemetry(case.name) for case in cases()[::3] + untidy_cases()[::3]]

    def play():
        ended = []
        for spans, logs in recordings:
            bench = Bench()
            bench.at(0, sorted(spans, key=lambda each: each.end_ns))
            held_apart.append(len(bench.assembler._whole.settling))
            bench.at(3, logs=logs)
            bench.at(1000)
            ended.append(outcome(bench))
        return ended

    held_apart = []
    one, other = both_ways(monkeypatch, play)
    assert one == other
    assert sum(held_apart) > len(recordings) / 5


def without_content(trace):
    """A run's spans, and the log record that holds what was said."""
    call = model(2, 1, trace=trace)
    said = {key: call.attributes.pop(key) for key in ("gen_ai.input.messages", "gen_ai.output.messages")}
    event = "gen_ai.client.inference.operation.details"
    record = LogRecord(call.trace_id, call.span_id, event, call.end_ns, said, None, 100)
    return [call, agent(1, trace=trace, end=2)], [record]


def test_in_a_backlog_a_run_waits_for_logs_once_the_run_before_it_had_some():
    bench = Bench()
    bench.at(0, without_content(1)[0])
    assert [run.output for run in bench.at(7)] == [None]
    (first, its_logs), (second, later_logs) = without_content(2), without_content(3)
    backlog = [Arrival(5, 10, first, its_logs), Arrival(6, 10.5, second), Arrival(7, 13, logs=later_logs)]
    assert [run.output for run in bench.take(bench.assembler.feed(backlog, 30))] == ["Done.", "Done."]


def test_runs_leave_in_the_order_in_which_they_closed():
    split, whole = whole_run(trace=1), whole_run(trace=2)
    backlog = [Arrival(1, 0, split[:2]), Arrival(2, 0.5, split[2:]), Arrival(3, 1, whole)]
    assert [each.closed_at for each in Bench().assembler.feed(backlog, 30).runs] == [2.5, 3]


def test_a_retry_with_an_unreadable_span_of_a_closed_run_holds_nothing_back():
    bench = Bench()
    bench.at(0, whole_run())
    (run,) = bench.at(2)
    retry = Arrival(3, 10, whole_run(), unreadable={bytes.fromhex(run.trace_id): ValueError()})
    bench.take(bench.assembler.feed([retry], 10))
    assert (bench.assembler.oldest(), bench.at(20), bench.runs, bench.parts) == (None, [], [run], {})


class Untidy:
    """Random traffic and mishaps, and all that can be seen of the assembler after each."""

    def __init__(self, seed):
        self.chance, self.bench = random.Random(seed), Bench()
        self.waits = Waits(settle=self.chance.choice([2, 2, 8]))
        self.time, self.inbox, self.seen = 0, [], []
        self.start(-math.inf)

    def start(self, time):
        saver = Saver(self.bench, self.bench.packer)
        self.assembler = Assembler(self.waits, DialectOptions(), saver, time)

    def arrival(self):
        chance = self.chance
        self.time += chance.choice([0.1, 0.5, 2, 3, 20]) * chance.uniform(0.5, 1.5)
        arrival = Arrival(len(self.inbox), self.time, [], [], {})
        *traces, logged = *chance.sample(range(1, 16), 2), chance.randrange(15, 21)
        for trace in traces:
            run, query = (
                whole_run(trace=trace),
                span(7, 3, trace=trace, attributes={"url.full": "x", "a": "b"}),
            )
            others = [
                *([query, *run], [query], run[1:], run[:1], run[-1:]),
                [tool(8, 1, trace=trace, start=8, end=9)],
                whole_run(11, trace=trace, at=20),
                whole_run(21, 3, trace=trace, at=3, service="other", remote=True),
            ]
            arrival.spans.extend(chance.choice([run] * 6 + others))
        spans, logs = without_content(logged)
        arrival.spans.extend(spans if chance.random() < 0.4 else ())
        arrival.logs.extend(logs if chance.random() < 0.4 else ())
        if chance.random() < 0.03:
            arrival.unreadable[chance.randrange(1, 16).to_bytes(16)] = ValueError()
        self.inbox.append(arrival)
        return arrival

    def feed(self, arrivals):
        self.time += self.chance.choice([0, 1, 4])
        arrivals = copy.deepcopy(arrivals)
        if self.chance.random() < 0.3:  # the store is away when saved spans are needed
            with patch.object(self.bench, "bodies", side_effect=OSError), suppress(OSError):
                return self.take(self.assembler.feed(arrivals, self.time))
        return self.take(self.assembler.feed(arrivals, self.time))

    def take(self, assembled):
        self.bench.take(assembled)
        parts = sorted((part.trace_id, part.due_at, part.body) for part in self.bench.parts.values())
        self.seen.append((outcome(self.bench), parts, self.assembler.oldest(), self.assembler.open_traces))

    def mishap(self):
        match self.chance.randrange(12):
            case 0 | 1:
                self.take(self.assembler.park(1.0))
            case 2:
                self.take(self.assembler.drain(self.time))
            case 3:
                self.take(self.assembler.save())
            case 4 | 5:
                self.assembler.excuse(self.time, self.time + 10)
                self.time += 10
            case 6:  # kill -9
                position, _ = self.assembler.oldest() or (len(self.inbox), 0)
                self.start(self.time + 1)
                self.time += 1
                self.feed(self.inbox[position:])
            case 7:  # a deletion
                bench, gone = self.bench, self.chance.randrange(1, 16).to_bytes(16)
                bench.stored = {
                    key: each for key, each in bench.stored.items() if each.closing.trace_id != gone
                }
                bench.parts = {key: each for key, each in bench.parts.items() if each.trace_id != gone}

    def play(self):
        for _ in range(8):
            self.feed([self.arrival() for _ in range(self.chance.randrange(4))])
            self.mishap()
        self.time += 10_000
        self.feed([])
        assert (self.assembler.open_bytes, self.assembler.oldest()) == (0, None)
        return self.seen


@pytest.mark.parametrize("seed", range(40))
def test_untidy_traffic_and_mishaps_give_the_same_at_every_step(monkeypatch, seed):
    one, other = both_ways(monkeypatch, lambda: Untidy(seed).play())
    assert one == other
