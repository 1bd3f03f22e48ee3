"""Decides which runs and conversations get a job, inside the transaction that stores or closes them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from spangauge.base.clock import Now, service_time
from spangauge.base.stats import MAX_TURNS
from spangauge.scoring import PlannedScorer
from spangauge.scoring.current import InForce
from spangauge.scoring.selection import Subject, draw, draw_for, run_of
from spangauge.store import Connection, Database
from spangauge.store.conversations import Closed, id_of_session, turns_so_far
from spangauge.store.jobs import (
    Job,
    MeanCost,
    SpendLedger,
    changing_ledger,
    enqueue,
    queue_depths,
    read_ledger,
    try_ledger,
)
from spangauge.store.runs import Chosen, Omission, Reason, RunRecord, RunWriter, record_omissions
from spangauge.worker.jobs.division import Division
from spangauge.worker.jobs.limits import Cost, SpendingPace, limits_of

UNKNOWN_COST = Cost(1, 1000)
LONGEST_CONVERSATION = 10 * MAX_TURNS
"""A session id with more turns probably stands for a user, or for all traffic."""


class Candidate(NamedTuple):
    entry: PlannedScorer
    seq: int
    subject: Subject
    closed_at: float
    drawn: float
    failed: bool
    was_counted: bool
    """An earlier form of it was offered before."""

    @property
    def agent(self) -> tuple[str | None, str | None, str | None]:
        run = run_of(self.subject)
        return run.service_name, run.environment, run.agent


class Shares(NamedTuple):
    """What the budget keeps of each agent's uniform sample, and of the failures outside it."""

    sample: Mapping[Hashable, float] = {}
    failures: float = 1.0


class Admission:
    def __init__(self, on_omitted: Callable[[Counter[Omission]], None], clock: Now = service_time) -> None:
        self._scorers: Sequence[PlannedScorer] = ()
        self.on_omitted = on_omitted
        self._clock = clock
        self._unwritten: dict[str, tuple[float, float]] = {}
        """By limit, the demand of the sample and of failures that came while another had the ledger."""
        self._divisions: dict[str, Division] = defaultdict(Division)

    def adopt(self, in_force: InForce) -> None:
        self._scorers = in_force.plan.deferred
        self._limits = limits_of(in_force.settings.budget)
        self._max_queue = in_force.settings.jobs.max_queue

    @property
    def takes_conversations(self) -> bool:
        return any(entry.reads_conversations for entry in self._scorers)

    def admit(self, connection: Connection, new: Mapping[int, RunRecord]) -> Counter[Omission]:
        together = _draws_by_conversation(connection, new) if self._scorers and self._limits else {}
        candidates = [
            Candidate(
                entry,
                seq,
                record.run,
                record.closed_at,
                _ranked(draw_for(record.run), entry.sample, together.get(seq)),
                entry.is_summoned_by(each.name for each in record.feedback if each.outcome == "fail"),
                record.corrects is not None,
            )
            for seq, record in new.items()
            for entry in self._scorers
            if not entry.reads_conversations and entry.when.selects(record.run)
        ]
        return self._admit(connection, candidates)

    def admit_conversations(self, connection: Connection, closed: Sequence[Closed]) -> Counter[Omission]:
        now = self._clock()
        candidates = [
            Candidate(
                entry, seq, whole, now, draw_for(whole), entry.is_summoned_by(failed), was_closed_before
            )
            for seq, whole, failed, was_closed_before in closed
            for entry in self._scorers
            if entry.reads_conversations and entry.when.selects(whole)
        ]
        return self._admit(connection, candidates)

    def _admit(self, connection: Connection, candidates: list[Candidate]) -> Counter[Omission]:
        omitted: Counter[Omission] = Counter()
        if not candidates:
            return omitted
        now, depths, shares = self._clock(), queue_depths(connection), Shares()
        if self._limits and (judged := [each for each in candidates if each.entry.needs_judge]):
            if try_ledger(connection):
                with changing_ledger(connection) as ledger:
                    shares = self._thin(ledger, judged, depths, now)
                self._unwritten.clear()
            else:  # runs do not wait for it: the hard cap is kept when a call is paid for
                shares = self._thin(read_ledger(connection), judged, depths, now)
        jobs = []
        for each in candidates:
            name = each.entry.name
            chosen, probability, rate = _choose(each, shares if each.entry.needs_judge else Shares())
            if chosen and depths[name] < self._max_queue:
                depths[name] += 1
                weight = 1 / rate if chosen == "sample" else 1.0
                jobs.append(Job(name, each.seq, chosen, probability, now, now, weight=weight))
                continue
            if each.was_counted:
                continue
            was_wanted = each.failed or each.drawn < each.entry.sample
            reason: Reason = "queue_full" if chosen else "thinned" if was_wanted else "not_sampled"
            omitted[Omission.of(each.closed_at, each.agent, name, reason)] += 1
        enqueue(connection, jobs)
        record_omissions(connection, omitted)
        return omitted

    def _thin(self, ledger: SpendLedger, judged: list[Candidate], depths: Counter[str], now: float) -> Shares:
        # Jobs are priced at their scorer's mean. By a run's own size, long runs would be chosen less often.
        for each in judged:
            if each.entry.name not in ledger.costs:
                estimate = each.entry.estimate(each.subject)
                ledger.costs[each.entry.name] = MeanCost(*(estimate if any(estimate) else UNKNOWN_COST))
        means = {e.name: ledger.costs[e.name] for e in self._scorers if e.name in ledger.costs}

        def price(counts: Sequence[tuple[str, float]]) -> Cost:
            return Cost.total((means[name].calls * n, means[name].tokens * n) for name, n in counts)

        queued = price([(name, depths[name]) for name in means])
        one_of_each = price([(name, 1) for name in means])
        paces = [SpendingPace(limit, ledger, queued, one_of_each, now) for limit in self._limits]
        for limit, pace in zip(self._limits, paces, strict=True):
            pace.add_demand(*self._unwritten.get(limit.name, (0.0, 0.0)))
        wanted = price([(each.entry.name, each.entry.sample) for each in judged])
        by_agent: dict[Hashable, float] = {}
        for limit, pace in zip(self._limits, paces, strict=True):
            prices = {name: limit.part(price([(name, 1)])) for name in means}
            demands: dict[Hashable, float] = defaultdict(float)
            for each in judged:
                demands[each.agent] += prices[each.entry.name] * each.entry.sample
            division = self._divisions[limit.name]
            division.note(demands, now, pace.horizon_s)
            for agent, share in division.shares(demands, pace.share_of_sample(wanted)).items():
                by_agent[agent] = min(share, by_agent.get(agent, 1.0))
        drawn = [(each, each.drawn < each.entry.sample * by_agent[each.agent]) for each in judged]
        sampled = price([(each.entry.name, is_in) for each, is_in in drawn])
        failures = price([(each.entry.name, each.failed and not is_in) for each, is_in in drawn])
        shares = Shares(by_agent, min(pace.share_of_failures(failures, sampled) for pace in paces))
        self._unwritten = {limit.name: pace.added for limit, pace in zip(self._limits, paces, strict=True)}
        return shares


class AdmittingWriter(RunWriter):
    """Stores runs and their jobs in one transaction, so that a crash cannot leave a run without its jobs."""

    def __init__(self, database: Database, admission: Admission) -> None:
        super().__init__(database)
        self._admission = admission

    def commit(self, records: Sequence[RunRecord]) -> list[RunRecord]:
        with self.storing(records) as storing:
            omitted = self._admission.admit(storing.connection, storing.inserted)
        self._admission.on_omitted(omitted)
        return storing.new


def _draws_by_conversation(connection: Connection, new: Mapping[int, RunRecord]) -> dict[int, float]:
    """By `seq`, a random number that the turns of a conversation share.

    The detector counts each conversation once, or each `MAX_TURNS` turns of a long one. Dropping single turns
    would leave it mostly the long ones, and so move its level whenever traffic moves.
    """
    ids = {
        seq: id_of_session(run.service_name, run.environment, run.session_id)
        for seq, record in new.items()
        if (run := record.run).session_id
    }
    turns = Counter(turns_so_far(connection, set(ids.values())) if ids else {})
    draws = {}
    for seq, key in ids.items():
        if turns[key] < LONGEST_CONVERSATION:
            draws[seq] = draw(f"{key} {turns[key] // MAX_TURNS}")
        turns[key] += 1
    return draws


def _ranked(drawn: float, sample: float, of_conversation: float | None) -> float:
    """The trace's draw says whether a run is in the sample. Within it, the conversation's takes over.

    The budget drops the highest draws first, and so drops whole conversations.
    """
    return drawn if of_conversation is None or drawn >= sample else sample * of_conversation


def _choose(candidate: Candidate, shares: Shares) -> tuple[Chosen | None, float, float]:
    """Returns why the run gets a job (None if it gets none), its chance of one, and the sampling rate.

    The uniform sample is drawn first, so that it holds failures in their true proportion.
    """
    rate = candidate.entry.sample * shares.sample.get(candidate.agent, 1.0)
    probability = 1 - (1 - rate) * (1 - shares.failures) if candidate.failed else rate
    if candidate.drawn < rate:
        return "sample", probability, rate
    return "failure" if candidate.drawn < probability else None, probability, rate
