"""A service's whole runs tell whose crash its rootless spans are."""

import copy
import uuid

import pytest
from msgspec.structs import replace

from spangauge.traces.assemble import lineage, runs_in
from tests.support.corpus import cases, untidy_cases
from tests.support.spans import agent, model, span, whole_run
from tests.traces.assemble.service import DAY_S, Service
from tests.traces.dialects.recorded import telemetry

CRASH, ALONE = ("pipeline", "incomplete"), ("plan", "ok")


def plan(parent=1, root=10, **fields):
    return whole_run(root, parent, name="plan", **{"at": 1, **fields})


def write(parent=1, **fields):
    return whole_run(20, parent, name="write", at=12, **fields)


def pipeline(parent=0, name="pipeline"):
    return [*plan(), *write(), agent(1, parent, name=name, end=23)]


def changed(spans, attributes=None, **resource):
    return [
        replace(each, attributes=each.attributes | (attributes or {}), resource=each.resource | resource)
        for each in spans
    ]


def of_process(spans, process):
    """A number stands for the random id that an SDK gives each process."""
    name = str(uuid.UUID(int=process, version=4)) if isinstance(process, int) else process
    return changed(spans, **{"service.instance.id": name}) if name else spans


def versioned(version):
    *steps, root = whole_run()
    return steps + changed([root], {"gen_ai.agent.version": version})


@pytest.fixture
def service():
    return Service().has_run(pipeline())


@pytest.mark.parametrize("sent", range(2, 9))
def test_a_pipeline_that_dies_anywhere_is_one_crash_of_its_own(service, sent):
    spans = pipeline()
    for each in spans[:3]:
        each.attributes["gen_ai.agent.name"] = "plan"
    assert service.send(spans[:sent]) == [("pipeline", "incomplete")]
    assert service.send(spans[sent:]) == [("pipeline", "ok")]
    assert (service.last, service.parts) == (runs_in(spans), {})


def test_a_crash_loop_that_begins_with_a_restart_is_the_pipelines(service):
    assert service.restarted(service.now).send(plan()) == [("pipeline", "incomplete")]


def test_a_renamed_pipeline_has_its_own_crashes(service):
    assert service.has_run(pipeline(name="renamed")).send(plan()) == [("renamed", "incomplete")]


def test_what_stays_the_same_is_saved_once_a_day(service):
    saved = dict(service.nested)
    assert service.has_run(pipeline()).nested == saved
    service.now += DAY_S
    assert {each.seen_at > DAY_S for each in service.has_run(pipeline(), 1).nested.values()} == {True}


def test_crashes_teach_nothing(service):
    service.has_run(plan(), 80).send([])
    assert {(run.agent, run.complete) for run in service.runs} == {("pipeline", True), ("pipeline", False)}


def test_a_slow_pipeline_is_corrected_and_then_expected(service):
    for trace, meanwhile in [(1, [("pipeline", "incomplete")]), (2, [])]:
        assert service.send(plan(), trace, wait=400) == meanwhile
        assert service.send(pipeline()[4:], trace) == [("pipeline", "ok")]
    assert service.send(plan(), 3) == [("pipeline", "incomplete")]


def test_sub_agents_that_were_merged_later_did_not_run_alone():
    service = Service()
    for trace in range(10, 70):  # Three are under way at any time.
        service.send(plan(), trace, wait=35)
        if trace >= 13:
            service.send(pipeline()[4:], trace - 3, wait=5)
    assert service.send(plan()) == [("pipeline", "incomplete")]


@pytest.mark.parametrize(
    ("alone", "times"),
    [(plan(0), 1), (plan(0), 60), (plan(7, remote=True), 5), ([*plan(7), span(7, end=20)], 5), (plan(7), 1)],
    ids=["once", "more often than the pipeline", "remote", "under a web span", "once under a filtered span"],
)
def test_a_sub_agents_own_runs_hide_no_crash(alone, times):
    service = Service().has_run(alone, times).has_run(pipeline(), 30)
    assert service.send(plan()) == [CRASH]
    assert service.restarted(service.now).send(plan(), 2) == [CRASH]


@pytest.mark.parametrize("names_it", [False, True])
def test_one_run_of_a_sub_agent_takes_no_crash_in_its_midst_from_the_pipeline(service, names_it):
    steps = changed(plan()[:2], {"gen_ai.agent.name": "plan"} if names_it else {})
    assert service.has_run(plan(0), 1).send(steps) == [CRASH]
    assert service.has_run(plan(0), 30).send(steps, 2) == [("plan" if names_it else None, "incomplete")]


@pytest.mark.parametrize("process", [None, 1])
def test_an_agent_that_is_known_to_run_under_a_filtered_span_has_not_crashed(process):
    service = Service().has_run(of_process(plan(7), process), 3).has_run(pipeline(), 40)
    assert service.send(plan(7)) == [ALONE]
    assert service.restarted(service.now).send(plan(7), 2) == [ALONE]
    assert service.has_run(pipeline()).send(plan(7), 3) == [ALONE]


def test_running_alone_is_forgotten_unless_it_goes_on():
    service = Service().has_run(plan(7), 30).has_run(pipeline(), 400)
    for trace in range(1, 14):
        service.now += 3 * DAY_S
        assert service.has_run(pipeline(), 1).send(plan(7), trace) == [ALONE]
    service.now += 15 * DAY_S
    assert service.has_run(pipeline(), 1).send(plan(), 20) == [CRASH]


@pytest.mark.parametrize(
    ("every_days", "processes"), [(8, [None] * 6), (1, range(20))], ids=["rare", "deaths"]
)
@pytest.mark.parametrize("restarts", [False, True])
def test_missed_crashes_do_not_hide_further_ones(every_days, processes, restarts):
    service = Service().has_run(plan(7), 3).has_run(pipeline(), 40)
    for trace, process in enumerate(processes, 1):
        service.now += every_days * DAY_S
        if restarts:
            service.restarted(service.now)
        seen = service.has_run(pipeline(), 1).send(of_process(plan(), process), trace)
        assert seen == [CRASH] or trace * every_days < 14


@pytest.mark.parametrize("keeps_content", [True, False])
def test_a_process_that_lives_on_shows_that_a_sub_agent_has_begun_to_run_alone(keeps_content):
    service, alone = Service(keeps_content).has_run(pipeline()), of_process(plan(7), 1)
    seen = [service.has_run(pipeline(), 1).send(alone, trace) for trace in range(1, 8)]
    assert seen == [[CRASH]] * 4 + [[ALONE]] * 3
    assert service.restarted(service.now).send(of_process(plan(7), 2), 9) == [ALONE]


@pytest.mark.parametrize(
    ("processes", "whole_between"),
    [(range(9), 1), ([None] * 9, 1), (["shop-0"] * 9, 1), ([1] * 9, 0)],
    ids=["each died", "unnamed", "a name that outlasts a restart", "every run hangs"],
)
def test_crashes_between_stages_stay_crashes(service, processes, whole_between):
    for trace, process in enumerate(processes, 1):
        assert service.has_run(pipeline(), whole_between).send(of_process(plan(), process), trace) == [CRASH]


def test_one_death_may_strand_many_runs(service):
    for trace in range(1, 9):
        service.send(of_process(plan(), 1), trace, wait=10)
    assert service.has_run(pipeline()).send(of_process(plan(), 2), 9) == [CRASH]


def test_a_slow_pipeline_does_not_show_that_its_first_stage_runs_alone(service):
    for trace in range(1, 7):
        assert service.send(of_process(plan(), 1), trace, wait=30_000) == [CRASH]
        service.send(of_process(pipeline()[4:], 1), trace)


@pytest.mark.parametrize(
    "spans",
    [
        plan(7, remote=True),
        plan(7) + plan(7, 30, at=20),
        write(7),
        plan(7) + whole_run(30, 7, name="other", at=20),
        [*plan(7), span(7, 8, end=20)],
        plan(7, service="bank"),
        changed(plan(7), **{"deployment.environment.name": "dev"}),
    ],
    ids=["remote", "batch", "never first", "with a stranger", "under a web span", "service", "environment"],
)
def test_what_no_pipeline_began_with_is_no_crash(service, spans):
    assert {status for _, status in service.send(spans)} == {"ok"}


@pytest.mark.parametrize(
    "history",
    [
        [(pipeline(), lineage.ENOUGH_RUNS - 1)],
        [(pipeline(), 30), (pipeline(name="other"), 1)],
        [(whole_run(1, 7), 10), (pipeline(), 30)],
    ],
    ids=["too short", "two pipelines", "parents are filtered"],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_history_that_leaves_doubt_makes_no_crash(history, restarts):
    service = Service()
    for spans, times in history:
        service.has_run(spans, times)
    if restarts:
        service.restarted(service.now)
    assert service.send(plan()) == [("plan", "ok")]


def test_a_parent_that_is_no_agent_takes_the_crash_back(service):
    for trace in range(1, 4):
        assert service.send(plan(7), trace) == [CRASH]
        assert service.send([span(7, end=999)], trace) == [ALONE]
    assert service.send(plan(7), 4) == [ALONE]


def test_a_batch_jobs_second_run_takes_the_crash_back(service):
    assert service.send(plan(7)) == [("pipeline", "incomplete")]
    assert service.send(plan(7, 30, at=999)) == [("plan", "ok")] * 2


def test_steps_that_name_no_agent_are_of_the_only_one():
    service = Service().has_run(versioned("7"))
    assert service.send(whole_run()[:2]) == [("helper", "incomplete")]
    assert service.last[0].version == "7"
    assert service.restarted(service.now).send(whole_run()[:2], 2) == [("helper", "incomplete")]


@pytest.mark.parametrize(
    "other", [whole_run(name="other"), [*whole_run()[:3], span(1, end=10)]], ids=["agent", "plain"]
)
def test_with_two_agents_of_the_same_tools_they_are_of_neither(other):
    service = Service().has_run(other, 1).has_run(whole_run())
    assert service.send(whole_run()[:2]) == [(None, "incomplete")]
    service.restarted(service.now).has_run(whole_run())
    assert service.send(whole_run()[:2], 2) == [(None, "incomplete")]


def test_steps_that_reach_an_answer_may_be_a_turn_under_a_filtered_span():
    assert Service().has_run(whole_run()).send(whole_run()[:3]) == [(None, "incomplete")]


def test_tool_calls_alone_are_of_the_only_agent():
    _, call, _, root = whole_run()
    root.attributes["gen_ai.output.messages"] = model(9, 1).attributes["gen_ai.output.messages"]
    assert Service().has_run([call, root]).send([call]) == [("helper", "incomplete")]


def test_a_version_in_doubt_is_not_guessed():
    service, steps = Service().has_run(versioned("7")), whole_run()[:2]
    service.send(changed(steps, **{"service.version": "new"}), 1)
    service.send(changed(steps, {"gen_ai.agent.version": "9"}), 2)
    service.has_run(versioned("8"), 2).send(steps, 3)
    service.has_run(versioned("8")).send(steps, 4)
    crashes = [(run.agent, run.version) for run in service.runs if not run.complete]
    assert crashes == [("helper", version) for version in ("new", "9", None, "8")]


def test_one_off_names_cost_another_service_nothing(service, monkeypatch):
    monkeypatch.setattr(lineage, "REMEMBERED_AGENTS", 10)
    for number in range(30):
        service.has_run(whole_run(name=f"agent {number}", service="bank"), 1)
    assert service.send(plan()) == [("pipeline", "incomplete")]


def recordings():
    for case in cases() + untidy_cases():
        spans, logs = telemetry(case.name)
        if not logs and len({each.trace_id for each in spans}) == 1:
            yield case.name, sorted(spans, key=lambda each: each.end_ns)


def test_no_recording_is_changed_by_its_own_history(monkeypatch):
    """Also not when each span takes over a minute."""
    monkeypatch.setattr(lineage, "ENOUGH_RUNS", 2)
    for name, spans in list(recordings())[::5]:
        service = Service().has_run(spans, 2)
        expected = service.send(list(map(copy.copy, spans)), 1)
        fresh = Service()
        for each in spans:
            seen, before = service.send([each], 2, wait=70), fresh.send([each], 2, wait=70)
            assert [s for _, s in seen].count("incomplete") <= [s for _, s in before].count("incomplete"), (
                name
            )
        assert service.send([], 2) in (expected, fresh.send([], 2)), name


@pytest.mark.parametrize("name", ["adk-1x/agent_as_tool", "openai-agents-openinference/no_tool"])
def test_a_root_that_is_named_like_an_inner_span_is_still_a_root(name):
    spans = sorted(telemetry(name)[0], key=lambda each: each.end_ns)
    under_a_filtered_span = [replace(each, parent_id=each.parent_id or b"filtered") for each in spans]
    assert Service().has_run(spans).send(under_a_filtered_span) == [("travel_agent", "ok")]


def adk_alone_and_in_a_pipeline():
    """A recorded agent's spans, and the same as the first stage of a `SequentialAgent`."""
    alone = sorted(telemetry("adk-default/sequential")[0], key=lambda each: each.end_ns)
    *steps, inner, root = alone

    def renamed(each, **fields):
        names = {key: "pipeline" for key, value in each.attributes.items() if value == "travel_agent"}
        name = each.name.replace("travel_agent", "pipeline")
        return replace(each, name=name, attributes=each.attributes | names, **fields)

    stage = replace(inner, parent_id=b"pipeline")
    return alone, [*steps, stage, renamed(inner, span_id=b"pipeline"), renamed(root)]


def test_an_adk_stage_that_is_served_alone_under_a_filtered_span_has_not_crashed():
    alone, whole = adk_alone_and_in_a_pipeline()
    served = [replace(each, parent_id=each.parent_id or b"filtered") for each in alone]
    assert Service().has_run(whole).send(served) == [("travel_agent", "ok")]


def test_one_call_of_an_adk_stage_does_not_take_over_its_pipelines_crashes():
    alone, whole = adk_alone_and_in_a_pipeline()
    service = Service().has_run(whole).has_run(alone, 1)
    assert service.send(whole[:-2]) == [("pipeline", "incomplete")]
    assert service.restarted(service.now).send(whole[:-2], 2) == [("pipeline", "incomplete")]


@pytest.mark.parametrize("name", ["turns/langgraph-ol-approve", "langgraph-openllmetry/handoff"])
def test_a_graph_that_dies_anywhere_is_at_most_one_run_and_has_crashed(name):
    spans = sorted(telemetry(name)[0], key=lambda each: each.end_ns)
    for trace_id in {each.trace_id for each in spans}:
        own = [each for each in spans if each.trace_id == trace_id]
        for sent in range(1, len(own)):
            assert [status for _, status in Service().send(own[:sent])] in ([], ["incomplete"]), sent


@pytest.mark.parametrize("name", ["features/smolagents-managed", "features/smolagents-code-managed"])
def test_a_round_of_smolagents_is_no_whole_run(name):
    spans = sorted(telemetry(name)[0], key=lambda each: each.end_ns)
    rounds = [at for at, each in enumerate(spans) if each.parent_id == spans[-1].span_id]
    service = Service().has_run(spans)
    crash = service.last[0].agent, "incomplete"
    assert [service.send(spans[: at + 1], at) for at in rounds] == [[crash]] * len(rounds) != []


@pytest.mark.parametrize("method", ["execute", "aexecute_stream"])
def test_a_step_of_an_agno_workflow_is_no_whole_run(method):
    fields = {
        "scope": "openinference.instrumentation.agno",
        "attributes": {"openinference.span.kind": "CHAIN"},
    }
    step = span(2, 1, name=f"plan.{method}", end=12, **fields)
    spans = [*plan(2), step, span(1, name="flow.run", end=20, **fields)]
    assert Service().has_run(spans).send(spans[:-1]) == [("plan", "incomplete")]


def test_steps_that_end_at_a_sub_agents_answer_are_the_agents_if_their_framework_needs_one():
    spans = sorted(telemetry("strands/agent_as_tool")[0], key=lambda each: each.end_ns)
    service = Service().has_run(spans)
    left = {each for sent in range(1, len(spans)) for each in service.send(spans[:sent], sent)}
    assert left == {("travel_agent", "incomplete")}
