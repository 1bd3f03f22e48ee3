"""Which tools really run in an evaluation, and the recorded result that answers any other call."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from spangauge.datasets import Case, ToolResponse, Turn
from spangauge_scorers import ToolCall
from spangauge_scorers.leaks.placeholders import stands_for


class Recordings:
    """The tool results of some cases. A call needs one with the same tool and arguments."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_tool: defaultdict[str, list[tuple[Case, Turn, ToolResponse]]] = defaultdict(list)
        for case in cases:
            for turn in case.turns:
                for recorded in turn.tool_responses:
                    self._by_tool[recorded.name].append((case, turn, recorded))

    def __bool__(self) -> bool:
        return bool(self._by_tool)

    @property
    def names(self) -> set[str]:
        return set(self._by_tool)

    def find(self, case: Case, turn: Turn, call: ToolCall, repeats: int) -> ToolResponse | None:
        """`repeats` counts the same calls earlier in the turn, so that a retry gets the retry's result."""
        if case.gate and any(each.matches(call) for each in case.gate.lost_calls):
            return None
        namesakes = [each for each in turn.tool_responses if each.name == call.name]
        own = [each for each in namesakes if each.args == call.args]
        # The agent may hold a secret of its own, which the recording has as a placeholder.
        own = own or [each for each in namesakes if stands_for(each.args, call.args)]
        if own := own or [each for each in namesakes if each.args is None]:
            return own[min(repeats, len(own) - 1)]
        # A fixed agent makes calls that the failing run never made. The last result is the one after retries.
        others = [
            ((other is case, other.state == case.state, its_turn.input == turn.input, position), recorded)
            for position, (other, its_turn, recorded) in enumerate(self._by_tool.get(call.name, ()))
            if stands_for(recorded.args, call.args)
        ]
        return max(others, key=lambda each: each[0])[1] if others else None


RealTools = bool | str | Collection[str] | None
"""All, none, or those named. None is all if there are no recordings, and otherwise none."""


@dataclass(frozen=True)
class Replay:
    recordings: Recordings
    real: frozenset[str]
    """The tools that run all the same."""


def replay_for(recordings: Recordings, real_tools: RealTools) -> Replay | None:
    """None if every tool really runs."""
    if real_tools is True or (real_tools is None and not recordings):
        return None
    return Replay(recordings, frozenset([real_tools] if isinstance(real_tools, str) else real_tools or ()))


def notice_of(replay: Replay | None, real_tools: RealTools) -> str | None:
    """The warning of what will really run."""
    if replay is None:
        why = "as you asked" if real_tools else "since the cases hold no recorded tool results"
        return f"The agent's tools will really run, {why}."
    if real := sorted(replay.real):
        return f"These will really run: {', '.join(real)}. Other tool calls are answered from recordings."
    return None
