"""One agent serves several conversations at once under one span."""

import pytest

from spangauge.config.privacy import PrivacySettings
from spangauge.scoring.privacy import Privacy
from spangauge.traces.assemble.closing import session_mark
from tests.support.spans import model, span, whole_run
from tests.traces.assemble.bench import Bench

ADDRESS = "ann@example.com"
REDACTOR = Privacy(PrivacySettings(redact_emails=True), b"key").redactor


def turn(root, session_id, at, name="helper", parent=9):
    spans = whole_run(root, parent, at=at, name=name)
    for each in spans:
        each.attributes |= {"gen_ai.conversation.id": session_id, "gen_ai.agent.name": name}
    return spans


def outline(bench):
    return [(run.session_id, run.status, run.steps) for run in bench.runs]


@pytest.mark.parametrize(("one", "other"), [("ann", "bob"), (None, None)])
def test_a_whole_turn_is_no_part_of_another_users_crash(one, other):
    bench = Bench()
    bench.at(15, [*turn(10, one, 0)[:2], *turn(20, other, 4)])
    bench.at(400)
    assert outline(bench) == [(one, "incomplete", 1), (other, "ok", 2)]


def test_a_turn_whose_parent_never_comes_is_no_part_of_the_turn_beside_it():
    bench = Bench()
    bench.at(10, turn(10, None, 0, parent=8))
    bench.at(20, turn(20, None, 4))
    bench.at(400)
    assert outline(bench) == [(None, "ok", 2)] * 2


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("first", [0, 1])
def test_slow_turns_stay_apart_and_each_is_completed(first, restarts):
    turns = [turn(10, "ann", 0), turn(20, "bob", 1)]
    bench = Bench()
    bench.at(10, [*turns[0][:2], *turns[1][:2]])
    bench.at(400)
    assert outline(bench) == [("ann", "incomplete", 1), ("bob", "incomplete", 1)]
    bench = bench.restarted(400) if restarts else bench
    bench.at(410, turns[first][2:])
    bench.at(3000)
    assert [status for _, status, _ in outline(bench)] == (
        ["incomplete", "ok"] if first else ["ok", "incomplete"]
    )
    bench.at(3010, [*turns[1 - first][2:], span(9, end=20)])
    bench.at(3100)
    assert outline(bench) == [("ann", "ok", 2), ("bob", "ok", 2)]


def test_an_inner_agent_with_an_id_of_its_own_crashes_with_its_caller():
    bench = Bench()
    bench.at(10, [*turn(10, "ann", 0)[:1], *turn(20, "inner", 3, name="inner", parent=12)[:2]])
    bench.at(400)
    assert [run.status for run in bench.runs] == ["incomplete"]


def test_a_stored_run_holds_no_checksum_of_a_redacted_id():
    bench = Bench(redactor=REDACTOR)
    bench.at(10, [*turn(10, ADDRESS, 0), span(9, end=11)])
    bench.at(20)
    [closed] = bench.closed
    assert closed.closing.session_mark == session_mark(REDACTOR.value(ADDRESS)) != session_mark(ADDRESS)


def test_a_crash_stays_one_run_when_only_its_saved_spans_have_the_id_redacted():
    steps = [model(11, 10, calls="lookup", start=1, end=2), model(13, 12, calls="lookup", start=4, end=5)]
    for each in steps:
        each.attributes["gen_ai.conversation.id"] = ADDRESS
    bench = Bench(redactor=REDACTOR)
    bench.at(3, steps[:1])
    bench.take(bench.assembler.save())
    bench.restarted(4).at(6, steps[1:])
    bench.at(400)
    assert outline(bench) == [(REDACTOR.value(ADDRESS), "incomplete", 2)]
