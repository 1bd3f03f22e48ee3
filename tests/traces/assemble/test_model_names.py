"""A failed call has only the alias that it asked for, and must not become a model that always fails."""

import pytest

from tests.support.spans import agent, model
from tests.traces.assemble.bench import Bench

ASKED, SERVED = "gen_ai.request.model", "gen_ai.response.model"


def turn(trace, names, *, fails=False, **fields):
    call = model(2, 1, trace=trace, failed=fails, **fields)
    call.attributes |= names | ({} if fails else {"gen_ai.response.finish_reasons": ["stop"]})
    return [call, agent(1, trace=trace, failed=fails, **fields)]


def last_model(*turns, is_whole=True):
    bench = Bench()
    for at, spans in enumerate(turns):
        for some in [spans] if is_whole else [[each] for each in spans]:
            bench.at(100 * at, some)
        bench.at(100 * at + 50)
    return max(bench.runs, key=lambda run: run.trace_id).model


@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize(
    ("healthy", "failed", "expected"),
    [
        ({ASKED: "gpt-4o", SERVED: "gpt-4o-2024-08-06"}, {ASKED: "gpt-4o"}, "gpt-4o-2024-08-06"),
        ({ASKED: "my-deployment", SERVED: "gpt-4o"}, {ASKED: "my-deployment"}, "gpt-4o"),
        ({ASKED: "m", SERVED: "m-1"}, {ASKED: "m", SERVED: "m"}, "m-1"),
        # As in OpenInference, which has one attribute for both.
        ({SERVED: "claude-sonnet-4-5-20250929"}, {SERVED: "claude-sonnet-4-5"}, "claude-sonnet-4-5-20250929"),
        ({SERVED: "gemini-2.0-flash-001"}, {SERVED: "models/gemini-2.0-flash"}, "gemini-2.0-flash-001"),
        ({SERVED: "gpt-4o-mini-2024-07-18"}, {SERVED: "gpt-4o"}, "gpt-4o"),
        ({SERVED: "claude-sonnet-4-5"}, {SERVED: "claude-sonnet-4"}, "claude-sonnet-4"),
        # A snapshot that was retired is not the one that still works.
        ({SERVED: "gpt-4o-2024-11-20"}, {SERVED: "gpt-4o-2024-05-13"}, "gpt-4o-2024-05-13"),
        ({ASKED: "gpt-4o", SERVED: "gpt-4o-2024-11-20"}, {ASKED: "gpt-4o-0513"}, "gpt-4o-0513"),
    ],
)
def test_a_failed_call_goes_by_the_model_that_its_name_stands_for(healthy, failed, expected, is_whole):
    assert last_model(turn(1, healthy), turn(2, failed, fails=True), is_whole=is_whole) == expected


def test_a_new_snapshot_keeps_its_own_name_and_takes_over_the_alias():
    old, new = (turn(n, {ASKED: "gpt-4o", SERVED: f"gpt-4o-2024-0{n}-06"}) for n in (1, 2))
    assert last_model(old, new) == "gpt-4o-2024-02-06"
    assert last_model(old, new, turn(3, {ASKED: "gpt-4o"}, fails=True)) == "gpt-4o-2024-02-06"


def test_another_service_may_mean_another_model():
    healthy = turn(1, {ASKED: "main", SERVED: "gpt-4o"})
    assert last_model(healthy, turn(2, {ASKED: "main"}, fails=True, service="billing")) == "main"
