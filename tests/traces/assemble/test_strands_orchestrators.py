"""A Strands swarm or graph that dies is one crashed run, with no history to go by."""

import json

import pytest
from msgspec.structs import replace

from spangauge.traces.otlp.records import Event
from tests.support.spans import span, whole_run
from tests.traces.assemble.service import Service
from tests.traces.dialects.recorded import telemetry

SCOPE = "strands.telemetry.tracer"


def node(root, parent, at, *texts):
    """In Strands 1.70, an agent's span and those of its model calls hold what it was told."""
    told = Event("gen_ai.user.message", 0, {"content": json.dumps([{"text": each} for each in texts])})
    spans = [replace(each, scope=SCOPE, events=(told,)) for each in whole_run(root, parent, at=at)]
    for each in spans:
        each.attributes.pop("gen_ai.input.messages", None)
    return spans


def graph(parent=0):
    later = ("Original Task: Go.", "\nInputs from previous nodes:", "\nFrom a:", "  - Agent: Done.\n")
    top = span(1, parent, end=33, scope=SCOPE, attributes={"gen_ai.operation.name": "invoke_graph"})
    return [*node(10, 1, 0, "Go."), *node(20, 1, 11, *later), *node(30, 1, 22, *later), top]


def swarm():
    return sorted(telemetry("strands/handoff")[0], key=lambda each: each.end_ns)


def statuses(runs):
    return [status for _, status in runs]


@pytest.mark.parametrize(("make", "known_from"), [(graph, 5), (swarm, 1)])
def test_it_is_one_crash_until_the_rest_comes(make, known_from):
    spans = make()
    for sent in range(known_from, len(spans)):
        service = Service()
        assert statuses(service.send(spans[:sent])) == ["incomplete"], sent
        assert (statuses(service.send(spans[sent:])), service.parts) == (["ok"], {}), sent


def test_an_agent_with_another_task_is_no_node_of_the_graph():
    runs = Service().send([*node(40, 7, 0.5, "Go. Now."), *graph(7)[:6]])
    assert sorted(statuses(runs)) == ["incomplete", "ok"]
