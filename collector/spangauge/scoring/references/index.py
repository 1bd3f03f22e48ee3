"""The turns of the reference files, by their input and by the id of their case."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from spangauge.datasets import Case
from spangauge.scoring.references.found import FoundReference
from spangauge_scorers import Message, Run
from spangauge_scorers.core.expectations import ACTUAL_CALLS, EXPECTED_CALLS, EXPECTED_RESPONSE
from spangauge_scorers.core.showing import listed

Conversation = tuple[str, ...]
"""What the user said in each turn, normalised. The agent's words are left out, for they vary."""

# Korean is written with and without spaces, so they all go, except that seats "1 2" are not seat "12".
_SPACE_BETWEEN_DIGITS = re.compile(r" (?=\d)(?<=\d )")


def normalise(text: str) -> str:
    """The text without differences of case, spacing and Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return _SPACE_BETWEEN_DIGITS.sub("\t", " ".join(folded.split())).replace(" ", "").replace("\t", " ")


@dataclass(frozen=True)
class ReferenceTurn:
    """One turn of one case."""

    source: str
    agent: str | None
    text: str
    input: str
    earlier: Conversation
    expectations: dict[str, Any]

    @property
    def note(self) -> str:
        return f"Reference: {self.source}."

    @cached_property
    def finding(self) -> FoundReference:
        return FoundReference(self.expectations, dict.fromkeys(self.expectations, self.note))


class CaseIndex:
    def __init__(self) -> None:
        self._by_input: dict[str, list[ReferenceTurn]] = defaultdict(list)
        self._by_case: dict[str, list[ReferenceTurn]] = defaultdict(list)

    def add(self, case: Case, file_name: str, agent: str | None) -> None:
        earlier = _user_turns(case.history)
        for number, turn in enumerate(case.turns, 1):
            position = f"turn {number} of " if len(case.turns) > 1 else ""
            # A row's recorded calls are those of another run, and must not stand in for this one's.
            expectations = {key: value for key, value in turn.expectations.items() if key != ACTUAL_CALLS}
            source, said = f"{position}case {case.id!r} in {file_name}", normalise(turn.input)
            entry = ReferenceTurn(source, agent, turn.input, said, earlier, expectations)
            self._by_case[case.id].append(entry)
            if said:
                self._by_input[said].append(entry)
                earlier = (*earlier, said)

    def by_id(self, case_id: str, run: Run) -> FoundReference | None:
        """The turn of the named case that the run is at, or None if the agent has no such case."""
        entries = _for_agent(self._by_case.get(case_id, ()), run.agent)
        if len(entries) <= 1:
            return _agreed(entries) if entries else None
        said = normalise(run.input or "")
        same_input = [entry for entry in entries if entry.input == said]
        entries = same_input or entries
        if run.history is not None:
            position = len(_user_turns(run.history))
            entries = [entry for entry in entries if len(entry.earlier) == position] or same_input
        if not entries:
            return _nothing(f"Case {case_id!r} has no turn with this input or at this position.")
        return _agreed(entries)

    def by_input(self, run: Run) -> FoundReference | None:
        if not self._by_input:
            return None
        if run.input is None:
            return _nothing("The input was not captured, so no case could be matched.")
        entries = _for_agent(self._by_input.get(normalise(run.input), ()), run.agent)
        if not entries:
            return None
        if run.history is None:
            # The turn number is unknown. A case's first turn matches unless a later turn disagrees.
            if any(not entry.earlier for entry in entries):
                return _agreed(entries)
            return _nothing(f"The input is that of {entries[0].source}, but the earlier turns are unknown.")
        earlier = _user_turns(run.history) if run.history else ()
        if fitting := [entry for entry in entries if entry.earlier == earlier]:
            return _agreed(fitting)
        return _nothing(f"The input is that of {entries[0].source}, but the earlier turns differ.")

    def ambiguities(self) -> Iterator[tuple[str, FoundReference]]:
        """Each input on which cases disagree although their earlier turns are the same."""
        for entries in self._by_input.values():
            groups: dict[Conversation, list[ReferenceTurn]] = defaultdict(list)
            for entry in entries:
                groups[entry.earlier].append(entry)
            for group in groups.values():
                for agent in dict.fromkeys(entry.agent for entry in group):
                    if (finding := _agreed(_for_agent(group, agent))).ambiguous:
                        yield group[0].text, finding


def _user_turns(messages: Iterable[Message]) -> Conversation:
    texts = (normalise(message.text or "") for message in messages if message.role == "user")
    return tuple(filter(None, texts))


def _for_agent(entries: Iterable[ReferenceTurn], agent: str | None) -> list[ReferenceTurn]:
    return [entry for entry in entries if entry.agent is None or entry.agent == agent]


def _nothing(why: str) -> FoundReference:
    return FoundReference(notes={EXPECTED_CALLS: why, EXPECTED_RESPONSE: why})


def _agreed(entries: Sequence[ReferenceTurn]) -> FoundReference:
    """Key by key, what the entries agree on. One that is silent on a key does not disagree."""
    if len(entries) == 1:
        return entries[0].finding
    values, notes, ambiguous = {}, {}, []
    for key in dict.fromkeys(key for entry in entries for key in entry.expectations):
        first, *others = (entry for entry in entries if key in entry.expectations)
        dissenting = [entry.source for entry in others if entry.expectations[key] != first.expectations[key]]
        if dissenting:
            ambiguous.append(key)
            notes[key] = f"These disagree on {key}: {listed([first.source, *dissenting], limit=4)}."
        else:
            values[key] = first.expectations[key]
            notes[key] = first.note
    return FoundReference(values, notes, tuple(ambiguous))
