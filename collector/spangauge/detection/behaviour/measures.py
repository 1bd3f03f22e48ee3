"""The numbers about a run, other than scores. Detection, causes, comparison and metrics all read these."""

from collections.abc import Callable
from typing import NamedTuple

from spangauge_scorers import Run


class Measure(NamedTuple):
    title: str
    """What the mean is called on a page."""
    format: str
    of: Callable[[Run], float | None]
    """None if the run cannot show it, as when spans were lost."""
    least_typical: float | None = None
    """Makes it a drift signal. A change is judged against the agent's typical size, or this if it is more."""
    is_compared: bool = False
    """Whether versions are compared on it. Less is better."""
    is_share: bool = False
    """Makes it a drift signal that is watched as it is, with no typical size."""


def tokens_by_direction(run: Run) -> dict[str, int]:
    """What was reported. For a run that lost spans, that is a lower bound."""
    counts, read, written = {}, run.usage.input_tokens, run.usage.output_tokens
    if read is not None and read >= 0:
        counts["input"] = read
    if written is not None and written >= 0:
        counts["output"] = written
    return counts


def is_whole(run: Run) -> bool:
    return run.complete and not run.partial


def _steps(run: Run) -> int | None:
    return run.steps if is_whole(run) else None


def _answer_length(run: Run) -> int | None:
    return None if run.output is None else len(run.output)


def _tokens(run: Run) -> int | None:
    read, written = run.usage.input_tokens, run.usage.output_tokens
    if read is None or written is None or read < 0 or written < 0:
        return None
    return read + written if is_whole(run) and not run.usage_partial else None


def _cost(run: Run) -> float | None:
    return run.cost_usd if is_whole(run) else None


def _latency(run: Run) -> float | None:
    """Without its root, a run's duration is only a lower bound."""
    return run.duration_s if run.complete and run.duration_s is not None and run.duration_s >= 0 else None


def _crashed(run: Run) -> float | None:
    return float(run.error is not None) if run.complete else None


def _unanswered(run: Run) -> float | None:
    """`completion` skips such a run, so a wave of step limits or hangs leaves every score as it was."""
    if run.status != "ok" or run.guardrail is not None or run.limit is not None:
        return None
    return float(run.output is None and not run.answer_unseen)


# Drift signals are stored by position, so a new one goes last.
MEASURES = {
    "error_rate": Measure("Error rate", ".1%", _crashed, is_compared=True),
    "steps": Measure("Model calls per run", ",.2f", _steps, least_typical=1),
    "answer_length": Measure("Characters per answer", ",.0f", _answer_length, least_typical=1),
    "tokens": Measure("Tokens per run", ",.0f", _tokens, least_typical=1, is_compared=True),
    "latency": Measure("Seconds per run", ",.2f", _latency, least_typical=0.5, is_compared=True),
    "cost": Measure("Dollars per run", ",.5f", _cost, least_typical=1e-5, is_compared=True),
    "unanswered": Measure("Share of runs that end with no answer", ".1%", _unanswered, is_share=True),
}
SIZES = {name: each.least_typical for name, each in MEASURES.items() if each.least_typical or each.is_share}
"""The measures that are drift signals, each with its least typical size. A share has none."""
