"""Runs that go on at once under one span, some slow and some crashed, arrive as an exporter sends them."""

import json
import random
from collections import defaultdict
from itertools import count

import pytest

from spangauge.traces.assemble import runs_in
from tests.support.spans import EPOCH_NS, agent, model, span, tool, whole_run
from tests.traces.assemble.bench import Bench

JOB, TICK_S = 1, 5


class Job:
    def __init__(self, seed):
        self.random, self.ids = random.Random(seed), count(2)
        self.names_sessions, self.has_items, self.delegates = (seed >> bit & 1 for bit in range(3))
        self.has_phases, self.restarts, self.is_remote = (self.random.random() < 0.3 for _ in range(3))
        self.spans, self.whole, self.crashed = [], {}, set()
        end = 0
        for _ in range(self.random.randint(2, 4)):
            at = self.random.uniform(0, 20)
            for _ in range(self.random.randint(1, 5)):
                at = self.item(at) + self.random.uniform(0, 3)
            end = max(end, at)
        self.spans.append(span(JOB, end=end + 1, service="gateway" if self.is_remote else "shop"))
        for each in self.spans:
            each.parent_is_remote = self.is_remote and each.parent_id == JOB.to_bytes(8)

    def item(self, start):
        item, root, first = next(self.ids), next(self.ids), len(self.spans)
        end, steps = self.work(root, start, "boss", self.delegates)
        if crashes := self.random.random() < 0.15:
            self.spans.pop()
            self.crashed.add(f"s{root}")
        else:
            self.spans.append(agent(root, item if self.has_items else JOB, name="boss", start=start, end=end))
            self.whole[f"{1:032x}-{root:016x}"] = steps
        for each in self.spans[first:] if self.names_sessions else ():
            each.attributes["gen_ai.conversation.id"] = f"s{root}"
        if self.has_items and not crashes:
            end += self.random.choice([0, 0, 100])
            self.spans.append(span(item, JOB, start=start, end=end))
        return end

    def work(self, root, at, name, delegates):
        steps = 1
        for _ in range(self.random.randint(1, 3)):
            phase, began = next(self.ids) if self.has_phases else root, at
            self.spans.append(model(next(self.ids), phase, calls="lookup", start=at + 0.1, end=at + 1))
            call, start, steps = next(self.ids), at + 1, steps + 1
            if delegates and self.random.random() < 0.5:
                at, inner_steps = self.work(inner := next(self.ids), start, "inner", False)
                self.spans.append(agent(inner, call, name="inner", start=start, end=at))
                steps += inner_steps
            at = max(at, start) + self.random.choice([1, 1, 3, 3, 20, 20, 70, 400])
            self.spans.append(tool(call, phase, start=start, end=at))
            self.spans += [span(phase, root, start=began, end=at)] if self.has_phases else []
        self.spans.append(model(next(self.ids), root, start=at, end=at + 1))
        return at + 1.1, steps

    def play(self):
        by_tick = defaultdict(list)
        for each in sorted(self.spans, key=lambda each: each.end_ns):
            by_tick[((each.end_ns - EPOCH_NS) // 10**9 // TICK_S + 1) * TICK_S].append(each)
        bench = Bench()
        for tick, spans in by_tick.items():
            bench.at(tick, spans)
            if self.restarts and self.random.random() < 0.1:
                bench.take(bench.assembler.save())
                bench.restarted(tick)
        bench.at(tick + 30_000)
        return bench


@pytest.mark.parametrize("seed", [*range(48), 172, 318])
def test_every_run_that_ends_is_whole_and_a_crash_is_noticed(seed):
    job = Job(seed)
    bench = job.play()
    assert {run.id: run.steps for run in bench.runs if run.complete and run.agent == "boss"} == job.whole
    crashes = [run.session_id for run in bench.runs if not run.complete]
    assert bool(crashes) <= bool(job.crashed)
    if job.names_sessions:
        assert sorted(crashes) == sorted(job.crashed)


def lose_the_job(job):
    job.spans.pop()


def end_parents_early(job):
    for each in job.spans:
        if not each.attributes.get("gen_ai.operation.name"):
            each.end_ns = each.start_ns + 1


@pytest.mark.parametrize("untidy", [lose_the_job, end_parents_early])
@pytest.mark.parametrize("seed", [14, 52, 58, 70, 134, 206])
def test_a_crash_takes_in_no_whole_run_beside_it(untidy, seed):
    untidy(job := Job(seed))
    runs = job.play().runs
    assert {run.id: run.steps for run in runs if run.complete and run.agent == "boss"} == job.whole


@pytest.mark.parametrize(
    ("asked", "later", "is_inner"),
    [
        (1, [], True),
        (2, [tool(3, 1, start=2, end=3)], True),
        (1, [tool(3, 1, start=2, end=3)], False),
        (1, [model(4, 1, calls="lookup", start=20, end=21)], False),
    ],
    ids=["in its call", "in its second call", "its call ended", "it went on"],
)
def test_a_whole_run_is_a_crashs_inner_agent_only_inside_a_call_that_never_ended(asked, later, is_inner):
    asks = model(2, 1, calls="lookup", start=1, end=2)
    [reply] = json.loads(asks.attributes["gen_ai.output.messages"])
    asks.attributes["gen_ai.output.messages"] = json.dumps([reply | {"parts": reply["parts"] * asked}])
    bench = Bench()
    bench.at(25, [asks, *later, *whole_run(10, 9, at=4, name="inner")])
    bench.at(1000)
    assert [run.status for run in bench.runs] == ["incomplete"] + ["ok"] * (not is_inner)


def test_a_crash_is_noticed_where_only_the_inner_span_of_a_model_call_names_its_conversation():
    whole, inner = whole_run(10, JOB), model(22, 21, calls="lookup", start=2, end=3)
    for each in whole:
        each.attributes["gen_ai.conversation.id"] = "alice"
    inner.attributes |= {"gen_ai.conversation.id": "bob", "gen_ai.agent.name": "helper"}
    bench = Bench()
    bench.at(25, [*whole, inner, model(21, 20, calls="lookup", start=1.9, end=4)])
    bench.at(1000)
    assert [(run.session_id, run.status) for run in bench.runs] == [("alice", "ok"), ("bob", "incomplete")]


def test_a_timeout_keeps_the_plain_spans_that_later_steps_may_hang_from():
    asks, call, answers, _ = whole_run(10, 9)
    item, phase = span(9, end=0.1), span(20, 10, start=2, end=2.1, attributes={"user.id": "imelda"})
    call.parent_id, root = phase.span_id, agent(10, 9, end=10)
    bench = Bench()
    bench.at(0, [item, asks, phase])
    assert [run.status for run in bench.at(300)] == ["incomplete"]
    assert b"imelda" not in bench.on_disk()
    bench.at(400, [call, answers, root])
    bench.at(1000)
    assert (bench.runs, bench.parts) == (runs_in([item, asks, phase, call, answers, root]), {})
