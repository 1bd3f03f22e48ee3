"""Hand-written loops, whose tools are marked."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from spangauge import evaluate, replayable
from spangauge.base.errors import UserError
from spangauge.datasets import Case, ToolResponse, Turn
from spangauge_scorers import ToolErrors

pytestmark = pytest.mark.slow

RECORDED = {"paid": 17}


def row_of(agent, *more, **options):
    responses = [ToolResponse(name, RECORDED, args={"order": 17}) for name in ("pay", *more)]
    case = Case("a", [Turn("Pay 17", {"question": "Pay 17"}, tool_responses=responses)])
    return evaluate(case, agent, [ToolErrors()], **options).rows[0]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @replayable
    def pay(order, express=False, connection=None):
        paid.append(order)
        return "real"

    return pay


def test_a_marked_tool_is_replayed_and_seen_only_in_an_evaluation(pay, paid):
    run = row_of(lambda question: pay(17, False, object())).run
    assert run.outputs == RECORDED and paid == []
    assert [(call.name, call.result, call.failed) for call in run.tool_calls] == [("pay", RECORDED, False)]
    assert pay(17) == "real" and paid == [17]


def test_a_call_without_a_recording_fails_and_does_not_run(pay, paid):
    row = row_of(lambda question: pay(17, express=True))
    assert row.run.tool_calls[0].failed and len(row.unrecorded) == 1 and paid == []


def test_a_recorded_tool_that_is_not_marked_stops_the_start(pay, paid):
    with pytest.raises(UserError, match=r"calls of ship cannot be held back.*--all-real-tools"):
        row_of(lambda question: paid.append("asked"), "ship")
    assert row_of(lambda question: pay(17), "ship", real_tools="ship").error is None and paid == []


def test_an_async_method_of_another_name_that_returns_text(paid):
    class Till:
        @replayable(name="pay")
        async def settle(self, **arguments) -> str:
            paid.append(arguments)

    async def agent(question):
        return await Till().settle(order=17)

    assert json.loads(row_of(agent).run.output) == RECORDED and paid == []


@pytest.mark.parametrize("arguments", [{"order": 17}, '{"order": 17}'])
def test_a_dispatcher_covers_every_tool(arguments, paid):
    @replayable(dispatcher=True)
    async def call_tool(session, name, arguments):
        paid.append(name)

    run = row_of(lambda question: asyncio.run(call_tool(object(), "ship", arguments)), "ship").run
    assert [(call.name, call.result) for call in run.tool_calls] == [("ship", RECORDED)] and paid == []


@pytest.mark.parametrize("is_older", [True, False])
def test_calls_in_a_pool_are_replayed(pay, paid, is_older):
    with ThreadPoolExecutor(1) as pool:
        if is_older:
            pool.submit(int).result()
        assert row_of(lambda question: pool.submit(pay, 17).result()).run.outputs == RECORDED
        assert paid == [] and pool.submit(pay, 17).result() == "real"


def test_a_thread_without_the_context_is_refused_even_afterwards(pay, paid):
    def pay_later():
        is_over.wait(10)
        with pytest.raises(RuntimeError, match="pay was not run"):
            pay(17)
        paid.append("refused")

    is_over, thread = threading.Event(), threading.Thread(target=pay_later)
    row_of(lambda question: thread.start())
    is_over.set()
    thread.join()
    assert paid == ["refused"]


def test_work_that_outlives_the_evaluation_is_still_held_back(pay, paid):
    contexts = []
    row_of(lambda question: contexts.append(copy_context()))
    assert contexts[0].run(pay, 17) == RECORDED and paid == []
