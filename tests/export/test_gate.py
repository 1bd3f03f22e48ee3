"""An incident's export, run by `spangauge evaluate` with no flags."""

import json
import sys

import pytest

from spangauge import evaluate, replayable
from spangauge.cli import main
from spangauge.config import Settings
from spangauge.datasets import read_cases
from spangauge.detection.incidents.incident import Cause, Explanation
from spangauge.export.exporter import Exporter
from spangauge.monitor.causes.failures import similar_healthy_run
from spangauge.store.conversations import Grouping
from spangauge.store.db.schema import scores
from spangauge.store.incidents import IncidentStore
from spangauge.store.runs import RunReader
from spangauge_scorers import Completion, Feedback, ToolCall, scorer
from tests.support.records import chat, record, verdict
from tests.support.stored_traffic import AGENT, CHANGE, open_incident, store

pytestmark = pytest.mark.slow

POLICY = {"type": "tool_policy", "name": "check", "before": {"look_up": "refund"}}
both_formats = pytest.mark.parametrize("format", ["adk", "mlflow"])


def look_up(order):
    raise SystemExit("a real tool ran")


def refund(order):
    raise SystemExit("a real tool ran")


def fixed(question):
    order = question.split()[-1]
    assert look_up(order) == {"order": order}
    if question.startswith("Refund"):
        refund(order)
    return f"Dealt with {order}."


def broken(question):
    if not question.startswith("Refund"):
        return fixed(question)
    refund(question.split()[-1])
    return "Refunded."


def refunds_all(question):
    return fixed(f"Refund {question}")


def dodges(question):
    return "Lovely day!" if question.startswith("Refund B") else fixed(question)


def refuses(question):
    return "Sorry, I can't help with that."


def chats(question):
    return "What a fine question that is."


def run(number, question, *tools, passed=True, **fields):
    args = {"order": question.split()[-1]}
    calls = [ToolCall(name=name, args=args, result=args, result_captured=True) for name in tools]
    said = {"input": question, "output": f"Answer {number}.", "history": [], "tool_calls": calls}
    return record(number, verdict(passed), at=number, agent=AGENT, **said, **fields)


@pytest.fixture
def incident(database):
    store(
        database,
        *(run(1 + n, f"Refund A{n}", "look_up", "refund") for n in range(3)),
        *(run(10 + n, f"Where is B{n}", "look_up") for n in range(30)),
        *(run(CHANGE + n, f"Refund B{n}", "refund", passed=False, version="2") for n in range(3)),
    )
    open_incident(database, baseline=0.97)


@pytest.fixture
def gate(database, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for tool in (look_up, refund):  # the marks are the whole process's, and must not outlast the test
        monkeypatch.setitem(globals(), tool.__name__, replayable(tool))

    def command(agent, *flags, format="adk", scorer=POLICY, edit=lambda text: text):
        entries = Settings.model_validate({"scorers": [scorer] if scorer else ["completion"]}).scorers
        exported = Exporter(database, scorers=entries).incident(IncidentStore(database).get("i1"))
        (tmp_path / "set.json").write_text(edit(b"".join(exported.chunks(format)).decode()))
        monkeypatch.setitem(globals(), "gated", agent)
        monkeypatch.setattr(
            sys, "argv", ["spangauge", "evaluate", "set.json", f"--agent={__name__}:gated", *flags]
        )
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, "".join(capsys.readouterr())

    return command


@both_formats
@pytest.mark.parametrize(
    ("agent", "code", "said"),
    [
        (fixed, 0, "PASS guards: 10 of 10 cases"),
        (broken, 1, "FAIL check: 0.000 is below 0.97"),
        (refuses, 1, "it refused"),
        (chats, 1, "it did not call look_up"),
        (dodges, 1, "FAIL attempts: 0 of 3 cases"),
        (refunds_all, 1, "it also called refund"),
    ],
)
def test_only_the_fix_passes(incident, gate, format, agent, code, said):
    status, output = gate(agent, format=format)
    assert (status, said in output) == (code, True), output


def test_python_applies_the_same_gate(incident, gate):
    gate(fixed)
    assert evaluate("set.json", predict_fn=fixed).passed
    gates = evaluate("set.json", predict_fn=broken, scorers=[Completion()]).gates
    assert "check" in [each.gate for each in gates if not each.passed]
    gate(fixed, scorer={"type": "safety", "name": "check"})
    assert not evaluate("set.json", predict_fn=fixed, scorers=[Completion()]).passed


@pytest.mark.parametrize("instead", [Feedback(rationale="Nothing to read."), Feedback(error="Unreadable.")])
@pytest.mark.parametrize(("hidden", "passed"), [(("B0.",), True), (("B0.", "B1."), False)])
def test_a_fallen_scorer_must_score_most_of_its_cases(incident, gate, instead, hidden, passed):
    @scorer
    def check(outputs):
        return instead if outputs.endswith(hidden) else True

    gate(fixed)
    assert evaluate("set.json", predict_fn=fixed, scorers=[check]).passed is passed


def test_a_guard_whose_calls_all_lack_a_recording_fails(incident, gate):
    def garbles(question):
        if question.startswith("Refund"):
            return fixed(question)
        look_up("no such order")
        return f"Looked into {question}."

    status, output = gate(garbles)
    assert (status, "none of its calls had a recording" in " ".join(output.split())) == (1, True), output


def test_guards_hold_beside_a_limit_until_they_are_switched_off(incident, gate):
    assert gate(refuses, "--fail-under=check=1")[0] == 1
    assert gate(refunds_all, "--fail-under=check=1")[0] == 1
    assert gate(refunds_all, "--fail-under=check=1", "--no-guards")[0] == 0
    assert gate(broken, "--fail-under=check=0.5")[0] == 1, "guards must not lift the mean"


def test_attempts_are_checked_without_the_guards(incident, gate):
    status, output = gate(dodges, "--no-guards")
    assert (status, "FAIL attempts" in output, "guards:" in output) == (1, True, False), output
    assert gate(fixed, "--no-guards")[0] == 0


def test_calls_that_cannot_be_seen_do_not_pass(database, gate):
    store(database, run(1, "Track A", "track"), run(CHANGE, "Track B", "track", passed=False))
    open_incident(database)
    status, output = gate(chats, "--all-real-tools", scorer={"type": "completion", "name": "check"})
    assert (status, "cannot be seen" in output) == (1, True), output


def test_results_that_were_not_captured_are_no_consent_to_run_tools(database, gate):
    records = run(1, "Where is A", "look_up"), run(CHANGE, "Where is B", "look_up", passed=False)
    for each in records:
        each.run.tool_calls = [ToolCall(name="look_up")]
    store(database, *records)
    open_incident(database)
    status, output = gate(fixed)
    assert (status, "had no recording" in output, "a real tool ran" in output) == (1, True, False), output


def test_without_tools_one_answer_to_everything_does_not_pass(database, gate):
    store(database, *(run(n, f"Why {n}") for n in range(1, 5)), run(CHANGE, "Why not", passed=False))
    open_incident(database)
    scorer = {"type": "length", "name": "check", "min_words": 2}
    assert gate(lambda question: f"Because of {question}.", "--all-real-tools", scorer=scorer)[0] == 0
    assert "the same answer" in gate(chats, "--all-real-tools", scorer=scorer)[1]


@pytest.mark.parametrize(
    ("scorer", "edit", "said"),
    [
        (None, {}, "an outcome from outside"),
        ({"type": "safety", "name": "check"}, {}, "it is a judge"),
        (POLICY, {"type": "os:system"}, "cannot bring code"),
        (POLICY, {"type": "json_schema", "schema": "set.json"}, "only a configuration may set its 'schema'"),
        (POLICY, {"type": "safety", "judge": {"model": "x"}}, "only a configuration may set its 'judge'"),
        (POLICY, {"before": 3}, "not valid (before"),
    ],
)
def test_a_scorer_that_cannot_be_brought_is_refused(incident, gate, scorer, edit, said):
    def edited(text):
        document = json.loads(text)
        for case in document["eval_cases"]:
            for fallen in case["spangauge"]["gate"].get("scorers", ()) if edit else ():
                fallen["entry"] |= edit
        return json.dumps(document)

    status, output = gate(fixed, scorer=scorer, edit=edited)
    assert (status, said in " ".join(output.split())) == (2, True), output
    assert gate(fixed, "--fail-under=tool_errors=1", scorer=scorer, edit=edited)[0] == 0


def test_a_judge_travels_without_its_address_or_its_headers(incident, database):
    judge = {
        "provider": "openai",
        "model": "m",
        "base_url": "http://127.0.0.1:1/v1",
        "headers": {"key": "hush"},
    }
    entries = Settings.model_validate({"scorers": [{"type": "safety", "name": "check", "judge": judge}]})
    exported = Exporter(database, scorers=entries.scorers).incident(IncidentStore(database).get("i1"))
    assert next(iter(exported.cases)).case.gate.scorers[0].entry == {"type": "safety"}


def test_cases_come_from_the_slice_that_is_blamed(incident, database, export):
    store(database, *(run(CHANGE + 9 + n, f"Other {n}", passed=False, version="1") for n in range(40)))
    IncidentStore(database).explain("i1", Explanation(causes=[Cause(dimension="version", value="2")]), 0)
    asked = {case.turns[0].input for case in read_cases(export(incident="i1")) if not case.is_guard}
    assert asked == {"Refund B0", "Refund B1", "Refund B2"}


@both_formats
def test_a_conversation_that_failed_as_a_whole_is_asked_whole(database, gate, format):
    *earlier, last = chat(CHANGE, ("One", "a"), ("Two", "b"), ("Three", "c"), at=CHANGE, agent=AGENT)
    store(database, *earlier, last._replace(feedback=[verdict(False)]))
    Grouping(database).catch_up(100)
    with database.writing() as connection:
        connection.execute(scores.update().values(conversation_id="c"))
    open_incident(database)
    asked = []

    def agent(question, history=()):
        asked.append((question, len(history)))
        return f"About {question}."

    scorer = {"type": "length", "name": "check", "min_words": 2}
    assert gate(agent, "--all-real-tools", format=format, scorer=scorer)[0] == 0
    assert asked == [("One", 0), ("Two", 2), ("Three", 4)]


@pytest.mark.parametrize("golden", [False, True])
def test_a_new_releases_runs_from_before_the_estimated_start_are_not_taken_for_healthy(database, golden):
    def asked(number, passed, version):
        said = {"input": f"Question {number}", "output": "Done.", "history": []}
        return record(number, verdict(passed), at=number, agent=AGENT, version=version, complete=True, **said)

    old, *_ = store(
        database, asked(1, True, "1"), asked(CHANGE - 1, True, "2"), asked(CHANGE + 1, False, "2")
    )
    open_incident(database)
    IncidentStore(database).explain("i1", Explanation(causes=[Cause(dimension="version", value="2")]), 0)
    stored = IncidentStore(database).get("i1")
    text = b"".join(Exporter(database, golden).incident(stored).chunks("adk")).decode()
    assert ('"Question 1"' in text, f"Question {CHANGE - 1}" in text) == (True, False)
    failing = RunReader(database).get(asked(CHANGE + 1, False, "2").run.id)
    assert similar_healthy_run(database, stored, failing).run.id == old.id
