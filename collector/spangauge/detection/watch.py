"""Everything that is watched for one agent, and the incidents that come of it."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from spangauge.detection.behaviour.behaviour import MAX_SIGNALS, Conduct
from spangauge.detection.behaviour.conversations import Conversations, OpenConversation
from spangauge.detection.behaviour.drifts import DriftWatch
from spangauge.detection.behaviour.likeness import WITHIN, Likeness
from spangauge.detection.behaviour.traits import GAP
from spangauge.detection.canaries.canaries import SLICES_SHARE, Canaries
from spangauge.detection.incidents.incident import Incident, Kind, Resolution
from spangauge.detection.series.baseline import DAY_S
from spangauge.detection.series.detector import Detector
from spangauge.detection.series.signal import Signal
from spangauge.detection.text.voice import TEXT_SIGNALS, Voice
from spangauge.detection.text.wording import Wording
from spangauge.detection.versions import Versioned, is_among, key_of, note_version
from spangauge.detection.watcher import Score, Scoresheet, Sensitivity, WatchedTurn

USUAL_AFTER_S = DAY_S
SIGNALS = MAX_SIGNALS + len(TEXT_SIGNALS)

AT_CLOSE = ""
_LATE = " late"
"""Among a conversation's tallies, the turns that were known long after the other runs of their time."""


class Watch(DriftWatch, msgspec.Struct):
    streams: dict[str, Conversations] = {}
    """One for what is known when a run closes, and one for each scorer whose scores come later."""
    scorers: dict[str, Versioned] = {}
    """By name and version."""
    latest: dict[str, str] = {}
    """For each scorer, the key of the version that scored last."""
    likeness: Likeness = msgspec.field(default_factory=Likeness)
    canaries: Canaries = msgspec.field(default_factory=Canaries)
    voice: Voice = msgspec.field(default_factory=Voice)

    def observe(
        self,
        sensitivity: Sensitivity,
        scores: Sequence[Score],
        conduct: Conduct | None,
        session_id: str | None,
        ended_at: float | None,
        arrived_at: float,
        slices: Mapping[str, str] | None = None,
        gaps: Sequence[str] = (),
        wording: Wording | None = None,
        is_late: bool = False,
    ) -> None:
        """Takes a run's scores. Without `conduct`, they came after the run had closed."""
        sheet = scores if isinstance(scores, Scoresheet) else Scoresheet(scores)
        measures = sheet.by_key
        if len(self.scorers) > len(self.latest) or not measures.keys() <= self.scorers.keys():
            for score in scores:
                self._note_version(score)
        at = arrived_at
        if conduct is None:
            for key, value in measures.items():
                scorer = self.scorers[key].scorer
                at = self._turn(sensitivity, scorer, {key: value}, session_id, ended_at, arrived_at)
        else:
            measures = conduct.measures(measures)
            for gap in gaps:
                measures[GAP + gap] = 1.0
            if is_late:
                measures[_LATE] = 1.0
            for each in self.incidents.values():
                if each.slice and slices and each.slice in slices.items():
                    measures[WITHIN + each.id] = 1.0
            at = self._turn(sensitivity, AT_CLOSE, measures, session_id, ended_at, arrived_at, wording)
        self.canaries.observe(WatchedTurn(sheet, conduct, session_id, at, slices or {}), sensitivity, self)

    def amend(self, scores: Sequence[Score], at: float, runs: int) -> None:
        """Takes scores out of the past (`runs` is -1) or puts them in (1). They raise no alarm."""
        for score in scores:
            if each := self.scorers.get(key_of(score)):
                each.signal.amend(at, runs, runs * score.score)

    def dismiss_corrected(self, at: float) -> None:
        """Resolves the incidents that rest on scores which were taken back."""
        for each in self.scorers.values():
            if each.signal.incident and each.signal.dismiss_if_corrected():
                self._resolve(each.signal, at, "corrected")

    def tick(self, sensitivity: Sensitivity, now: float) -> bool:
        """Counts the conversations that silence has ended, and tells whether there were any."""
        has_counted = False
        for name, stream in self.streams.items():
            if over := stream.left_open(now, sensitivity.conversation_gap):
                self._count(sensitivity, name, over)
                has_counted = True
        return has_counted

    def keep_only(self, versions: Collection[str], sensitivity: Sensitivity, at: float) -> None:
        """Stops watching what the configuration no longer asks for."""
        for incident in list(self.incidents.values()):
            is_off = incident.kind == "drift" and not sensitivity.drift
            if is_off or not is_among(incident.scorer_version, versions):
                self._end(incident.id, at, "scorer_changed")
        self.scorers = {key: each for key, each in self.scorers.items() if is_among(each.version, versions)}
        self.latest = {name: key for name, key in self.latest.items() if key in self.scorers}
        if not sensitivity.drift:
            self._drop_drifts()

    def forget(self, outcome: str, at: float) -> None:
        """Drops all that was learned of an outcome, which will be given again."""
        for incident in [each for each in self.incidents.values() if each.scorer == outcome]:
            self._end(incident.id, at, "corrected")
        self.scorers.pop(self.latest.pop(outcome, ""), None)
        for by_scorer in (self.streams, self.canaries.streams, self.canaries.rests, self.canaries.versions):
            by_scorer.pop(outcome, None)

    def relearn_floors(self) -> None:
        """A baseline of 0 guards nothing, and would hold down for days the level that a repair brings."""
        for each in self.scorers.values():
            if each.signal.incident is None and each.signal.detectors[0].is_at_floor:
                each.signal.relearn()

    def skip_recent_crashes(self, seconds: float) -> None:
        """For a state in which they were counted as they arrived."""
        if stream := self.streams.get(AT_CLOSE):
            for each in self.scorers.values():
                each.signal.detectors[0].skip_crashes(stream.clock.now - seconds, stream.clock.now)

    def accept(self, incident_id: str, at: float) -> None:
        """Takes the present levels of the incident, and of the others in its event, as healthy."""
        if accepted := self.incidents.get(incident_id):
            for incident in [each for each in self.incidents.values() if each.event == accepted.event]:
                self._end(incident.id, at, "accepted")

    def report(self) -> list[Incident]:
        """The open incidents with their present levels, and those resolved since the last report."""
        for signal in self._signals():
            self._note_levels(signal)
        resolved, self.resolved = self.resolved, []
        return [*resolved, *self.incidents.values()]

    def baselines(self) -> dict[str, float]:
        found = {name: self.scorers[key].signal.detectors[0].baseline for name, key in self.latest.items()}
        return {name: level for name, level in found.items() if level is not None}

    def _note_levels(self, signal: Signal) -> None:
        if signal.incident is None:
            return
        for detector in signal.detectors:
            if (current := detector.current) is not None and (worst := detector.worst) is not None:
                incident = self.incidents[signal.incident]
                if (level := signal.corrected_level()) is not None:
                    current = worst = level
                incident.current, incident.worst = current, worst
                return

    def _signals(self) -> list[Signal]:
        return [*(each.signal for each in self.scorers.values()), *self.drifts.values()]

    def _note_version(self, score: Score) -> None:
        for retired in note_version(score, self.scorers, self.latest):
            clock = max(stream.clock.now for stream in self.streams.values())
            self._resolve(retired.signal, clock, "scorer_changed")

    def _turn(
        self,
        sensitivity: Sensitivity,
        stream_name: str,
        measures: Mapping[str, float],
        session_id: str | None,
        ended_at: float | None,
        arrived_at: float,
        wording: Wording | None = None,
    ) -> float:
        if (stream := self.streams.get(stream_name)) is None:
            stream = self.streams[stream_name] = Conversations()
        gap_s = sensitivity.conversation_gap
        at = stream.clock.date(ended_at, arrived_at, gap_s)
        self._count(sensitivity, stream_name, stream.add(session_id, at, measures, gap_s, wording))
        return at

    def _unlearn(self, stream_name: str) -> None:
        for each in self.scorers.values():
            is_fed = stream_name == (each.scorer if each.scorer in self.streams else AT_CLOSE)
            if is_fed and each.signal.incident is None:
                each.signal.relearn()
        if stream_name == AT_CLOSE:
            self._unlearn_behaviour()
            if not self.voice.incidents:
                self.voice = Voice()

    def _count(
        self, sensitivity: Sensitivity, stream_name: str, conversations: Iterable[OpenConversation]
    ) -> None:
        if self.streams[stream_name].misjudged:
            self.streams[stream_name].misjudged = False
            self._unlearn(stream_name)
        # Of the false alarms that its slices leave, half go to the agent's scorers and half to its behaviour.
        allowance = sensitivity.false_alarms_per_month * (1 - SLICES_SHARE) / (2 if sensitivity.drift else 1)
        for conversation in conversations:
            at, tallies = conversation.first_at, conversation.tallies
            shortfalls, is_late = {}, _LATE in tallies and tallies[_LATE][0] == conversation.turns
            for key, each in self.scorers.items():
                if (tally := tallies.get(key)) is None:
                    continue
                signal = each.signal
                if tally[1] < tally[0]:
                    shortfalls[each.scorer] = 1 - tally[1] / tally[0]
                observation = min(1.0, tally[1] / tally[0]), at, int(tally[0]), tally[1]
                if signal.incident and self.likeness.withholds(signal.incident):
                    signal.detectors[0].set_aside(*observation)
                    continue
                if signal.is_due_for_tuning:
                    signal.tune(at, allowance / len(self.latest), sensitivity.min_drop)
                changed = signal.observe(*observation, is_late)
                if changed or signal.incident:
                    self._update(signal, changed, conversation, "degradation", each.scorer, each.version)
            if stream_name == AT_CLOSE:
                self.likeness.note(conversation, shortfalls, self.incidents.values())
                if sensitivity.drift:
                    self._count_behaviour(conversation, allowance / SIGNALS)
                if conversation.wordings:
                    self._count_text(conversation, allowance / SIGNALS, sensitivity.drift)

    def _count_text(self, conversation: OpenConversation, allowance: float, drift: bool) -> None:
        at = conversation.first_at
        self.voice.observe(at, conversation.wordings, allowance, drift)
        self.voice.report(self, conversation.last_at)
        for incident in [self.incidents[key] for key in self.voice.incidents.values()]:
            if incident.kind == "drift" and at - incident.opened_at > USUAL_AFTER_S:
                self._end(incident.id, at, "became_usual")

    def _count_behaviour(self, conversation: OpenConversation, allowance: float) -> None:
        at = conversation.first_at
        for name, signal, changed in self._observe_behaviour(conversation, allowance):
            self._update(signal, changed, conversation, "drift", name)
            if signal.incident and at - self.incidents[signal.incident].opened_at > USUAL_AFTER_S:
                self._end(signal.incident, at, "became_usual")

    def _update(
        self,
        signal: Signal,
        changed: Detector | None,
        conversation: OpenConversation,
        kind: Kind,
        name: str,
        version: str = "",
    ) -> None:
        at = conversation.last_at
        if changed is None:
            if signal.incident is not None and signal.recovered_from is not None:
                incident = self.incidents[signal.incident]
                incident.current = incident.worst = signal.recovered_from
            self._resolve(signal, at, "recovered")
        elif signal.incident is None:
            baseline, current, started_at = changed.baseline, changed.current, changed.changed_at
            assert baseline is not None and current is not None and started_at is not None
            if kind == "degradation" and self.canaries.explains(name, baseline):
                return
            signal.incident = self.open(
                kind, name, version=version, baseline=baseline, current=current, started_at=started_at, at=at
            ).id

    def _resolve(self, signal: Signal, at: float, resolution: Resolution) -> None:
        if signal.incident is not None:
            self._end(signal.incident, at, resolution)

    def _end(self, incident_id: str, at: float, resolution: Resolution) -> None:
        """Resolves an incident, and tells whatever opened it."""
        was_held = self.incidents[incident_id].stays_open_because is not None
        for signal in self._signals():
            if signal.incident == incident_id:
                self._note_levels(signal)
                signal.incident = None
                if resolution == "accepted" and was_held and not signal.detectors[0].knows_level_aside:
                    signal.detectors[0].dismiss()  # its level is that of runs which no longer come
                elif resolution in ("accepted", "became_usual"):
                    signal.accept()
        incident = self.resolve(incident_id, at, resolution)
        self.voice.release(incident)
        self.canaries.release(incident)
