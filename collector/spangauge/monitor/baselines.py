"""What the monitor has learned, read from its saved state, so that any process can show it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from spangauge.base.metrics.labels import OTHER_AGENTS, AgentKey
from spangauge.detection.series.detector import Detector
from spangauge.detection.versions import Versioned
from spangauge.monitor.agent import row_key
from spangauge.store import Database
from spangauge.store.incidents import Feed
from spangauge.store.runs import Glance


class _Watch(msgspec.Struct):
    scorers: dict[str, msgspec.Raw] = {}
    latest: dict[str, str] = {}


class _State(msgspec.Struct):
    """The part of an `AgentState` that is wanted here. Skipping the rest is far quicker than decoding it."""

    watch: _Watch


def learned_detectors(database: Database, key: AgentKey) -> dict[str, Detector]:
    """By scorer, those of an agent that have a baseline."""
    saved = Feed(database).state_of(row_key(key))
    return dict(_learned(saved)) if saved else {}


def agents_with_baseline(database: Database) -> set[AgentKey]:
    """The agents that are watched now, and have a baseline for at least one scorer."""
    saved = Feed(database).saved_state()
    return {msgspec.json.decode(key, type=AgentKey) for key, body in saved.items() if any(_learned(body))}


def unwatched_agents(database: Database, agents: Sequence[Glance]) -> set[AgentKey]:
    """Those that have no place while runs are being pooled, or that lost it after their last run."""
    parked_at = Feed(database).parked_times()
    is_full = parked_at.get(row_key(OTHER_AGENTS), 0.0) is None
    return {OTHER_AGENTS} | {
        each.key
        for each in agents
        if (at := parked_at.get(row_key(each.key), 0.0)) is not None
        and (is_full or at > (each.last_run_at or 0))
    }


def _learned(saved: bytes) -> Iterator[tuple[str, Detector]]:
    with suppress(msgspec.DecodeError):  # the monitor reports damaged state, and learns anew
        watch = msgspec.msgpack.decode(saved, type=_State).watch
        for scorer, key in watch.latest.items():
            detector = msgspec.msgpack.decode(watch.scorers[key], type=Versioned).signal.detectors[0]
            if detector.baseline is not None:
                yield scorer, detector
