"""Among a service's agents, tools and instructions tell whose crash some steps are."""

import pytest

from spangauge.traces.assemble import lineage
from tests.support.spans import agent, model, tool
from tests.traces.assemble.service import DAY_S, Service


def using(name, *tools, instructions=None):
    calls = [tool(2 + number, 1, name=each, start=3, end=4) for number, each in enumerate(tools)]
    asks = model(8, 1, calls=tools[0], start=1, end=2)
    if instructions:
        asks.attributes["gen_ai.system_instructions"] = f'[{{"type": "text", "content": "{instructions}"}}]'
    return [asks, *calls, model(9, 1, start=5, end=6), agent(1, name=name, end=7)]


def of_two(one, other):
    service = Service()
    for number in range(lineage.ENOUGH_RUNS + 1):
        service.has_run(one(number), 1).has_run(other(number), 1)
    return service


@pytest.mark.parametrize(
    ("tools", "owner"),
    [
        (["book"], "travel"),
        (["search", "refund"], "billing"),
        (["book", "new"], "travel"),
        (["search"], None),
        (["book", "refund"], None),
    ],
)
def test_among_several_agents_the_tools_tell_whose_crash_it_is(tools, owner):
    service = of_two(
        lambda _: using("travel", "search", "book"), lambda _: using("billing", "search", "refund")
    )
    steps = using("", *tools)[:-2]
    assert service.send(steps) == [(owner, "incomplete")]
    assert service.restarted(service.now).send(steps, 2) == [(owner, "incomplete")]


def test_instructions_tell_agents_with_the_same_tools_apart():
    def of(name):
        return lambda _: using(name, "search", instructions=f"You do {name}.")

    service = of_two(of("travel"), of("billing"))
    assert service.send(of("billing")(0)[:2]) == [("billing", "incomplete")]


def test_instructions_that_never_repeat_leave_room_for_a_new_agent():
    service = Service().has_run(using("travel", "book"), 1)
    for number in range(300):
        service.has_run(using("billing", "refund", instructions=f"Serve customer {number}."), 1)
    assert service.has_run(using("legal", "sue"), 25).send(using("", "sue")[:2]) == [("legal", "incomplete")]


def test_a_renamed_agent_takes_its_tools_along_once_its_old_name_is_forgotten():
    service = of_two(lambda _: using("travel", "book"), lambda _: using("billing", "refund"))
    assert service.has_run(using("trips", "book"), 30).send(using("", "book")[:2]) == [(None, "incomplete")]
    service.now += 14 * DAY_S
    service.has_run(using("billing", "refund"), 1).has_run(using("trips", "book"), 1)
    assert service.send(using("", "book")[:2], 2) == [("trips", "incomplete")]


def test_a_row_for_each_mark_as_stored_before_blames_no_agent():
    service = of_two(lambda _: using("travel", "book"), lambda _: using("billing", "refund"))
    service.nested = {key: row._replace(name="\t5f3a", marks=None) for key, row in service.nested.items()}
    assert service.restarted(service.now).send(using("", "book")[:2]) == [(None, "incomplete")]


@pytest.mark.parametrize("gap", ["none", "a restart", "two days"])
def test_a_busy_agent_is_not_blamed_for_a_quiet_one_with_the_same_tool(gap):
    service = Service().has_run(using("audit", "search"))
    if gap != "none":
        for name in ("travel", "audit", "travel"):
            service.has_run(using(name, "search"), 1)
    if gap == "a restart":
        service.restarted(service.now)
    service.now += 2 * DAY_S * (gap == "two days")
    service.has_run(using("travel", "search"), 30)
    assert service.send(using("", "search")[:2]) == [(None, "incomplete")]


def test_a_new_agent_that_only_crashes_is_not_taken_for_one_with_which_it_shares_a_tool():
    service = of_two(lambda _: using("travel", "search", "book"), lambda _: using("billing", "refund"))
    steps = using("", "search", "sue", instructions="You are a lawyer.")[:-2]
    assert service.send(steps) == [(None, "incomplete")]


def test_each_of_many_agents_is_known_by_its_tools_and_takes_one_row():
    def of(number):
        return using(f"agent{number}", *(f"tool{number}_{each}" for each in range(6)))

    service = Service()
    for number in range(30):
        service.has_run(of(number), lineage.ENOUGH_RUNS + 1)
    assert service.send(of(29)[:2]) == [("agent29", "incomplete")]
    assert len(service.nested) <= 30
