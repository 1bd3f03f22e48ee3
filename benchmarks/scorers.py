"""`python -m benchmarks.scorers`: what the default scorers cost as a run grows.

See docs/reference/performance.md.
"""

import sys
import time
import timeit

import msgspec

from spangauge.config.scorers import default_scorers
from spangauge_scorers import Message, Run, ToolCall, ToolDeclaration

SIZES = (2, 10, 100, 1000)
BUDGET_US = 300
MOST_GROWTH = 2
"""The cost of a call at 1,000 calls over that at 100: 1 if linear, 10 if quadratic."""
NEED_A_REFERENCE = ("tool_trajectory", "response_match")
SCHEMA = {
    "type": "object",
    "properties": {"order_id": {"type": "string"}, "detail": {"enum": ["short", "full"]}},
    "required": ["order_id"],
}


def healthy_run(size):
    """Each call looks up the order that the result before it names."""
    orders = [f"ORD-{73_100 + number}" for number in range(size + 1)]
    calls = [
        ToolCall(
            name="get_order",
            args={"order_id": orders[number], "detail": "full"},
            result={"status": "shipped", "items": ["desk lamp", "bulb"], "next": orders[number + 1]},
            result_captured=True,
            failed=False,
            step=number,
        )
        for number in range(size)
    ]
    return Run(
        input=f"Where is {orders[0]}, and the orders after it?",
        output=f"{orders[0]} and {orders[-1]} have shipped. " + "They should reach you within the week. " * 7,
        instructions="Help the customer with their orders, and look each one up before you answer. " * 25,
        history=[Message("user", "Hello"), Message("assistant", "Hello! How can I help?")],
        tools=[ToolDeclaration(name, parameters=SCHEMA) for name in ("get_order", "cancel", "refund")],
        tool_calls=calls,
        finish_reason="stop",
        steps=size + 1,
    )


def run_with_documents(size):
    """The healthy run, which has also retrieved a sentence about each order."""
    run = healthy_run(size)
    orders = [call.result["next"] for call in run.tool_calls]
    run.retrieved = [f"{order} has shipped, and should reach you within the week." for order in orders]
    return run


def failing_run(size):
    """Every call fails, with an invented id and an argument that breaks the schema."""
    run = healthy_run(size)
    for number, call in enumerate(run.tool_calls):
        call.args = {"order_id": f"XQ-{918_273 + number * 7}", "detail": 3}
        call.result, call.error, call.failed = {"error": "No such order"}, "No such order", True
    return run


def microseconds(scorers, run):
    """The best of 7 rounds, in CPU time. Each run is a fresh copy, as in the service."""
    encoded = msgspec.json.encode(run)
    count = max(2, 400 // len(run.tool_calls))

    def one_round():
        runs = [msgspec.json.decode(encoded, type=Run) for _ in range(count)]

        def score():
            return [scorer.feedback_for(each) for each in runs for scorer in scorers]

        return timeit.timeit(score, timer=time.process_time, number=1) / count * 1e6

    return min(one_round() for _ in range(7))


def not_passing(scorers):
    """A scorer that skips even the run with documents does no work here, so its time would mislead."""
    run = run_with_documents(2)
    names = [scorer.name for scorer in scorers if scorer.feedback_for(run).outcome != "pass"]
    return [name for name in names if name not in NEED_A_REFERENCE]


def main():
    scorers = [entry.build() for entry in default_scorers()]
    if names := not_passing(scorers):
        sys.exit(f"These do not pass the healthy run, so their time would mislead: {', '.join(names)}")
    missed = []
    for build in (healthy_run, run_with_documents, failing_run):
        runs = [build(size) for size in SIZES]
        print(f"\n{build.__name__ + ', µs':24}{''.join(f'{size:>6} calls' for size in SIZES)}      growth")
        for name, group in [*((scorer.name, [scorer]) for scorer in scorers), ("together", scorers)]:
            costs = [microseconds(group, run) for run in runs]
            growth = costs[-1] / costs[-2] * SIZES[-2] / SIZES[-1]
            print(f"{name:24}{''.join(f'{cost:12,.0f}' for cost in costs)}{growth:12.2f}")
            if growth > MOST_GROWTH:
                missed.append(f"{name} grows faster than linearly on {build.__name__}")
        if build is healthy_run and costs[0] > BUDGET_US:
            missed.append(f"the scorers take over {BUDGET_US} µs on two calls")
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
