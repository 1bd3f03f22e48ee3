"""Which of a run's tool calls were made in parallel, and so neither retry nor repeat one another."""

from collections.abc import Iterator, Sequence

from spangauge_scorers.core.run import ToolCall


def with_batches(calls: Sequence[ToolCall]) -> Iterator[tuple[ToolCall, object]]:
    """Each call, inner agents' too, with a key that parallel calls share: those are not retries."""
    for call in calls:
        yield call, (object() if call.step is None else (id(calls), call.step))
        if call.children:
            yield from with_batches(call.children)


def is_retried(call: ToolCall, batch: object, later: dict[object, ToolCall]) -> bool:
    """Whether one of the later calls, given by their batches, was not made in parallel with this one."""
    return any(key != batch and not side_by_side(call, other) for key, other in reversed(later.items()))


def side_by_side(call: ToolCall, other: ToolCall) -> bool:
    """Whether they are in different branches of one fork."""
    for at, (mine, theirs) in enumerate(zip(call.branch or (), other.branch or (), strict=False)):
        if mine != theirs:
            return at % 2 == 1
    return False
