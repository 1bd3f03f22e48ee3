"""The `spangauge` object of an exported case: what neither ADK's format nor MLflow's has a place for."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from spangauge.base.errors import UserError
from spangauge.datasets.case import Case, ToolResponse, Turn
from spangauge.datasets.gate import CaseGate
from spangauge.datasets.shapes import at, get, get_object, get_objects, get_text, require_text

ANNEX = "spangauge"


def with_annex(case: Case, record: dict[str, Any]) -> Case:
    """Adds the record's `spangauge` object to the case. Its expectations are those of the last turn."""
    annex = get_object(record, ANNEX)
    if not annex or not case.turns:
        return case
    with at(ANNEX):
        annexes = [*get_objects(annex, "earlier_turns"), annex][-len(case.turns) :]
        annexes = [{}] * (len(case.turns) - len(annexes)) + annexes
        turns = list(map(_completed, case.turns, annexes))
        try:
            gate = msgspec.convert(get(annex, "gate"), CaseGate | None)
        except msgspec.ValidationError as error:
            raise UserError(f"gate: {error}") from None
        return replace(
            case,
            turns=turns,
            trace_id=get_text(annex, "trace_id"),
            # Writing an expectation into the file is the review.
            needs_review=bool(get(annex, "needs_review")) and not turns[-1].expectations,
            gate=gate,
            continues=bool(get(annex, "continues")),
            agent=get_text(annexes[0], "agent"),
        )


def with_turns_joined(cases: Iterable[Case]) -> list[Case]:
    """A row holds one turn, so a whole conversation is exported as several."""
    joined: list[Case] = []
    for case in cases:
        if case.continues and joined and joined[-1].gate is None:
            first = joined.pop()
            case = replace(case, turns=[*first.turns, *case.turns], history=first.history, agent=first.agent)
        joined.append(case)
    return joined


def _completed(turn: Turn, annex: dict[str, Any]) -> Turn:
    recorded = [
        ToolResponse(
            require_text(each, "name", "a tool response"),
            each.get("response"),
            args=None if each.get("args") is None else get_object(each, "args"),
        )
        for each in get_objects(annex, "tool_responses")
    ]
    return replace(
        turn,
        expectations=get_object(annex, "expectations") | turn.expectations,
        tool_responses=turn.tool_responses + recorded,
    )
