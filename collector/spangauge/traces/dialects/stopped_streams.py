"""In some frameworks, a user's stop button and a timeout leave the same spans. Only their times differ."""

import math

from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.step import Step
from spangauge.traces.otlp.records import Span

_PATIENCE_NS = 25 * 10**9
"""Just under the usual timeouts of gateways, whose clocks start before the run's."""
_ROUND_SECONDS = (1, 5, 30)
_DEADLINE_SLACK = 0.005
"""As a share of the round number. By chance, about one run in 40 ends that close to a multiple of one."""


def may_be_a_stopped_stream(cancelled: Step, root: Span, own: list[Step]) -> bool:
    span = cancelled.span
    if cancelled.kind != "model" or span.end_ns - span.start_ns >= _PATIENCE_NS or _met_a_deadline(root):
        return False
    framework = framework_of(span)
    return framework is not None and framework.may_have_streamed(cancelled, own)


def _met_a_deadline(root: Span) -> bool:
    """Timeouts are set to round numbers, and a person stops a stream at any moment."""
    lasted = (root.end_ns - root.start_ns) / 1e9
    return any(
        lasted > unit / 2 and abs(math.remainder(lasted, unit)) < unit * _DEADLINE_SLACK
        for unit in _ROUND_SECONDS
    )
