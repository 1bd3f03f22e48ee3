"""Which other runs of a trace go with a deleted conversation.

A request's trace is all about one turn. A batch job's holds many people's runs, with or without an id.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from spangauge.detection.behaviour.clock import FUTURE_S
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.tombstones import digest_of
from spangauge.traces.assemble import Closing
from spangauge.traces.assemble.shelf import KEPT_FOR_S
from spangauge_scorers import Run

_CLOCK_SKEW_S = 2.0
_NO_SESSION = digest_of("")


class DeletedTurn(NamedTuple):
    """When a deleted conversation went on in a trace. Its service and id are digests."""

    service: str
    session: str
    start: float
    end: float
    next_at: float = math.inf
    """When its agent began other work in this trace."""
    deleted_at: float = math.inf
    """When its deletion was asked for. Turns that earlier versions noted do not say."""
    lead_s: float = 0.0
    """How long before `start` an open turn is known to have been at work."""

    @classmethod
    def of(cls, run: Run, deleted_at: float) -> "DeletedTurn":
        session = digest_of(run.session_id or "")
        return cls(_service(run), session, start_of(run), end_of(run), deleted_at=deleted_at)

    def before(self, jobs: Collection[Run]) -> "DeletedTurn":
        """Takes the other runs of its agent. Work from a queue is the turn's only until the next of them."""
        starts = (start_of(run) for run in jobs if self.is_beside(run) and (run.session_id or run.complete))
        return self._replace(next_at=min([self.next_at, *(start for start in starts if start > self.start)]))

    def is_beside(self, run: Run) -> bool:
        return _service(run) == self.service

    def may_last_until(self, at: float) -> bool:
        """A turn that never shows its end is given as long as any provisional run."""
        return at <= (self.end if self.end < math.inf else self.deleted_at + KEPT_FOR_S)

    def may_have_called(self, run: Run) -> bool:
        """Another service has its own clock, and may take its work from a queue after the turn has ended."""
        start, end = self.start - self.lead_s, self.end
        is_named = bool(run.session_id) and digest_of(run.session_id or "") == self.session
        if run.session_id and start_of(run) > self.deleted_at and (self.is_beside(run) or not is_named):
            # It may be a new turn, so it takes a known end to show that it was not.
            return start <= end_of(run) and start_of(run) <= end < math.inf
        if not self.is_beside(run):
            start, end = start - _CLOCK_SKEW_S, max(end, self.next_at)
        elif not (run.complete or run.session_id):  # a crash from before the turn did not last into it
            return start <= start_of(run) <= end
        return is_named or (start_of(run) <= end and start <= end_of(run))

    def may_be(self, run: Run) -> bool:
        """For a run of the turn's own agent: whether it is the turn, or a piece of it, without its id."""
        if not run.complete:
            return self.may_have_called(run)
        return start_of(run) == self.start or (self.end == math.inf and self.began_during(run))

    def began_during(self, run: Run) -> bool:
        return start_of(run) <= self.start <= end_of(run)

    def completes(self, crash: "DeletedTurn") -> bool:
        """Whether the other is an earlier form of this turn, from before its root came."""
        return self.settles(crash) and self.start <= crash.start and self.end < crash.end == math.inf

    def settles(self, unended: "DeletedTurn") -> bool:
        """Whether this is how a turn that was deleted while open has ended."""
        is_same = self.service == unended.service and self.session in (unended.session, _NO_SESSION)
        return is_same and unended.start <= self.end


class DeletedInTrace(NamedTuple):
    """What was deleted of one trace."""

    ended: list[DeletedTurn]
    unended: list[DeletedTurn]
    """Turns that were open. Each starts at its first saved step, and its agent is not known."""
    deleted_at: Mapping[str, float]
    """The tombstones of `trace_keys` and `open_key`."""

    @property
    def still_open(self) -> list[DeletedTurn]:
        return [each for each in self.unended if not any(turn.settles(each) for turn in self.ended)]

    @property
    def asked_at(self) -> float:
        """When the latest of the deletions was asked for."""
        return max((each.deleted_at for each in self.ended + self.unended), default=math.inf)

    def may_reach(self, run: Run) -> bool:
        keys = trace_keys(run)[0], open_key(run.trace_id)
        return any(self._began_within(run, key, FUTURE_S if run.session_id else KEPT_FOR_S) for key in keys)

    def may_be_open_turn(self, run: Run) -> bool:
        """Its saved steps went with the deletion, and its other spans may not name the conversation."""
        if run.session_id or not self._is_from_before(run, key := open_key(run.trace_id)):
            return False
        was_at_work = start_of(run) <= self.deleted_at[key] <= end_of(run)
        return any(
            each.is_beside(run) and (was_at_work or each.began_during(run)) for each in self.still_open
        )

    def among(self, others: Collection[Run]) -> "DeletedInTrace":
        """With each turn's `next_at`, as far as these runs show it."""
        jobs = [run for run in others if trace_keys(run)[1] in self.deleted_at]
        return self._replace(ended=[each.before(jobs) for each in self.ended])

    def companions(
        self, of_trace: Collection[Run], closings: Mapping[str, Closing], roots: Collection[str] = ()
    ) -> set[str]:
        """The ids of those that go. Give it the trace's runs without the deleted turns.

        `roots` are those that are known to have no parent span, and so to be no sub-agent.
        """
        runs_of, timed = Counter(map(_agent, of_trace)), self.among(of_trace)
        theirs = self._of_other_people(of_trace, closings)
        going = {
            run.id
            for run in of_trace
            if (run.id not in theirs and timed._goes_with_ended(run))
            or self._goes_with_open(run, is_regular=runs_of[_agent(run)] > 1)
        }
        # Unless some run shows the trace to be a batch, the rest worked on the same request, as guards do.
        rest = [run for run in of_trace if run.id not in going]
        if all(self._may_be_of_the_request(run, run.id in roots) for run in rest):
            going.update(run.id for run in rest)
        return going

    def _of_other_people(self, of_trace: Collection[Run], closings: Mapping[str, Closing]) -> set[str]:
        """The turns that a deleted turn's agent had with others, and the runs that hang from their spans.

        Only whole runs count, since the steps of a crash are put together by time.
        """
        deleted = {each.session for each in self.ended + self.unended} - {_NO_SESSION}
        whole = [
            run
            for run in of_trace
            if run.complete and run.id in closings and digest_of(run.session_id or "") not in deleted
        ]
        below = defaultdict(list)
        for run in whole:
            below[closings[run.id].caller_id or closings[run.id].parent_id].append(run)
        found = [run for run in whole if run.session_id and trace_keys(run)[1] in self.deleted_at]
        for run in found:
            # A span that covers several turns is listed by one of them. Plain model calls name no agent.
            spans = closings[run.id].span_ids() if run.agent else ()
            called = (each for span_id in spans for each in below.pop(span_id, ()))
            found += (each for each in called if start_of(run) <= start_of(each) <= end_of(run))
        return {run.id for run in found}

    def _goes_with_ended(self, run: Run) -> bool:
        of_trace, of_agent = trace_keys(run)
        if not self._is_from_before(run, of_trace):
            return False
        if of_agent in self.deleted_at:
            return not run.session_id and any(each.may_be(run) for each in self.ended)
        return any(each.may_have_called(run) for each in self.ended)

    def _goes_with_open(self, run: Run, *, is_regular: bool) -> bool:
        """What may be another user's waits until the turn ends, and its agent and times are known."""
        if not self._is_from_before(run, open_key(run.trace_id)):
            return False
        turns = self.still_open
        is_here = any(each.is_beside(run) for each in turns)
        if is_here and (run.session_id or is_regular):
            return False
        return any(each.may_have_called(run) for each in turns)

    def _may_be_of_the_request(self, run: Run, is_root: bool) -> bool:
        of_trace, of_agent = trace_keys(run)
        if run.session_id or of_agent in self.deleted_at:
            return False
        # A whole turn may be only a stage of a pipeline, and these the steps of the next.
        if self._began_within(run, of_trace, FUTURE_S if run.complete else KEPT_FOR_S):
            return True
        return not is_root and any(each.deleted_at < start_of(run) for each in self._going_on_in(run))

    def _going_on_in(self, run: Run) -> list[DeletedTurn]:
        """The turns with no known end that may have been at work when the run began."""
        turns = self.ended + self.still_open
        return [each for each in turns if each.end == math.inf and each.may_last_until(start_of(run))]

    def _is_from_before(self, run: Run, key: str) -> bool:
        """A daemon's trace goes on for ever, and what begins there after a deletion is new."""
        may_be_later_steps = not (run.complete or run.session_id) and self._going_on_in(run)
        return self._began_within(run, key, KEPT_FOR_S if may_be_later_steps else FUTURE_S)

    def _began_within(self, run: Run, key: str, seconds: float) -> bool:
        return start_of(run) <= self.deleted_at.get(key, -math.inf) + seconds


def trace_key(trace_id: str) -> str:
    """A conversation's turn in this trace was deleted."""
    return digest_of("trace", trace_id)


def trace_keys(run: Run) -> tuple[str, str]:
    """The run's trace had a deleted conversation, and that conversation was with this run's agent."""
    return trace_key(run.trace_id), digest_of("trace", run.trace_id, repr(_agent(run)))


def open_key(trace_id: str) -> str:
    """A conversation was deleted while it was open in this trace."""
    return digest_of("open", trace_id)


def end_of(run: Run) -> float:
    return start_of(run) + run.duration_s if run.complete and run.duration_s is not None else math.inf


def _agent(run: Run) -> tuple[str | None, str | None]:
    return run.service_name, run.agent


def _service(run: Run) -> str:
    return digest_of(run.service_name or "")
