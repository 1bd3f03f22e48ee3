"""A Collector sends batches at once, so one that it has to retry arrives after the root."""

import json

from tests.support.spans import agent, model, tool
from tests.traces.assemble.bench import Bench


def three_rounds():
    history, spans = [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}], []
    for at in range(0, 8, 2):
        spans.append(asks := model(10 + at, 1, start=at, end=at + 1))
        asks.attributes["gen_ai.input.messages"] = json.dumps(history)
        if at < 6:
            request = {"type": "tool_call", "id": f"c{at}", "name": "lookup", "arguments": {}}
            result = {"type": "tool_call_response", "id": f"c{at}", "response": {"ok": True}}
            history += {"role": "assistant", "parts": [request]}, {"role": "tool", "parts": [result]}
            asks.attributes["gen_ai.output.messages"] = json.dumps([history[-2]])
            spans.append(tool(11 + at, 1, start=at + 1, end=at + 2))
            spans[-1].attributes["gen_ai.tool.call.id"] = f"c{at}"
    return [*spans, agent(1, end=8)]


def test_a_run_waits_for_a_round_that_its_history_shows():
    spans, bench = three_rounds(), Bench()
    bench.at(10, spans[:2] + spans[4:])
    assert [run.partial for run in bench.at(30)] == [True]
    bench.at(40, spans[2:4])
    bench.at(50)
    assert [(run.partial, len(run.tool_calls)) for run in bench.runs] == [(False, 3)]
