"""What a run must have for its score to mean something: an attempt, its tools, and captured evidence."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from spangauge.base.metrics.labels import label_value
from spangauge.detection.behaviour.behaviour import TOOL, TOOL_USE
from spangauge.detection.behaviour.conversations import OpenConversation
from spangauge_scorers import Feedback, Run

REFUSAL_SCORER = "refusal"
GAP = " gap "
"""Starts the key of a gap in a conversation's tallies. Runs mostly have none, so gaps are what is noted."""
NO_ATTEMPT = GAP + "attempt"
RUN_GAPS = {
    "attempt": "decline to help or give a canned answer",
    "answer": "have no answer, or it is not captured",
    "request": "do not capture the request",
    "context": "do not capture all that the model was given",
}
TOOL_GAPS = ("arguments", "results")
EMPTY, UNSEEN = "empty", "unseen"
"""Two ways to have no answer. An empty answer looks like any other once its text is not captured."""

Marks = Mapping[str, float]
"""How much of a conversation called each tool and had each gap, from 0 to 1. Or a sum of those."""


def gaps_of(run: Run, feedback: Iterable[Feedback]) -> list[str]:
    gaps = []
    for each in feedback:
        if each.name == REFUSAL_SCORER and each.value == "no":
            gaps.append("attempt")
    if not run.output:
        gaps.append("answer")
    if run.answer_unseen:
        gaps.append(UNSEEN)
    elif run.output is not None and not run.output.strip():
        gaps.append(EMPTY)
    if run.input is None:
        gaps.append("request")
    if run.answer_gap is not None:
        gaps.append("context")
    for call in run.all_tool_calls():
        if call.args is None:
            gaps.append(f"arguments {call.name}")
        if not (call.result_captured or call.failed):
            gaps.append(f"results {call.name}")
    return gaps and list(dict.fromkeys(gaps))


def marks_of(conversation: OpenConversation) -> dict[str, float]:
    marks, tallies = {}, conversation.tallies
    for key, (turns, total) in tallies.items():
        if key.startswith(GAP):
            tool = key.removeprefix(GAP).partition(" ")[2]
            if not tool:
                marks[key] = turns / conversation.turns
            elif called := tallies.get(TOOL + tool):
                marks[key] = min(1.0, turns / called[0])
        elif total and key.startswith((TOOL, TOOL_USE)):
            marks[key] = 1.0
    return marks


class Trait(NamedTuple):
    """Having `mark` (if there is one) without having `gap` (if there is one)."""

    mark: str
    gap: str

    def amount(self, marks: Marks, conversations: float = 1.0) -> float:
        return max(
            0.0, (marks.get(self.mark, 0.0) if self.mark else conversations) - marks.get(self.gap, 0.0)
        )

    @property
    def absence(self) -> str:
        """Ends a sentence that starts "The latest runs"."""
        gap, tool = self.gap.removeprefix(GAP).partition(" ")[0], label_value(self.mark.removeprefix(TOOL))
        if not self.mark:
            return "do not capture the answer" if gap == UNSEEN else RUN_GAPS[gap]
        if self.mark == TOOL_USE:
            return "seldom or never call a tool"
        return f"do not capture the {gap} of {tool}" if gap else f"seldom or never call {tool}"


def traits_among(marks: Marks, often: float) -> Iterator[Trait]:
    """Those whose absence explains the others' come first. `often` is the least amount that matters."""
    tools = [key for key in marks if key.startswith(TOOL)]
    yield from (Trait("", GAP + gap) for gap in RUN_GAPS)
    if marks.get(GAP + EMPTY, 0.0) >= often:
        yield Trait("", GAP + UNSEEN)
    yield from (Trait(key, "") for key in (*tools, TOOL_USE))
    yield from (Trait(key, f"{GAP}{gap} {key.removeprefix(TOOL)}") for key in tools for gap in TOOL_GAPS)
