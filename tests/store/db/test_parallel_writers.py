"""Several processes write to one PostgreSQL at once. Each `Database` here stands for a process."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from spangauge.base.metrics.labels import AgentKey
from spangauge.config import Settings
from spangauge.store.cleanup import Deletion, Retention, retention
from spangauge.store.db.postgres import PostgresDatabase
from spangauge.store.incidents import Feed, IncidentStore
from spangauge.store.jobs import Job, JobQueue, changing_ledger, enqueue, read_ledger
from spangauge.store.runs import Omission, OpenTraces, RunFilter, RunlessServices, RunReader, RunWriter
from spangauge.store.runs.omissions import record_omissions
from spangauge.store.runs.pieces import sweep_pieces
from spangauge.traces.assemble.shelf import Nesting, Part, Silence
from spangauge.worker.jobs.admission import Admission, AdmittingWriter
from spangauge.worker.jobs.budget import JudgeBudget
from spangauge.worker.jobs.limits import Limit
from tests.support.postgres import WAITING, execute, postgres_only
from tests.support.records import record, verdict
from tests.support.service import wait_until
from tests.support.stored_traffic import open_incident
from tests.support.totals import Summaries

KEY = AgentKey.of("shop", None, "helper")
OMITTED = Counter({Omission.of(0, KEY, "judge", "not_sampled"): 1})
NESTING = Nesting(("shop", ""), "helper", "boss", (True, False, 1, True), True, 1.0)


@pytest.fixture
def process(store_place, database):
    with ExitStack() as stack:
        yield lambda patience_s=10: stack.enter_context(closing(PostgresDatabase(store_place, patience_s)))


def run(number, text="Be brief.", at=0.0):
    return record(number, verdict(True), instructions=text * 100, at=at)


def totals(database):
    summaries = Summaries(database)
    passes = sum(each.outcomes["pass"] for each in summaries.coverage(KEY))
    return sum(each.runs for each in summaries.agents()), passes


def save_traces(database, number):
    """Each number has traces of its own, and all learn of one agent."""
    shelf, ids = OpenTraces(database), [10 * number, 10 * number + 1]
    shelf.add([Part(each, each.to_bytes(16), 0.0, None) for each in ids], {ids[0]: b"rewritten"})
    shelf.learn({("shop", "helper"): [(number, 9)]}, [NESTING])
    shelf.remove(ids[1:])
    return shelf


@postgres_only
@pytest.mark.parametrize("earlier", [[], [run(9)]], ids=["new text", "stored text"])
def test_no_write_of_ingestion_waits_for_anothers(database, process, store_place, earlier):
    RunWriter(database).commit(earlier)
    other = process(patience_s=1)  # any wait for a lock would raise
    provisional = run(3)
    corrected = provisional._replace(closing=replace(provisional.closing, revision=1))
    execute(store_place, "INSERT INTO monitor_epoch (id, epoch) VALUES (1, 1)")
    open_incident(database)
    feed, incident = Feed(other, epoch=1), IncidentStore(other).get("i1").incident

    with RunWriter(database).storing([run(1)]) as held:
        record_omissions(held.connection, OMITTED)
        # The open transaction saves traces too, and so holds their locks.
        save_traces(SimpleNamespace(ingesting=lambda: nullcontext(held.connection)), 1)
        shelf = save_traces(other, 2)
        for each in (run(2), provisional, corrected):
            with RunWriter(other).storing([each]) as storing:
                record_omissions(storing.connection, OMITTED)
        assert RunlessServices(other).note({}, ["shop"], 0)
        sweep_pieces(other)
        assert totals(other) == (2 + len(earlier),) * 2
        assert feed.read()
        feed.save({"baseline": b"state"}, incidents=[incident])

    shelf.learn({}, [])  # saves what it put off rather than wait
    assert shelf.silences() == {("shop", "helper"): [Silence(2, 9)]}
    assert shelf.bodies([10, 11, 20, 21]) == {10: b"rewritten", 20: b"rewritten"}
    assert feed.saved_state() == {"baseline": b"state"}
    assert [each.id for each in feed.read()] == [run(1).run.id]
    assert totals(database) == (3 + len(earlier),) * 2
    assert Summaries(database).coverage(KEY)[1].omitted == {"not_sampled": 4}
    found = RunReader(database).find(RunFilter(agent="helper", outcome="pass"), 9)
    assert [each.run.instructions for each in found] == [run(1).run.instructions] * (3 + len(earlier))


@postgres_only
@pytest.mark.parametrize("revision", [0, 1])
def test_a_run_that_two_workers_bring_at_once_is_stored_and_counted_once(
    database, process, store_place, revision
):
    RunWriter(database).commit([run(1)] * revision)
    both = run(1)._replace(closing=replace(run(1).closing, revision=revision))
    with ThreadPoolExecutor(1) as pool:
        with RunWriter(database).storing([both]):
            later = pool.submit(RunWriter(process()).commit, [both, run(2)])
            wait_until(lambda: execute(store_place, WAITING), "the second writer to wait")
        assert later.result() == [run(2)]
    assert totals(database) == (2, 2)


@postgres_only
def test_deletion_waits_for_ingestion_and_then_empties_every_lane(database, process, store_place):
    other, traces = process(), [run(n).run.trace_id for n in (1, 2)]
    with ThreadPoolExecutor(1) as pool:
        with RunWriter(database).storing([run(1)]):
            RunWriter(other).commit([run(2)])
            deleting = pool.submit(Deletion(other).delete, traces, [], 5)
            wait_until(lambda: execute(store_place, WAITING), "the deletion to wait")
        assert deleting.result().runs == 2
    for table in ("pieces", "piece_changes", "run_totals", "score_totals", "score_trends"):
        assert execute(store_place, f"SELECT count(*) FROM {table}") == [(0,)]


@postgres_only
def test_retention_spares_a_recent_run_that_commits_after_a_later_one(database, process, store_place):
    other = process()
    with ThreadPoolExecutor(1) as pool:
        with RunWriter(database).storing([run(1, at=1000)]):
            RunWriter(other).commit([run(2, at=1)])
            sweeping = pool.submit(Retention(other, 10, 2**40)._delete_closed_before, 990, 1000)
            wait_until(lambda: execute(store_place, WAITING), "retention to wait")
        sweeping.result()
    assert RunReader(database).get(run(1).run.id).run == run(1, at=1000).run


@postgres_only
def test_a_run_that_is_corrected_while_it_expires_leaves_the_totals_once(
    database, process, store_place, monkeypatch
):
    RunWriter(database).commit([run(1), run(2), run(3, at=1000)])
    corrected = run(1, at=1000)._replace(closing=replace(run(1).closing, revision=1))
    correcting, take_turn = ExitStack(), retention.take_turn

    def begin_correction(*arguments):
        correcting.enter_context(RunWriter(database).storing([corrected]))
        take_turn(*arguments)

    monkeypatch.setattr(retention, "take_turn", begin_correction)
    with ThreadPoolExecutor(1) as pool:
        with correcting:
            sweeping = pool.submit(Retention(process(), 10, 2**40)._delete_closed_before, 990, 1000)
            wait_until(lambda: execute(store_place, WAITING), "retention to wait")
        sweeping.result()
    assert totals(database) == (2, 2)
    assert RunReader(database).get(corrected.run.id).run == corrected.run


@postgres_only
def test_several_writers_and_retention_at_once_lose_no_text(database, process, store_place):
    """Texts go out of use and come back all the time, while retention deletes all but the newest runs."""
    rounds, progress = 40, [0, 0, 0]

    def write(place):
        own = process()
        writer, reader = RunWriter(own), RunReader(own)
        for at in range(1, rounds + 1):
            batch = [run(place * 1000 + at * 2 + n, f"Rule {(at + n) % 7}. ", at) for n in range(2)]
            writer.commit(batch)
            assert [each.run for each in reader.get_many([e.run.id for e in batch])] == [e.run for e in batch]
            progress[place] = at

    sweep, deleted = Retention(database, 0, 2**40).sweep, 0
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, place) for place in range(3)]
        while not any(each.done() for each in writers):
            deleted += sweep(rounds, replay_from=min(progress))["age"]
        for each in writers:
            each.result()

    sweep(rounds, replay_from=0)
    [(left,)] = execute(store_place, "SELECT count(*) FROM runs")
    assert deleted and deleted + left == 6 * rounds
    assert len(RunReader(database).find(RunFilter(), 1000)) == left
    assert execute(store_place, "SELECT sum(uses), min(uses) > 0 FROM pieces") == [(left, True)]
    sweep(rounds + 1, replay_from=rounds + 1)
    assert execute(store_place, "SELECT count(*) FROM pieces") == [(0,)]


@postgres_only
def test_each_job_is_claimed_once_and_each_call_is_paid_for(database, process):
    with RunWriter(database).storing([run(n) for n in range(1, 31)]) as storing:
        enqueue(storing.connection, [Job("judge", seq, "sample", 1.0, 0, 0) for seq in storing.inserted])

    def work(own):
        queue, budget, seqs = JobQueue(own), JudgeBudget(own, [Limit("calls", "hour", 99)], lambda: 1), []
        while claimed := queue.claim("judge", 1, 1):
            budget.reserve(10)
            queue.renew(1)
            seqs.append(claimed[0][0].run_seq)
        return seqs

    with ThreadPoolExecutor(3) as pool:
        claimed = [seq for seqs in pool.map(work, [process() for _ in range(3)]) for seq in seqs]
    assert sorted(claimed) == sorted(storing.inserted)
    with database.reading() as connection:
        assert read_ledger(connection).accounts["calls_per_hour"].spent == 30


@postgres_only
def test_admission_does_not_wait_for_the_ledger_and_adds_its_demand_later(database, process):
    judge = SimpleNamespace(
        name="judge",
        sample=1.0,
        needs_judge=True,
        when=SimpleNamespace(selects=lambda run: True),
        reads_conversations=False,
        is_summoned_by=lambda feedback: False,
        estimate=lambda run: (1, 100),
    )
    admission = Admission(lambda omitted: None, lambda: 1)
    settings = Settings(budget={"calls_per_hour": 1000})
    admission.adopt(SimpleNamespace(plan=SimpleNamespace(deferred=[judge]), settings=settings))
    writer = AdmittingWriter(process(patience_s=1), admission)

    with database.ingesting() as connection, changing_ledger(connection):
        writer.commit([run(1), run(2)])
    writer.commit([run(3)])
    writer.commit([run(4)])

    assert JobQueue(database).backlog()["judge"].jobs == 4
    with database.reading() as connection:
        assert read_ledger(connection).accounts["calls_per_hour"].sample_demand == 4
