"""Samples two versions' runs, and measures each scorer and measure on both."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np

from spangauge.base.clock import service_time
from spangauge.base.stats.intervals import Series, Value
from spangauge.base.stats.matched import contrast
from spangauge.base.stats.means import Numbers, number_sessions
from spangauge.detection.behaviour.measures import MEASURES
from spangauge.monitor.causes.verdicts import DEFAULT_MARGIN, ComparisonRow, Terms, judged
from spangauge.store import Connection
from spangauge.store.outcomes import Ripe, ripe_outcomes
from spangauge.store.runs import VersionRuns, figures_of, sampled_scores, scores_of, version_runs

RISK = 0.05
"""That any interval of a comparison is ever wrong."""
SMALLEST_SAMPLE, LARGEST_SAMPLE = 3000, 30_000
KEPT_COVERAGE = 0.8
RARELY = 0.05

_NOTHING = Series.of([])


class VersionSample(NamedTuple):
    runs: Series
    """Its values mean nothing."""
    seqs: list[int]
    """Those of `runs`, in the same order."""
    scores: dict[str, dict[str, Series]]
    """By scorer and its version, the latest version first."""
    scored: dict[str, set[int]]
    """By scorer, the `seq` of the runs that it passed or failed."""
    rare: set[str]
    """The scorers that skip nearly every run that they are given."""
    measures: dict[str, Series]
    paused: set[int]
    """The `seq` of the runs whose answer is in the run that resumes them."""


def sample_size(terms: Terms) -> int:
    """Enough to show that two equal versions are within the margin."""
    return min(LARGEST_SAMPLE, max(SMALLEST_SAMPLE, round(12 / (terms.margin or DEFAULT_MARGIN) ** 2)))


def measure_rows(
    connection: Connection,
    a: VersionRuns,
    b: VersionRuns,
    starts: Sequence[Mapping[int, float]],
    terms: Terms,
    by_time: bool,
) -> list[ComparisonRow]:
    """`starts` has the `sampled_runs` of each version."""
    size = sample_size(terms)
    one, other = (_sample(connection, *each, size) for each in zip((a, b), starts, strict=True))
    ripening = ripe_outcomes(connection, a.scope, service_time())
    for name, ripe in ripening.items():
        found_ripe = [_ripe_values(connection, version, name, ripe, by_time) for version in (a, b)]
        if any(found_ripe) or name in one.scores or name in other.scores:
            one.scores[name], other.scores[name] = ({"": values} for values in found_ripe)
    pairs = [*_scorer_pairs(one, other, terms)]
    pairs += [(name, name, one.measures[name], other.measures[name]) for name in one.measures]
    # Each time that the traffic doubles past the sample's size, half of the sample is new: a further look.
    risk = RISK / len(pairs) / (1 + math.log2(max(1.0, min(a.count, b.count) / size)))
    rows = []
    for name, kind, values_a, values_b in pairs:
        found = contrast(values_a, values_b, kind in ("scorer", "error_rate"), risk, by_time)
        row = ComparisonRow(*msgspec.structs.astuple(found), name=name, kind=kind)
        if kind == "scorer":
            row.coverage = None if name in ripening else _lost_coverage(name, one, other, terms, by_time)
            is_rare = name in one.rare and (name in other.rare or not other.scored[name])
            row.decides = bool(one.scores[name]) and not is_rare
            row = judged(row, terms)
            row.decides |= row.verdict == "worse" and not terms.scorers
        rows.append(row if kind == "scorer" else judged(row, terms))
    return rows


def _sample(
    connection: Connection, version: VersionRuns, starts: Mapping[int, float], size: int
) -> VersionSample:
    figures = figures_of(connection, list(starts))
    seqs = [seq for seq in starts if seq in figures]
    found, times = [figures[seq] for seq in seqs], np.array([starts[seq] for seq in seqs], dtype=float)
    runs = Series(number_sessions([run.session_id for run in found]), times, times)
    compared = {name: each.of for name, each in MEASURES.items() if each.is_compared}
    measures = {name: _known(runs, np.array(list(map(of, found)), float)) for name, of in compared.items()}

    places = {seq: place for place, seq in enumerate(seqs)}
    series: dict[tuple[str, str], Series] = {}
    scored: dict[str, set[int]] = defaultdict(set)
    given: Counter[str] = Counter()
    for scorer, scorer_version, its_seqs, its_scores in scores_of(connection, seqs):
        values = np.full(len(seqs), np.nan)
        values[list(map(places.__getitem__, its_seqs))] = np.array(its_scores, float)
        series[scorer, scorer_version] = _known(runs, values)
        scored[scorer].update(compress(seqs, (~np.isnan(values)).tolist()))
        given[scorer] += len(its_seqs)
    # A judge sees few runs, so its scores are looked for among more.
    if version.count > size and (sparse := {name for name in given if given[name] < size / 5}):
        further: dict[tuple[str, str], list[Value]] = defaultdict(list)
        given = Counter({name: count for name, count in given.items() if name not in sparse})
        for each in sampled_scores(connection, version, max(size, LARGEST_SAMPLE), sparse):
            given[each.scorer] += 1
            if each.score is not None:
                value = Value(each.session_id, each.score, each.started_at)
                further[each.scorer, each.scorer_version].append(value)
                scored[each.scorer].add(each.seq)
        series |= {key: Series.of(values) for key, values in further.items()}
    scores: dict[str, dict[str, Series]] = defaultdict(dict)
    for key in sorted((key for key in series if series[key]), key=lambda key: -series[key].times.max()):
        scores[key[0]][key[1]] = series[key]
    rare = {name for name, count in given.items() if len(scored[name]) < RARELY * count}
    paused = {seq for seq in seqs if figures[seq].paused}
    return VersionSample(runs, seqs, scores, scored, rare, measures, paused)


def _known(runs: Series, values: Numbers) -> Series:
    """Takes a value for each run, and leaves out the runs where it is NaN."""
    is_known = ~np.isnan(values)
    return Series(runs.sessions[is_known], values[is_known], runs.times[is_known])


def _ripe_values(connection: Connection, among: VersionRuns, name: str, ripe: Ripe, by_time: bool) -> Series:
    """Every run that counts has had the same time to hear its news, whichever version it is of."""
    since, until = among.since if by_time else -math.inf, min(among.until, ripe.until)
    aged = version_runs(connection, among.scope, among.version, since, until, LARGEST_SAMPLE)
    found = sampled_scores(connection, aged, LARGEST_SAMPLE, [name])
    counted = (each for each in found if each.seq not in ripe.overdue)
    return Series.of([Value(e.session_id, e.score, e.started_at) for e in counted if e.score is not None])


def _scorer_pairs(
    a: VersionSample, b: VersionSample, terms: Terms
) -> Iterator[tuple[str, str, Series, Series]]:
    """Only scores of one scorer version can be compared: the latest that saw both sides, if any did."""
    for name in sorted({*a.scores, *b.scores, *terms.scorers}):
        of_a, of_b = a.scores[name], b.scores[name]
        version = next(iter([*(each for each in of_b if each in of_a), *of_b, *of_a]), "")
        yield name, "scorer", of_a.get(version, _NOTHING), of_b.get(version, _NOTHING)


def _lost_coverage(
    scorer: str, a: VersionSample, b: VersionSample, terms: Terms, by_time: bool
) -> tuple[float, float] | None:
    """A version that hides its content, or stops calling a tool, passes what is left."""
    if b.scored[scorer].issuperset(b.seqs):
        return None
    seen = []
    for side in (a, b):
        shares = [math.nan if seq in side.paused else seq in side.scored[scorer] for seq in side.seqs]
        seen.append(_known(side.runs, np.array(shares, float)))
    found = contrast(seen[0], seen[1], True, RISK, by_time)
    if not (found.a and found.b and found.difference) or (found.difference.upper or 0) >= 0:
        return None
    # What `completion` skips may have hung or run out of steps, so it is held to the margin of a failure.
    kept = 1 - (terms.margin or DEFAULT_MARGIN) if scorer == "completion" else KEPT_COVERAGE
    return (found.a.value, found.b.value) if found.b.value < kept * found.a.value else None
