"""The base of judges whose criteria, and the parts of a run that they read, the user chooses."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from spangauge_scorers.core.base import Scope, declared, given_as
from spangauge_scorers.core.expectations import EXPECTED_RESPONSE
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.options import texts
from spangauge_scorers.core.run import Run
from spangauge_scorers.judges import record
from spangauge_scorers.judges.question import Question
from spangauge_scorers.judges.reference import expected_facts, stated
from spangauge_scorers.judges.whole import ConversationJudge

Part = Literal["instructions", "conversation", "documents", "tool_calls", "reference"]


@declared
class ChosenPartsJudge(ConversationJudge):
    """Reads the question and the answer, or every message if `scope` says so. `include` names what else."""

    include: Sequence[str] = given_as(Part | Sequence[Part], ())
    scope: Scope = "run"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.include = texts("include", self.include)
        if unknown := [part for part in self.include if part not in get_args(Part)]:
            raise ValueError(f"include takes {', '.join(get_args(Part))}, not {unknown[0]!r}")
        self.uses_reference = "reference" in self.include
        if self.uses_reference and self.scope == "conversation":
            raise ValueError(
                "include cannot name reference for a whole conversation: a reference is one run's"
            )

    def questions(self, run: Run) -> list[Question] | Feedback:
        if self.scope == "conversation":
            return super().questions(run)
        if run.output is None:
            return self.without_answer(run)
        data: dict[str, Any] = {}
        for part in self.include:
            data[part] = self._part(part, run)
            if isinstance(skip := data[part], Feedback):
                return skip
            if data[part] is None:
                return self.skipped(Skip.NOT_CAPTURED, f"The run's {part} were not captured.")
        data |= {"question": run.input, "answer": self.answer_of(run)}
        return self.ask(data, self.gap_in(run), self.items)

    def gap_in(self, run: Run) -> str | None:
        if run.input is None:
            return "the user's question was not captured"
        return run.answer_gap or (record.conversation_gap(run) if "conversation" in self.include else None)

    def _part(self, part: str, run: Run) -> Any:
        if part == "reference":
            reference = [*filter(None, [stated(run, EXPECTED_RESPONSE)]), *expected_facts(run)]
            return reference or self.without_reference(run, EXPECTED_RESPONSE)
        if part == "tool_calls":
            if missing := record.missing_result(run):
                return self.skipped(Skip.NOT_CAPTURED, missing)
            return self.without_all_spans(run) or record.tool_calls(run)
        if part == "conversation":
            if run.history is None:
                return self.skipped(Skip.NOT_CAPTURED, "The earlier turns were not captured.")
            return record.conversation(run) or []
        return run.instructions if part == "instructions" else run.retrieved
