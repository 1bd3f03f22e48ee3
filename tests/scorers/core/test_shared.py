import copy
import pickle

import pytest

from spangauge_scorers import Run, ToolArguments, ToolCall, ToolDeclaration, scorer
from spangauge_scorers.core.shared import SharedExpectations, Toolset, once_if_shared


def booking(tools):
    return Run(
        tools=tools, tool_calls=[ToolCall(name="book", args={})], expectations=SharedExpectations({"a": [1]})
    )


def test_a_result_is_worked_out_once_for_a_toolset_and_each_time_for_a_list():
    asked = []
    count = once_if_shared(lambda tools: asked.append(tools) or len(tools))
    tools = [ToolDeclaration("book")]
    shared = Toolset(tools)
    assert [count(each) for each in (shared, shared, Toolset([]), tools, tools)] == [1, 1, 0, 1, 1]
    assert len(asked) == 4


def test_a_schema_that_its_owner_changes_is_read_again():
    run = booking([ToolDeclaration("book", parameters={"type": "object"})])
    assert ToolArguments()(run=run).outcome == "pass"
    run.tools[0].parameters["required"] = ["seat"]
    assert ToolArguments()(run=run).outcome == "fail"


def test_a_function_cannot_change_what_runs_share():
    run = booking(Toolset([ToolDeclaration("book")]))
    scorer(lambda run: (run.tools.clear(), run.expectations.clear())).feedbacks_for(run)
    assert (run.tools, run.expectations) == ([ToolDeclaration("book")], {"a": [1]})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda run: pickle.loads(pickle.dumps(run))])
def test_a_scored_run_can_be_copied(duplicate):
    run = booking(Toolset([ToolDeclaration("book", parameters={"type": "object"})]))
    ToolArguments()(run=run)
    assert duplicate(run) == run
    assert (type(duplicate(run).tools), type(duplicate(run).expectations)) == (list, dict)
