"""What an agent's healthy runs nearly always do: the order of tools, its searches and its costs."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spangauge.detection.behaviour.measures import MEASURES
from spangauge_scorers import Run, ToolCall
from spangauge_scorers.grounding.answer_support import texts_in
from spangauge_scorers.grounding.vocabulary import words_in
from spangauge_scorers.tools.call_order import with_batches
from spangauge_scorers.tools.tool_trajectory import FRAMEWORK_CALLS

FEWEST = 20
"""The runs, or calls, that a suggestion must rest on."""
NEARLY_ALWAYS = 0.95
MOSTLY = 0.8
PASSAGE_WORDS = 20


class Order(NamedTuple):
    first: str
    then: str
    kept: int
    runs: int
    """How many runs call `then`."""


class Retrieval(NamedTuple):
    tool: str
    with_passages: int
    calls: int


class SuggestedLimit(NamedTuple):
    setting: str
    limit: int
    median: float
    high: float
    """The 99th percentile."""
    over: int
    runs: int


def is_whole(run: Run) -> bool:
    """Whether a run ended well and shows all of its turn."""
    return run.status == "ok" and not (run.partial or run.resumed or run.limit or run.guardrail)


def orders(runs: Sequence[Run]) -> list[Order]:
    """Read as `ToolPolicy` reads `before`. An order that follows from two others is left out."""
    called: Counter[str] = Counter()
    kept: Counter[tuple[str, str]] = Counter()
    for run in runs:
        batches: dict[str, object] = {}
        for call, batch in with_batches(run.tool_calls):
            if call.name not in batches and _can_be_named(call):
                kept.update((first, call.name) for first, other in batches.items() if other != batch)
                batches[call.name] = batch
        called.update(batches.keys())
    found = {
        (first, then): Order(first, then, count, called[then])
        for (first, then), count in sorted(kept.items())
        if called[then] >= FEWEST and count / called[then] >= NEARLY_ALWAYS
    }
    return [
        order
        for (first, then), order in found.items()
        if not any((first, between) in found and (between, then) in found for between in called)
    ]


def retrievals(runs: Sequence[Run]) -> list[Retrieval]:
    """Tools that take words and mostly give passages of prose, in runs that show no documents yet."""
    verdicts: dict[str, list[bool]] = defaultdict(list)
    for run in runs:
        for call in run.all_tool_calls() if run.retrieved is None else ():
            if call.result and not (call.failed or call.children) and _can_be_named(call):
                verdicts[call.name].append(_finds_passages(call))
    return [
        Retrieval(tool, sum(each), len(each))
        for tool, each in sorted(verdicts.items())
        if len(each) >= FEWEST and statistics.fmean(each) >= MOSTLY
    ]


def _finds_passages(call: ToolCall) -> bool:
    given = list(texts_in(list((call.args or {}).values())))
    # A look-up by id asks no question, and a tool that saves a text may give it back.
    asks = any(_prose_words(text) >= 2 for text in given)
    found = (text for text in texts_in(call.result) if not any(text in each for each in given))
    return asks and any(_prose_words(text) >= PASSAGE_WORDS for text in found)


def _prose_words(text: str) -> int:
    """0 for an id or for data, where few of the words stand between spaces."""
    words = [word for word in words_in(text[:2000]) if not word.isdigit()]
    spaced = sum(word.rstrip(".,;?!").isalpha() for word in text[:2000].split())
    return len(words) if not text.isascii() or spaced * 2 > len(words) else 0


def _can_be_named(call: ToolCall) -> bool:
    return can_be_written(call.name) and call.name not in FRAMEWORK_CALLS


def can_be_written(name: str | None) -> bool:
    """A configuration holds neither an empty name nor half of a surrogate pair."""
    return bool(name) and not any("\ud800" <= character <= "\udfff" for character in name or "")


_HEADROOMS = {
    "max_steps": (MEASURES["steps"], 1.5),
    "max_tokens": (MEASURES["tokens"], 1.5),
    "max_latency_s": (MEASURES["latency"], 2),  # it also varies with the provider's load
}


def limits(runs: Sequence[Run]) -> Iterator[SuggestedLimit]:
    """Some way above the 99th percentile, so that a healthy run seldom fails."""
    for setting, (measure, headroom) in _HEADROOMS.items():
        values = sorted(value for value in map(measure.of, runs) if value)
        # `Budget` skips a run that lacks any figure that it limits.
        if len(values) >= max(FEWEST, MOSTLY * len(runs)):
            high = values[math.ceil(0.99 * len(values)) - 1]
            limit = _rounded_up(high * headroom)
            over = sum(value > limit for value in values)
            yield SuggestedLimit(setting, limit, statistics.median(values), high, over, len(values))


def _rounded_up(value: float) -> int:
    """To a whole number with two significant digits."""
    unit: int = 10 ** max(0, len(str(int(value))) - 2)
    return math.ceil(value / unit) * unit
