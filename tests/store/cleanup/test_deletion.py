import random

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from spangauge.base.errors import UserError
from spangauge.store.cleanup.deletion import ConversationRuns, Deleted, Deletion
from spangauge.store.cleanup.retention import Retention
from spangauge.store.db import schema
from spangauge.store.incidents.incidents import IncidentStore
from spangauge.store.jobs.queue import Job, enqueue
from spangauge.store.outcomes import Outcome, Outcomes
from spangauge.store.review.reviews import Reviews
from spangauge.store.runs.history import HISTORY_GAP, RATIONALE_DELETED
from spangauge.store.runs.pieces import sweep_pieces
from spangauge.store.runs.reader import RunReader
from spangauge.store.runs.tombstones import ConversationScope
from spangauge.store.runs.writer import RunWriter
from spangauge_scorers import Feedback
from spangauge_scorers.core.run import Message, ToolCall
from tests.support.planted import found_in
from tests.support.postgres import sqlite_only
from tests.support.records import record
from tests.support.stored_traffic import open_incident, store


def said(number, words, session="s1", **fields):
    failed = Feedback("no", f"It said {words}.", {"score": 0.0}, "check")
    return record(number, failed, at=number, input=words, session_id=session, **fields)


def filled_tables(database):
    with database.reading() as connection:
        tables = schema.metadata.tables.items()
        return {
            name for name, table in tables if connection.scalar(sa.select(sa.func.count()).select_from(table))
        }


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_conversation_goes_from_every_table_and_from_the_file(database, tmp_path, has_expired):
    first, second = store(
        database, said(1, "marmalade"), said(2, "quince", history=[Message("user", "marmalade")])
    )
    reviews = Reviews(database)
    reviews.judge_score(second.id, "check", True, "noted-damson")
    reviews.correct(second.id, "corrected-medlar")
    reviews.add_to_dataset(second.id, "hard")
    Outcomes(database).give([Outcome("solved", 0, "commented-sloe", first.trace_id)], 3)
    open_incident(database, examples=[first.id, "other-1"])
    with database.writing() as connection:
        enqueue(connection, [Job("safety", 1, "sample", 1.0, 0, 0)])
    if has_expired:
        assert Retention(database, 1, 2**30).sweep(100, 100)["age"] == 2
    words = ["marmalade", "quince", "noted-damson", "corrected-medlar", "commented-sloe"]
    assert database.is_shared or found_in(tmp_path, *words) == words

    deleted = Deletion(database).delete([], ["s1"], 10)
    assert deleted == Deleted(
        2, None if database.is_shared else True, [ConversationRuns("shop", "", "s1", 2)]
    )
    assert found_in(tmp_path, *words) == []
    assert filled_tables(database) <= {"tombstones", "incidents", "score_feed", "run_blocks", "outcome_names"}
    assert IncidentStore(database).get("i1").explanation.examples == ["other-1"]


def test_deleting_one_turn_leaves_the_others_and_their_totals(database):
    first, second = store(database, said(1, "marmalade"), said(2, "quince"))
    Reviews(database).add_to_dataset(second.id, "hard")
    assert Deletion(database).delete([first.trace_id], [], 10).runs == 1
    assert RunReader(database).get(first.id) is None
    assert RunReader(database).get(second.id).run == second
    with database.reading() as connection:
        assert connection.scalars(sa.select(schema.kept_runs.c.id)).all() == [second.id]
        for totals in (schema.run_totals, schema.score_totals):
            assert connection.scalars(sa.select(totals.c.runs)).all() == [1]


def test_what_was_deleted_does_not_come_back_but_a_new_turn_is_stored(database):
    [stored] = store(database, said(1, "stored"))
    on_its_way = said(2, "on its way", "s2")
    Deletion(database).delete([on_its_way.run.trace_id], ["s1"], 10)
    assert RunWriter(database).commit([said(1, "late span", None), on_its_way, said(3, "in the inbox")]) == []
    assert RunWriter(database).commit([said(3, "its late span", None)]) == []
    assert len(RunWriter(database).commit([said(11, "a new turn"), said(4, "another", "s2")])) == 2
    assert RunReader(database).get(stored.id) is None


@pytest.mark.slow
@sqlite_only
def test_nothing_stays_of_many_runs_of_many_sizes(database, tmp_path):
    chance = random.Random(7)
    words = {number: f"w{chance.randbytes(6).hex()}" for number in range(1, 601)}
    for start in range(1, 601, 20):
        batch = range(start, start + 20)
        store(database, *(said(n, f"{words[n]} " * chance.choice([1, 5, 400]), f"s{n % 40}") for n in batch))
    deletion = Deletion(database)
    for session in chance.sample(range(30), 30):
        deletion.delete([], [f"s{session}"], 1000)
    assert found_in(tmp_path, *words.values()) == [word for n, word in words.items() if n % 40 >= 30]


PASSPORT = ToolCall(name="look_up", args={"passport": "X7734120"})
TURNS = {
    1: [Message("user", "Do you sell plums?"), Message("assistant", "We do.")],
    2: [
        Message("user", "My passport is X7734120, 김민수"),
        Message("assistant", None, [PASSPORT]),
        Message("tool", '{"address": "Quince Lane"}', tool="look_up"),
        Message("assistant", "Thank you, we will send them to Quince Lane."),
    ],
    3: [Message("user", "When?"), Message("assistant", "On Monday.")],
    20: [Message("user", "Thanks"), Message("assistant", "Goodbye.")],
    21: [Message("user", "One more thing"), Message("assistant", "Yes?")],
}
PRIVATE = ["X7734120", "김민수", "Quince Lane"]


def chat(number, session="s1", *feedback, **fields):
    """The turn of that number, with all earlier ones as its history."""
    messages = TURNS[number]
    history = [message for earlier in TURNS if earlier < number for message in TURNS[earlier]]
    calls = [call for message in messages for call in message.tool_calls]
    said = {"input": messages[0].text, "output": messages[-1].text, "tool_calls": calls, "history": history}
    return record(number, *feedback, at=number, session_id=session, **said | fields)


def moved(each, **fields):
    return each._replace(run=replace(each.run, **fields))


def stored_ids(database):
    with database.reading() as connection:
        return {int(id_[:32], 16) for id_ in connection.scalars(sa.select(schema.runs.c.id))}


def test_a_deleted_conversation_stays_out_of_its_next_turns(database, tmp_path):
    store(database, chat(2), chat(3))  # the first turn was never traced
    Deletion(database).delete([], ["s1"], 10)
    next_turn, last = store(database, chat(20), chat(21))
    assert RunReader(database).get(next_turn.id).run == replace(
        next_turn, history=[], context_gap=HISTORY_GAP
    )
    assert RunReader(database).get(last.id).run.history == TURNS[20]
    assert found_in(tmp_path, *PRIVATE, "plums", "Monday") == []


@pytest.mark.parametrize("session", ["s1", None])
def test_a_deleted_trace_leaves_the_later_turns_stored_and_to_come(database, tmp_path, session):
    quoting = Feedback("no", "It ignored the passport X7734120.", {"score": 0.0}, "judge")
    unrelated = Feedback("no", "Monday is a holiday.", {"score": 0.0}, "other")
    state = {"messages": [message.text for message in TURNS[2]]}
    summary = f"So far: {TURNS[2][0].text}"
    later = chat(3, session, quoting, unrelated, inputs=state, context=[summary], instructions="Be kind.")
    first, second, third = store(database, chat(1, session), chat(2, session), later)
    Reviews(database).add_to_dataset(third.id, "hard")

    deleted = Deletion(database).delete([second.trace_id], [], 10)
    [to_come] = store(database, chat(20, session, quoting))

    assert (deleted.runs, deleted.later_turns) == (1, 1)
    assert found_in(tmp_path, *PRIVATE) == []
    reader = RunReader(database)
    assert reader.get(first.id).run == first
    assert reader.get(third.id).run == replace(
        third, history=TURNS[1], inputs=None, context=["So far: <deleted>"], context_gap=HISTORY_GAP
    )
    assert [each.rationale for each in reader.get(third.id).scores] == [
        RATIONALE_DELETED,
        unrelated.rationale,
    ]
    assert reader.get(to_come.id).run.history == TURNS[1] + TURNS[3]
    assert reader.get(to_come.id).scores[0].rationale == RATIONALE_DELETED

    # The counts of shared text are still right: the copy outlives retention, and nothing outlives the copy.
    Retention(database, 1, 2**30).sweep(100, 100)
    assert reader.get(third.id).run.history == TURNS[1]
    Reviews(database).remove_from_dataset(third.id, "hard")
    sweep_pieces(database)
    assert "pieces" not in filled_tables(database)


def test_a_trace_deleted_on_its_way_stays_out_of_later_turns(database):
    Deletion(database).delete([chat(2).run.trace_id], [], 10)
    *_, third = store(database, chat(1), chat(2), chat(3))
    assert RunReader(database).get(third.id).run.history == TURNS[1]


def test_a_transcript_pasted_into_a_later_prompt_is_cut_too(database, tmp_path):
    pasted = f"User: {TURNS[2][0].text}\nYou: {TURNS[2][-1].text}\nUser: When?"
    second, third = store(database, chat(2), chat(3, input=pasted, history=[]))
    Deletion(database).delete([second.trace_id], [], 10)
    assert RunReader(database).get(third.id).run.input == "User: <deleted>\nYou: <deleted>\nUser: When?"
    asked = ToolCall(name="ask_colleague", args={"request": f"Check this: {TURNS[2][0].text}"})
    [to_come] = store(database, chat(20, input=pasted, history=[], tool_calls=[asked]))
    assert RunReader(database).get(to_come.id).run.tool_calls[0].args == {"request": "Check this: <deleted>"}
    assert found_in(tmp_path, *PRIVATE) == []


def test_turns_that_were_not_deleted_stay_even_if_never_traced_or_worded_alike(database):
    alike = [Message("user", "And the pears?"), TURNS[2][-1]]
    history = TURNS[1] + TURNS[2] + alike + TURNS[3]
    second, *_ = store(database, chat(2), chat(3, input=alike[0].text, output=alike[1].text))
    Deletion(database).delete([second.trace_id], [], 10)
    [to_come] = store(database, chat(20, history=history))
    assert RunReader(database).get(to_come.id).run.history == TURNS[1] + alike + TURNS[3]


def test_a_sentence_of_a_deleted_message_is_cut_where_it_is_quoted(database):
    [first] = store(database, said(1, "Hello. I have diabetes, password: <redacted:credential:1a2b3c4d>"))
    Deletion(database).delete([first.trace_id], [], 10)
    [later] = store(database, said(20, "What?", output="You said: I have diabetes, password: <redacted:x:1>"))
    assert RunReader(database).get(later.id).run.output == "You said: <deleted> <redacted:x:1>"


def test_a_turn_that_survived_one_deletion_goes_with_the_next(database):
    first, second, third = store(database, chat(1), chat(2), chat(3))
    for each in (first, second):
        Deletion(database).delete([each.trace_id], [], 10)
    assert RunReader(database).get(third.id).run.history == []


def test_another_conversation_with_the_same_words_is_untouched(database):
    second, other = store(database, chat(2), chat(3, "s2"))
    Deletion(database).delete([second.trace_id], [], 10)
    [to_come] = store(database, chat(20, "s2"))
    assert [each.run for each in RunReader(database).get_many([other.id, to_come.id])] == [other, to_come]


@pytest.mark.parametrize(
    ("elsewhere", "scope", "option"),
    [
        ({"service_name": "bank"}, ConversationScope("shop"), "--service"),
        ({"environment": "staging"}, ConversationScope(environment=""), "--environment"),
    ],
)
def test_an_id_that_is_used_in_two_places_needs_the_place(database, elsewhere, scope, option):
    store(database, said(1, "mine", "1001"), moved(said(2, "theirs", "1001"), **elsewhere))
    deletion = Deletion(database)
    with pytest.raises(UserError, match=f"Nothing was deleted.*1 of service 'shop'.*Add {option}"):
        deletion.delete([], ["1001"], 10)
    assert deletion.preview([], ["1001"], scope).conversations == [ConversationRuns("shop", "", "1001", 1)]
    assert stored_ids(database) == {1, 2}

    assert deletion.delete([], ["1001"], 10, scope).runs == 1
    store(database, said(3, "mine, on its way", "1001"), moved(said(4, "theirs", "1001"), **elsewhere))
    assert stored_ids(database) == {2, 4}


def test_the_only_service_with_an_id_does_not_bury_it_for_others(database):
    store(database, said(1, "mine", "1001"))
    for now in (10, 11):  # the command asks for a repeat while the inbox holds the words
        Deletion(database).delete([], ["1001"], now)
    store(database, moved(said(2, "theirs, on its way", "1001"), service_name="bank"))
    assert stored_ids(database) == {2}


def test_a_conversation_takes_its_inner_agents_but_not_its_neighbours_in_a_batch(database):
    def in_the_trace(span, session, **fields):
        each = said(1, "words", session)
        return moved(each, id=f"{each.run.trace_id}-{span:016x}", **fields)

    inner = {"service_name": "bank", "agent": "teller"}
    records = in_the_trace(1, "s1"), in_the_trace(2, "own", **inner), in_the_trace(3, "s1", **inner)
    *_, neighbour = store(database, *records, in_the_trace(4, "s2"))
    deleted = Deletion(database).delete([], ["s1"], 10, ConversationScope("shop"))
    assert deleted.runs == 3
    assert RunReader(database).get(neighbour.id).run == neighbour
    late = RunWriter(database).commit([in_the_trace(5, None), in_the_trace(6, "s3")])
    assert [each.run.session_id for each in late] == ["s3"]


@pytest.mark.parametrize("is_stored_first", [True, False])
def test_other_agents_conversations_in_a_batch_stay(database, is_stored_first):
    def in_the_trace(start, seconds, session, service="shop", agent="helper"):
        each = record(1, at=start, agent=agent, session_id=session, duration_s=seconds)
        return moved(each, id=f"{each.run.trace_id}-{start:016x}", service_name=service)

    turns = [in_the_trace(start, 10, f"s{start}") for start in (100, 200, 300)]
    called = [in_the_trace(start, 2, f"own{start}", "bank", "teller") for start in (102, 202, 302)]
    queued = [in_the_trace(start, 2, f"own{start}", "mail", "writer") for start in (150, 250, 350)]
    beside = [in_the_trace(start, 5, f"own{start}", agent="auditor") for start in (190, 215)]
    others = [*called, *queued, *beside]
    store(database, *turns, *(others if is_stored_first else ()))
    Deletion(database).delete([], ["s200"], 400)
    RunWriter(database).commit(others)
    with database.reading() as connection:
        left = set(connection.scalars(sa.select(schema.runs.c.session_id)))
    assert {each.run.session_id for each in (*turns, *others)} - left == {"s200", "own202", "own250"}


@sqlite_only
def test_it_is_not_overwritten_until_the_later_turns_have_left_the_inbox(database):
    second, third = store(database, chat(2), chat(3))
    inbox = {bytes.fromhex(third.trace_id)}
    deletion = Deletion(database, lambda marks, timeout_s: inbox.isdisjoint(marks))
    assert [deletion.delete([second.trace_id], [], 10).overwritten for _ in range(2)] == [False, False]
    inbox.clear()
    assert deletion.delete([second.trace_id], [], 10).overwritten is True


@sqlite_only
def test_a_file_that_is_too_large_to_rewrite_is_not_called_overwritten(database, monkeypatch):
    monkeypatch.setattr("spangauge.store.db.sqlite.MOST_REWRITTEN_BYTES", 0)
    store(database, said(1, "marmalade"))
    answers = iter([False, True])
    deletion = Deletion(database, lambda marks, timeout_s: next(answers))
    assert [deletion.delete([], ["s1"], 10).overwritten for _ in range(2)] == [False, None]
