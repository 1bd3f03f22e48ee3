"""All that the monitor keeps about one agent, and how a run or its correction changes that."""

import logging
import math
import zlib
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

import msgspec

from spangauge.base.metrics.labels import AgentKey, label_value
from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.detection.correcting import CorrectedRun, correct
from spangauge.detection.incidents.releases import Releases
from spangauge.detection.watch import Watch
from spangauge.detection.watcher import Sensitivity
from spangauge.monitor.ordering import WaitingLine
from spangauge.monitor.retractions import LATE_DISORDER_S, Retracted, is_late_crash
from spangauge.monitor.window import Window
from spangauge.store.incidents import FeedRun

log = logging.getLogger(__name__)

RETRACTIONS_KEPT = 200
STAYS_KEPT = 50
_NO_RUN_YET = math.inf, -math.inf
_WHAT_WINDOWS_TAKE = attrgetter("closed_at", "is_retracted", "verdicts")


class AgentState(msgspec.Struct, tag=1, tag_field="format"):
    """Stored. Here and in what it holds, add fields at the end with defaults, or take a new tag."""

    key: AgentKey
    watch: Watch
    last_run_at: float | None = None
    windows: dict[str, Window] = {}
    lines: dict[str, WaitingLine] = {}
    """By stream. Kept only on a shared store."""
    retracted: dict[str, Retracted] = {}
    """By run id."""
    releases: Releases = msgspec.field(default_factory=Releases)
    team: str = ""
    corrected: list[CorrectedRun] = []
    """Those of this batch."""
    has_retractions: bool = False
    stays: list[tuple[float, float]] = []
    """The first and last closing that it took in, for each time that it had a place."""
    standing_runs: float = math.inf
    """Those that were not taken back. Infinite if unknown, or if `last_run_at` must be exported anyway."""
    places_crashes: bool = False
    """False if it was saved when all crashes were counted as they arrived."""

    def begin_stay(self) -> None:
        self.stays = [*(each for each in self.stays[-STAYS_KEPT:] if each != _NO_RUN_YET), _NO_RUN_YET]

    def extend_stay(self, closings: list[float]) -> None:
        if closings:
            first, last = self.stays.pop() if self.stays else _NO_RUN_YET
            self.stays.append((min(first, *closings), max(last, *closings)))

    def has_counted(self, run: FeedRun) -> bool:
        return any(first <= run.closed_at <= last for first, last in self.stays)

    def set_back(self, seconds: float) -> None:
        """Keeps the age of everything, after the clock that dated it was set back."""
        if self.last_run_at is not None:
            self.last_run_at -= seconds
        for line in self.lines.values():
            line.given_until -= seconds
        for window in self.windows.values():
            window.set_back(seconds)
        for stream in self.watch.streams.values():
            stream.clock.arrived_at -= seconds

    def update_windows(self, runs: Iterable[FeedRun], now: float, window_s: float) -> None:
        """The runs of one request close together, and most have the same scores."""
        for (at, is_retracted, verdicts), alike in groupby(runs, _WHAT_WINDOWS_TAKE):
            conversations = []
            for run in alike:
                conversations.append(zlib.crc32((run.session_id or run.id).encode()))
                if run.late:
                    continue
                if is_retracted:
                    self.standing_runs = max(0, self.standing_runs - 1)
                else:
                    self._note_run(run, now)
            if at <= min(self.last_run_at or 0.0, now) - window_s:
                continue
            for each in verdicts:
                window = self.windows.get(each.scorer)
                if not is_retracted:
                    window = window or self.windows.setdefault(each.scorer, Window())
                    window.add(at, window_s, conversations, each.score, each.passed, each.weight)
                elif window:
                    for conversation in conversations:
                        window.remove(at, conversation, each.score, each.passed, each.weight)

    def _note_run(self, run: FeedRun, now: float) -> None:
        self.standing_runs += 1
        if self.last_run_at is None or run.closed_at > self.last_run_at:
            self.last_run_at = run.closed_at
        # A new label would make a new alert of an open incident.
        if run.team and not (self.team and self.watch.incidents):
            self.team = label_value(run.team)
        self.releases.note(run.slices, run.started_at or run.closed_at, now)

    def detect(self, run: FeedRun, sensitivity: Sensitivity, is_in_turn: bool = True) -> None:
        """A score is evidence once. What comes after that, or long after its turn, amends the record."""
        at, verdicts, conduct = run.ended_at or run.started_at, run.verdicts, run.conduct
        if run.is_retracted:
            if run.id not in self.retracted:
                self.retracted[run.id] = Retracted.of(run, sensitivity.conversation_gap)
            self.retracted[run.id].take_back(run)
            self.has_retractions = True
            return
        if old := self.retracted.get(run.id):
            corrected, verdicts, conduct = old.replace(run)
            self.corrected.append(corrected)
            if not verdicts and conduct in (None, Conduct()):
                return
        if is_in_turn:
            if run.started_at and run.ended_at:
                self.watch.note_duration(run.ended_at - run.started_at)
            wording = run.wording if conduct and conduct.answer_length else None  # unless counted before
            self.watch.observe(
                sensitivity,
                verdicts,
                conduct,
                run.session_id,
                at,
                run.closed_at,
                self.watch.canaries.without_new_steps(run.slices) if run.stopped_early else run.slices,
                run.gaps,
                wording,
                is_late=is_late_crash(run),
            )
        else:
            self.watch.amend(verdicts, at or run.closed_at, 1)

    def take_outcome(self, run: FeedRun, sensitivity: Sensitivity, now: float, window_s: float) -> None:
        """The store has put outcomes in order, and says which are evidence."""
        if run.outcome_turn == "start_over":
            self.windows.pop(run.verdicts[0].scorer, None)
            self.watch.forget(run.verdicts[0].scorer, now)
        elif run.outcome_turn == "ripe":
            self.update_windows([run], now, window_s)
            self.detect(run, sensitivity)
        else:
            if run.outcome_turn != "straggler":  # stragglers are all of the slower kind
                self.update_windows([run], now, window_s)
            at = run.ended_at or run.started_at or run.closed_at
            self.watch.amend(run.verdicts, at, -1 if run.is_retracted else 1)

    def settle(self, now: float) -> None:
        """Call it between batches: a retraction must not be judged without its replacement."""
        if self.watch.incidents:  # the alert rules believe that an incident ended only if that gauge is there
            self.standing_runs = math.inf
        if self.has_retractions or self.corrected:
            runs = self.corrected + [e.remove_rest() for e in self.retracted.values() if e.is_held]
            self.corrected, self.has_retractions = [], False
            try:
                correct(self.watch, runs)
            except Exception:
                log.exception("The baselines of %s keep runs that were corrected", self.key.agent)
        self.watch.dismiss_corrected(now)
        for run_id in list(self.retracted)[:-RETRACTIONS_KEPT]:
            del self.retracted[run_id]


def row_key(key: AgentKey) -> str:
    """The name under which an agent's state is saved."""
    return msgspec.json.encode(key).decode()


def restore(key: AgentKey, saved: bytes | None) -> AgentState:
    if saved is not None:
        try:
            state = msgspec.msgpack.decode(saved, type=AgentState)
            if not state.stays:  # saved before they were kept
                state.stays = [(-math.inf, state.last_run_at or 0.0)]
            if not state.places_crashes:
                state.places_crashes = True
                state.watch.skip_recent_crashes(LATE_DISORDER_S)
            state.watch.relearn_floors()  # an upgrade may pass runs that were skipped
            return state
        except msgspec.DecodeError as error:
            log.error("The saved baselines of %s are damaged and will be learned anew: %s", key.agent, error)
    return AgentState(key, Watch(key), standing_runs=0, places_crashes=True)
