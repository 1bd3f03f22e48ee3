"""What an incident's export demands of a fix. Each case has its own share, so sets can be cut and joined."""

import hashlib
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any, Literal

import msgspec

from spangauge_scorers import Run, ToolCall
from spangauge_scorers.leaks.placeholders import MARK, PLACEHOLDER, stands_for

Level = Annotated[float, msgspec.Meta(ge=0, le=1)]
_FULL_STOP = re.compile(r"[.!?](?:\s|$)")
_REACH = 80


class FallenScorer(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    baseline: Level
    fell_to: Level = 0.0
    entry: dict[str, Any] | None = None
    """As under `scorers` in a configuration. None for a user's own code, and for an outcome from outside."""
    hidden_in: Literal["answer", "run"] | None = None
    """Set if the run passes this scorer once it is redacted: where its placeholders are."""
    harmless: list[str] = []
    """Placeholders that the user allows anywhere."""
    passed_in: list[str] = []
    """Phrases with a placeholder, from answers that passed. A value may be a fault in other words."""

    def is_blind_to(self, text: str) -> bool:
        cleared = (value in self.harmless or phrase in self.passed_in for value, phrase in phrases_in(text))
        return text.count(MARK) > sum(cleared)


class LostCall(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A call that ended the failing run, by raising or never returning. Any recording would hide that."""

    name: str
    args: dict[str, Any] | None = None
    """None stands for any."""

    def matches(self, call: ToolCall) -> bool:
        return call.name == self.name and (self.args is None or stands_for(self.args, call.args))


class CaseGate(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    guard: bool = False
    """The case was healthy before the change. It is not scored, and must be handled as it was."""
    scorers: list[FallenScorer] = []
    """The scorers that fell, and that this case failed."""
    must_call: list[str] = []
    may_call: list[str] = []
    """The tools that a guard must call, and the only others that it may."""
    needs_a_call: bool = False
    may_refuse: bool = False
    old_answer: str | None = None
    """A digest of the stock answer that the incident is about, which must not be given again."""
    lost_calls: list[LostCall] = []
    too_many_steps: int | None = None
    """The steps with calls after which the run was cut off. Replay has no such limit of its own."""
    resumed: bool = False
    """It comes from a run that took up a paused turn."""

    @property
    def uses_tools(self) -> bool:
        return self.needs_a_call or bool(self.must_call or self.may_call)

    def joined(self, other: "CaseGate") -> "CaseGate":
        return msgspec.structs.replace(
            self,
            scorers=[*other.scorers, *self.scorers],
            needs_a_call=self.needs_a_call or other.needs_a_call,
            may_refuse=self.may_refuse and other.may_refuse,
            old_answer=self.old_answer or other.old_answer,
            lost_calls=[*other.lost_calls, *self.lost_calls],
            too_many_steps=self.too_many_steps or other.too_many_steps,
            resumed=self.resumed or other.resumed,
        )


def phrases_in(text: str) -> Iterator[tuple[str, str]]:
    """Each placeholder, and the same with up to two words of its sentence on either side."""
    for found in PLACEHOLDER.finditer(text):
        before = _FULL_STOP.split(text[max(0, found.start() - _REACH) : found.start()])[-1]
        after = _FULL_STOP.split(text[found.end() : found.end() + _REACH])[0]
        yield found[0], " ".join([*before.split()[-2:], found[0], *after.split()[:2]])


def steps_with_calls(run: Run) -> int:
    """Parallel calls are one step."""
    return sum(
        len(list(calls)) if step is None else 1 for step, calls in groupby(c.step for c in run.tool_calls)
    )


def answer_digest(answer: str) -> str:
    """The same whatever the letter case and spacing."""
    return hashlib.sha256(" ".join(answer.casefold().split()).encode(errors="replace")).hexdigest()[:16]
