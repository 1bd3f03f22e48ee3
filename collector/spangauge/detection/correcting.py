"""Takes the corrections of runs to wherever an agent's watch has counted them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from spangauge.detection.series.correction import Correction, Value, When
from spangauge.detection.watch import AT_CLOSE, Watch


class CorrectedRun(NamedTuple):
    when: When
    old: Mapping[str, float]
    new: Mapping[str, float]
    """By their keys in a conversation's tallies. Either is empty if the run had, or has, none of them."""
    session_id: str | None
    slices: Mapping[str, str]


def correct(watch: Watch, runs: Iterable[CorrectedRun]) -> None:
    of_scorers: dict[str, list[Correction]] = defaultdict(list)
    of_behaviour = []
    for run in runs:
        for name, (old, new) in _by_stream(watch, run).items():
            if old == new or (stream := watch.streams.get(name)) is None:
                continue
            changed = [key for key in old | new if key in watch.scorers and old.get(key) != new.get(key)]
            for key in changed:
                if key in old and (gain := new.get(key, 1.0) - old[key]) > 0:
                    watch.canaries.correct(name, watch.scorers[key].scorer, run.slices, gain, run.when.at)
            if stream.correct(run.session_id, run.when.at, old, new):
                continue
            for key in changed:
                before, after = (Value(of[key], 1, of[key]) if key in of else None for of in (old, new))
                of_scorers[key].append(Correction(run.when, before, after))
            # The behaviour of a conversation cannot be worked out from one of its turns.
            if name == AT_CLOSE and (run.session_id is None or stream.habit.single_turn):
                of_behaviour.append((run.when, old, new))
    for key, corrections in of_scorers.items():
        watch.scorers[key].signal.correct(corrections)
    watch.correct_behaviour(of_behaviour)


def _by_stream(watch: Watch, run: CorrectedRun) -> dict[str, tuple[dict[str, float], dict[str, float]]]:
    found: dict[str, tuple[dict[str, float], dict[str, float]]] = defaultdict(lambda: ({}, {}))
    for side, measures in enumerate((run.old, run.new)):
        for key, value in measures.items():
            scorer = watch.scorers[key].scorer if key in watch.scorers else AT_CLOSE
            found[scorer if scorer in watch.streams else AT_CLOSE][side][key] = value
    return found
