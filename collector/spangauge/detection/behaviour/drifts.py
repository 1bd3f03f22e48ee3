"""The signals of one agent's behaviour: sampled while it is busy, and packed while it is idle."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from spangauge.detection.behaviour.behaviour import Behaviour
from spangauge.detection.behaviour.conversations import OpenConversation
from spangauge.detection.incidents.ledger import Ledger
from spangauge.detection.series.correction import Correction, Value, When
from spangauge.detection.series.detector import Detector
from spangauge.detection.series.signal import Signal

DRIFT_BURST, DRIFT_PER_S = 5000.0, 2.0
"""Behaviour is sampled beyond this many conversations, and this many more each second."""


class DriftWatch(Ledger, msgspec.Struct):
    """A base of `Watch` and not a field of it, because saved states have these fields at their top level."""

    behaviour: Behaviour = msgspec.field(default_factory=Behaviour)
    drifts: dict[str, Signal] = {}
    drift_credit: float = DRIFT_BURST
    drift_credited_at: float = 0.0
    packed_drifts: bytes = b""
    """While the agent is idle, this holds `drifts`, which keeps only their names."""

    def pack(self) -> None:
        """Shrinks an idle agent's largest state to a sixth, until its next conversation."""
        if self.drifts and not self.packed_drifts and not self.incidents:
            self.packed_drifts = zlib.compress(msgspec.msgpack.encode(self.drifts), 1)
            self.drifts = {name: Signal([]) for name in self.drifts}

    def correct_behaviour(
        self, runs: Sequence[tuple[When, Mapping[str, float], Mapping[str, float]]]
    ) -> None:
        """Takes the old and the new measures of runs that were observations of their own."""
        if self.drift_credit < DRIFT_BURST / 2:  # behaviour may have been sampled, and these runs left out
            return
        by_signal: dict[str, list[Correction]] = defaultdict(list)
        for when, *measures in runs:
            old, new = (
                {e.signal: Value(e.value, e.weight, e.total) for e in self.behaviour.reread(each)}
                for each in measures
            )
            for name in old:
                if name in self.drifts and old[name] != new.get(name):
                    by_signal[name].append(Correction(when, old[name], new.get(name)))
        if by_signal and self.packed_drifts:
            self._unpack()
        for name, corrections in by_signal.items():
            self.drifts[name].correct(corrections)

    def _unpack(self) -> None:
        self.drifts = msgspec.msgpack.decode(zlib.decompress(self.packed_drifts), type=dict[str, Signal])
        self.packed_drifts = b""

    def _observe_behaviour(
        self, conversation: OpenConversation, allowance: float
    ) -> Iterator[tuple[str, Signal, Detector | None]]:
        """Yields each signal that has changed or has an incident, with the detector that sees a change."""
        at = conversation.first_at
        if not self._take_credit(at):
            return
        if self.packed_drifts:
            self._unpack()
        for name, value, weight, total, min_change in self.behaviour.readings(conversation.tallies):
            if (signal := self.drifts.get(name)) is None:
                signal = self.drifts[name] = Signal.watching(2)
            if signal.is_due_for_tuning:
                signal.tune(at, allowance, min_change)
            changed = signal.observe(value, at, weight, total)
            if changed or signal.incident:
                yield name, signal, changed

    def _take_credit(self, at: float) -> bool:
        if at > self.drift_credited_at:
            earned = (at - self.drift_credited_at) * DRIFT_PER_S
            self.drift_credit, self.drift_credited_at = min(DRIFT_BURST, self.drift_credit + earned), at
        if self.drift_credit < 1:
            return False
        self.drift_credit -= 1
        return True

    def _drop_drifts(self) -> None:
        self.drifts, self.packed_drifts = {}, b""

    def _unlearn_behaviour(self) -> None:
        """Unless an open incident rests on it."""
        if not any(each.incident for each in self.drifts.values()):
            self.behaviour = Behaviour()
            self._drop_drifts()
