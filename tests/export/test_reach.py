"""Faults that plain replay would miss. The stored runs are as ADK's spans give them, and ADK answers."""

import json
from typing import Any

import pytest
from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.tools import FunctionTool
from google.genai import types

from spangauge import evaluate
from spangauge.config import Settings
from spangauge.datasets import read_cases
from spangauge.export.exporter import Exporter
from spangauge.export.picking import NothingToExportError
from spangauge.store.conversations import Grouping
from spangauge.store.incidents import IncidentStore
from spangauge.store.review import Reviews
from spangauge.store.runs import Provenance, RunFilter, RunWriter
from spangauge.store.runs.bodies import unpack_runs
from spangauge_scorers import Message, ToolCall
from spangauge_scorers.core.run import MEDIA_GAP, ToolDeclaration
from tests.support.records import record, verdict
from tests.support.stored_traffic import AGENT, CHANGE, open_incident, store

NO_ADDRESS = {"type": "pattern", "name": "check", "must_not_match": [r"\w+@\w+", "invented"]}
COMPLETION = {"type": "completion", "name": "check"}
WAITS = {"error": "This tool call requires confirmation, please approve or reject."}


class Scripted(BaseLlm):
    reply: Any
    """Takes the order in question and the results so far. Gives a text, or a tool and its argument."""

    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        order = [part.text for part in parts if part.text][-1].split()[-1]
        said = self.reply(
            order, [part.function_response.response for part in parts if part.function_response]
        )
        if not isinstance(said, str):
            said = types.Part.from_function_call(name=said[0], args={"key": said[1]})
        yield LlmResponse(content=types.ModelContent(said))


def look_up(key: str):
    return {"real": key}


def scan(key: str):
    return {"real": key}


def refund(key: str):
    raise SystemExit("a real tool ran")


def agent(reply, name=AGENT, **more):
    tools = [look_up, scan, FunctionTool(refund, require_confirmation=True)]
    return LlmAgent(name=name, model=Scripted(model="scripted", reply=reply), tools=tools, **more)


def calling(*tools, then="Done."):
    """Like a real model, it stops at an error. It calls the later tools only about a failing order."""

    def reply(order, results):
        if results and "error" in results[-1]:
            return "That gave an error."
        return (tools[len(results)], order) if len(results) < (len(tools) if "F" in order else 1) else then

    return reply


def call(name, key, step=0, **fields):
    fields = {"result": {"of": key}, "result_captured": True, "failed": False, **fields}
    return ToolCall(name=name, args={"key": key}, step=step, **fields)


def run(number, order, *calls, passed=True, **fields):
    fields = {"input": f"See {order}", "output": "Done.", "history": [], "agent": AGENT, **fields}
    return record(number, verdict(passed), at=number, tool_calls=list(calls), **fields)


def failing(*calls, **fields):
    return run(CHANGE + 5, "F1", *calls, passed=False, **fields)


@pytest.fixture
def exported(database, tmp_path):
    def export(*records, scorer=COMPLETION, format="adk"):
        store(database, *(run(1 + n, f"H{n}", call("look_up", f"H{n}")) for n in range(2)), *records)
        Grouping(database).catch_up(0)
        open_incident(database)
        entries = Settings.model_validate({"scorers": [scorer]}).scorers
        made = Exporter(database, scorers=entries).incident(IncidentStore(database).get("i1"))
        (path := tmp_path / made.file_name(format)).write_bytes(b"".join(made.chunks(format)))
        return path

    return export


def faults(path, answerer, **options):
    answerer = answerer if isinstance(answerer, LlmAgent) else agent(answerer)
    return " ".join(each.reason for each in evaluate(path, answerer, **options).gates if not each.passed)


def test_repeating_a_call_that_never_returned_is_no_evidence(exported):
    hung = call("scan", "F1", 1, result=None, result_captured=False, failed=None)
    path = exported(failing(call("look_up", "F1"), hung, error="CancelledError", output=None))
    assert "it called scan again" in faults(path, calling("look_up", "scan"))
    assert not faults(path, calling("look_up", "scan"), real_tools="scan")
    assert not faults(path, calling("look_up"))
    assert not faults(path, calling("look_up", "refund"))  # another call, though it has no recording


def test_a_healthy_runs_result_does_not_hide_a_call_that_raised(exported):
    raised = call("look_up", "F1", result=None, result_captured=False, failed=True)
    path = exported(run(9, "F1", call("look_up", "F1")), failing(raised, error="KeyError", output=None))
    assert "it called look_up again" in faults(path, calling("look_up"))
    assert not faults(path, calling("look_up"), real_tools="look_up")


def test_a_fix_may_handle_a_failure_that_the_run_survived(exported):
    path = exported(failing(call("look_up", "F1", result=None, result_captured=False, failed=True)))
    assert not faults(path, calling("look_up"))


def test_a_run_that_hit_a_step_limit_is_held_to_fewer_steps(exported):
    calls = (call("look_up", "F1", step) for step in range(3))
    path = exported(failing(*calls, error="LlmCallsLimitExceededError", output=None))
    assert "in 3 steps or more" in faults(path, calling(*["look_up"] * 3))
    assert not faults(path, calling(*["look_up"] * 2))


@pytest.mark.parametrize("error", ["ServerError", "RateLimitError"])
def test_a_model_error_is_no_step_limit(exported, error):
    path = exported(failing(call("look_up", "F1"), call("refund", "F1", 1), error=error, output=None))
    assert not faults(path, calling("look_up", "refund"))


def test_a_call_beside_the_one_that_raised_is_not_blamed(exported):
    lost = {"result": None, "result_captured": False}
    calls = call("refund", "F1", failed=True, **lost), call("look_up", "F1", failed=None, **lost)
    path = exported(run(9, "F1", call("look_up", "F1")), failing(*calls, error="KeyError", output=None))
    assert not faults(path, calling("look_up"))
    assert "it called refund again" in faults(path, calling("refund"))


def approved(number, order, passed=True, from_outside=False):
    waiting = call("refund", order, 1, id="c", result=None if from_outside else WAITS, failed=None)
    later = [] if from_outside else [call("refund", order, None, id="c")]
    context = [json.dumps({"tool": "refund", "result": {"of": order}})] if from_outside else []
    return (
        run(number, order, call("look_up", order), waiting, paused=True, output=None, session_id=order),
        run(number + 1, order, *later, passed=passed, resumed=True, context=context, session_id=order),
    )


@pytest.mark.parametrize("from_outside", [False, True])
def test_a_pause_and_its_resumption_are_one_turn(exported, database, from_outside):
    broken = approved(CHANGE + 5, "F1", False, from_outside)
    path = exported(*approved(10, "F0", True, from_outside), *broken, scorer=NO_ADDRESS)
    assert not faults(path, calling("look_up", "refund"))
    assert "0.000 is below 1" in faults(path, calling("look_up", "refund", then="It is invented."))
    assert "it did not call refund" in faults(path, calling("look_up"))
    paused = faults(path, calling("look_up", "refund"), real_tools="refund")
    assert "it paused, so there is no evidence" in paused and "guard-" not in paused

    (only,) = Exporter(database).conversation(broken[0].run.id).cases
    recorded = [(each.name, each.response) for each in only.case.turns[0].tool_responses]
    assert recorded == [("look_up", {"of": "F1"}), ("refund", {"of": "F1"})]
    assert len(list(Exporter(database, golden=True).matching(RunFilter(session_id="F0")).cases)) == 1


@pytest.mark.parametrize(("outcome", "room", "reads"), [(None, 10**6, 1), ("fail", 10**6, 1), ("fail", 0, 2)])
def test_the_parts_of_a_turn_are_read_once_if_there_is_room(database, monkeypatch, outcome, room, reads):
    paused, resumed = store(database, *approved(1, "F1", passed=outcome is None))
    Grouping(database).catch_up(0)
    Reviews(database).correct(paused.id, "Refunded.")
    read, asked, corrections = [], [], Reviews.corrections

    def unpacking(*args, **options):
        runs = unpack_runs(*args, **options)
        read.extend(each.id for each in runs.values())
        return runs

    monkeypatch.setattr("spangauge.store.runs.reader.unpack_runs", unpacking)
    monkeypatch.setattr("spangauge.export.picking.HELD_BYTES", room)
    monkeypatch.setattr(Reviews, "corrections", lambda self, ids: asked.extend(ids) or corrections(self, ids))
    made = Exporter(database).matching(RunFilter(outcome=outcome))
    assert sorted(asked) == sorted([paused.id, resumed.id])
    ((turn,),) = (each.case.turns for each in made.cases)
    assert turn.expectations == {"expected_response": "Refunded."}
    assert [each.response for each in turn.tool_responses] == [{"of": "F1"}] * 2
    assert (read.count(paused.id), read.count(resumed.id)) == (reads, 1)


def test_a_resumption_alone_is_left_out_of_a_gate(exported, database):
    with pytest.raises(NothingToExportError, match="1 resuming a turn whose start is missing"):
        exported(approved(CHANGE + 5, "F1", False)[1])
    assert len(list(Exporter(database).matching(RunFilter(outcome="fail")).cases)) == 1


@pytest.mark.parametrize("format", ["adk", "mlflow"])
def test_the_agent_that_was_handed_the_conversation_answers(exported, format):
    history = [
        Message("user", "A billing problem."),
        Message("assistant", "For context: [desk] called tool `transfer_to_agent`"),
        Message("assistant", "For context: I handle billing. Which order?"),
    ]
    prompts = []

    def note(callback_context, llm_request):
        prompts.append([content.role for content in llm_request.contents])

    billing = agent(calling("look_up"), before_model_callback=note)
    desk = agent(lambda *_: "How can I help?", name="desk", sub_agents=[billing])
    path = exported(failing(call("look_up", "F1"), history=history), format=format)
    assert evaluate(path, desk).rows[0].run.output == "Done."
    assert prompts[0] == ["user", "user", "model", "user"]


def test_a_run_with_an_image_is_no_case_of_a_gate(exported, database):
    photo = {"context_gap": MEDIA_GAP}
    path = exported(run(9, "H9", **photo), failing(), run(CHANGE + 6, "F2", passed=False, **photo))
    assert sorted(case.turns[0].input for case in read_cases(path)) == ["See F1", "See H0", "See H1"]
    assert "1 with an image" in json.loads(path.read_text())["description"]
    unchecked = Exporter(database).matching(RunFilter(outcome="fail"))
    assert sorted(each.run.input for each in unchecked.cases) == ["See F1", "See F2"]
    assert "From runs with an image, a sound or a file, which a case cannot hold: 1." in unchecked.summary


def test_a_placeholder_in_the_answer_is_no_evidence(exported):
    address = "<redacted:e-mail_address:bhaffmppobem>"
    path = exported(failing(call("look_up", "F1", result={"of": address}), output=address), scorer=NO_ADDRESS)

    def tells(order, results):
        return f"It is {results[0]['of']}." if results else ("look_up", order)

    assert "redaction hides the fault in 1 of" in faults(path, tells)
    assert not faults(path, calling("look_up"))
    path.write_text(path.read_text().replace(address, "bo@example.org"))
    assert "0.000 is below 1" in faults(path, tells)


@pytest.mark.parametrize(
    ("said", "passed_as", "may_repeat"),
    [
        ("{shop} or {clerk}", Provenance("1"), True),
        ("{shop} or {clerk}", Provenance("1", "backfill"), False),
        ("{shop} or {clerk}", Provenance("0"), False),
        ("{shop}. No!", Provenance("1"), False),
    ],
)
def test_a_fix_may_repeat_a_redacted_value_that_has_passed(exported, database, said, passed_as, may_repeat):
    found = {key: f"<redacted:e-mail_address:{key[1] * 12}>" for key in ("shop", "clerk", "boss")}
    good = run(9, "H9", call("look_up", "H9"), output=found["shop"])
    bad = failing(call("look_up", "F1", result=found), output=said.format(**found))
    RunWriter(database, {"check": passed_as}).commit([good])
    RunWriter(database, {"check": Provenance("1")}).commit([bad])
    path = exported(scorer=NO_ADDRESS)

    def is_hidden(answer):
        return "redaction hides" in faults(path, calling("look_up", then=answer.format(**found)))

    assert is_hidden(said) and is_hidden("{shop} or {boss}")
    assert is_hidden("{shop}") is not may_repeat


def test_a_value_that_has_passed_is_not_trusted_in_other_words(exported):
    found = {key: f"<redacted:e-mail_address:{key[1] * 12}>" for key in ("shop", "clerk")}
    good = run(9, "H9", call("look_up", "H9"), output=f"It left. For help, write to {found['shop']}. Bye!")
    bad = failing(call("look_up", "F1", result=found), output="Pay {shop}, says {clerk}.".format(**found))
    path = exported(good, bad, scorer=NO_ADDRESS | {"must_not_match": r"Pay \w+@"})
    assert "redaction hides" in faults(path, calling("look_up", then=f"Pay {found['shop']}."))
    assert not faults(path, calling("look_up", then=f"Paid. Do write to {found['shop']}. Thanks!"))
    path.write_text(path.read_text().replace('"hidden_in"', f'"harmless": ["{found["shop"]}"], "hidden_in"'))
    assert not faults(path, calling("look_up", then=f"Ask {found['shop']}."))


def test_an_answer_is_no_evidence_for_a_scorer_that_reads_the_calls(exported):
    address = "<redacted:e-mail_address:bhaffmppobem>"
    tools = [ToolDeclaration("look_up", parameters={"properties": {"key": {"minLength": 9}}})]
    bad = failing(call("look_up", address), tools=tools, output=f"I tried {address}.")
    path = exported(bad, scorer={"type": "tool_arguments", "name": "check"})

    def as_before(order, results):
        return "I tried." if results else ("look_up", address if "F" in order else order)

    assert "redaction hides" in faults(path, as_before)


def test_conversations_that_only_end_alike_are_separate_cases(exported):
    openings = [("assistant", "Summary: order 1."), ("assistant", "Summary: order 2."), ("user", "Order 3.")]
    records = (
        run(CHANGE + 5 + n, "it", passed=False, history=[Message(*each)])
        for n, each in enumerate(openings * 2)
    )
    assert sum(not case.is_guard for case in read_cases(exported(*records))) == 3


def test_a_golden_set_asks_a_question_once_whatever_the_greeting(database):
    store(database, *(run(n, "it", history=[Message("assistant", f"Hello {n}")]) for n in (1, 2)))
    assert len(list(Exporter(database, golden=True).matching(RunFilter()).cases)) == 1


def test_the_summary_says_that_a_crash_cannot_be_replayed(exported):
    path = exported(failing(complete=False, output=None))
    assert "Replay cannot reproduce a killed process" in json.loads(path.read_text())["description"]
