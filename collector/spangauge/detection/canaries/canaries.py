"""The watcher that opens an incident for a canary, or another slice, that falls behind its neighbours."""

import logging
import math
from collections.abc import Mapping

import msgspec

from spangauge.detection.canaries.lineup import DAY_S, MAX_MEMBERS
from spangauge.detection.canaries.neighbours import Neighbours, SliceFinding
from spangauge.detection.canaries.rivalry import RECOVERY_EVIDENCE
from spangauge.detection.incidents.incident import Incident
from spangauge.detection.incidents.ledger import Ledger
from spangauge.detection.watcher import Score, Sensitivity, WatchedTurn

log = logging.getLogger(__name__)

SLICES_SHARE = 0.1
"""The part of an agent's false alarms that its slices may spend."""
REST_SPAN, REST_ERRORS, LEAST_OWN_DROP = 300, 3.0, 0.02
LINGERS = 2000
"""For this many runs after a slice's incident, the agent's own alarm may still be an echo of it."""
_OF_A_STEP = ("model", "instruction_hash")
CROWDED = "Agent %r has too many values of %r. The busiest %d are watched, and the others cannot page alone."


class Rest(msgspec.Struct, array_like=True):
    """The runs outside the slices that have an incident."""

    level: float = 1.0
    runs: int = 0
    since_incident: int = 0


class Canaries(msgspec.Struct):
    streams: dict[str, Neighbours] = {}
    """One for the scores that a run closes with, and one for each scorer whose scores come later."""
    versions: dict[str, str] = {}
    """Each scorer's latest version. Scores of different versions are never set side by side."""
    rests: dict[str, Rest] = {}
    """By scorer, while it has a slice's incident and shortly after."""
    warned_at: dict[str, float] = {}
    """By dimension, when the log last said that it has too many values."""

    def observe(self, turn: WatchedTurn, sensitivity: Sensitivity, ledger: Ledger) -> None:
        if not turn.scores:
            return
        if self.rests or not turn.scores.versions.items() <= self.versions.items():
            for score in turn.scores:
                if self.versions.setdefault(score.scorer, score.version) != score.version:
                    self._change_version(score, turn.at, ledger)
                if rest := self.rests.get(score.scorer):
                    self._note_rest(rest, score, turn, ledger)
        if turn.conduct is not None:
            self._take("", turn.scores.by_scorer, turn, sensitivity, ledger)
            return
        for score in turn.scores:
            self._take(score.scorer, {score.scorer: score.score}, turn, sensitivity, ledger)

    def without_new_steps(self, slices: Mapping[str, str]) -> dict[str, str]:
        """For a run that stopped early, which has the model and the instructions of the step where it did.

        A router's would be a new release that always fails, so only a finished run can bring one in.
        """
        lineups = self.streams[""].lineups if "" in self.streams else {}
        return {
            dimension: value
            for dimension, value in slices.items()
            if dimension not in _OF_A_STEP or (dimension in lineups and value in lineups[dimension].members)
        }

    def correct(self, name: str, scorer: str, slices: Mapping[str, str], gain: float, at: float) -> None:
        """Hears that a run of the named stream scored better than was thought."""
        lineups = self.streams[name].lineups if name in self.streams else {}
        for dimension, value in slices.items():
            member = lineups[dimension].members.get(value) if dimension in lineups else None
            if member and (rivalry := member.rivalries.get(scorer)):
                rivalry.take_back(gain, at, member.last_at)

    def release(self, incident: Incident) -> None:
        """Hears that the watch has resolved any incident. The level of an accepted one is now healthy."""
        for stream in self.streams.values():
            if incident.resolution == "accepted":
                stream.relearn(incident.id)
            for found in stream.alarms():
                if found.alarm.incident == incident.id:
                    found.rivalry.alarm = None

    def explains(self, scorer: str, baseline: float) -> bool:
        """Whether the agent's drop is only that of a slice that has paged: the other runs are healthy."""
        if (rest := self.rests.get(scorer)) is None:
            return False
        noise = math.sqrt(max(0.0, baseline * (1 - baseline)) / max(1, rest.runs))
        return baseline - rest.level <= LEAST_OWN_DROP + REST_ERRORS * (noise + 1 / max(1, rest.runs))

    def _note_rest(self, rest: Rest, score: Score, turn: WatchedTurn, ledger: Ledger) -> None:
        blamed = [e.slice for e in ledger.incidents.values() if e.slice and e.scorer == score.scorer]
        if not any(turn.slices.get(dimension) == value for dimension, value in blamed):
            rest.runs = min(REST_SPAN, rest.runs + 1)
            rest.level += (score.score - rest.level) / rest.runs
        rest.since_incident = 0 if blamed else rest.since_incident + 1
        if rest.since_incident > LINGERS:
            del self.rests[score.scorer]

    def _take(
        self, name: str, scores: dict[str, float], turn: WatchedTurn, sensitivity: Sensitivity, ledger: Ledger
    ) -> None:
        if (stream := self.streams.get(name)) is None:
            stream = self.streams[name] = Neighbours()
        if stream.continues_streak(turn):
            return
        allowance = sensitivity.false_alarms_per_month * SLICES_SHARE / len(self.versions)
        for found in stream.observe(scores, turn, sensitivity, allowance):
            self._open(found, turn.at, ledger)
        for dimension, lineup in stream.lineups.items():
            if lineup.left_out and turn.at - self.warned_at.get(dimension, -DAY_S) >= DAY_S:
                self.warned_at[dimension], lineup.left_out = turn.at, 0
                log.warning(CROWDED, ledger.agent[2], dimension, MAX_MEMBERS)
        while stream.withdrawn:
            ledger.resolve(stream.withdrawn.pop(), turn.at, "withdrawn")
        if ledger.incidents and any(each.slice for each in ledger.incidents.values()):
            for found in stream.alarms(turn.slices):
                self._follow(found, turn.at, ledger)

    def _follow(self, found: SliceFinding, at: float, ledger: Ledger) -> None:
        alarm, incident = found.alarm, ledger.incidents[found.alarm.incident]
        incident.current, incident.worst = alarm.current, min(incident.worst, alarm.current)
        if incident.stays_open_because:
            alarm.recovery = 0.0
        elif alarm.recovery >= RECOVERY_EVIDENCE:
            found.rivalry.alarm, incident.current = None, incident.worst
            ledger.resolve(incident.id, at, "recovered")

    def _open(self, found: SliceFinding, at: float, ledger: Ledger) -> None:
        alarm = found.alarm
        self.rests[found.key] = Rest()
        alarm.incident = ledger.open(
            "degradation",
            found.key,
            version=self.versions[found.key],
            within=found.slice,
            baseline=alarm.baseline,
            current=alarm.current,
            started_at=alarm.since,
            at=at,
        ).id

    def _change_version(self, score: Score, at: float, ledger: Ledger) -> None:
        self.versions[score.scorer] = score.version
        self.rests.pop(score.scorer, None)
        for stream in self.streams.values():
            for found in stream.alarms():
                if found.key == score.scorer:
                    ledger.resolve(found.alarm.incident, at, "scorer_changed")
            stream.forget(score.scorer)
