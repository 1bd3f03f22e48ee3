"""ToolArguments: was each tool declared, and do the arguments fit its schema?"""

from collections import defaultdict

import msgspec

from spangauge_scorers.core.base import DeclaredScorer
from spangauge_scorers.core.expectations import ACTUAL_CALLS, parse_calls
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.run import Run, ToolCall, ToolDeclaration
from spangauge_scorers.core.shared import once_if_shared
from spangauge_scorers.core.showing import clip, listed
from spangauge_scorers.schemas.validation import Checker, Misfit, TooCostly, tool_checker
from spangauge_scorers.tools.tool_trajectory import FRAMEWORK_CALLS

_MOST_FAULTS = 4


class ToolArguments(DeclaredScorer):
    """Scores 0 if any call is known to break its tool's declaration in `run.tools`, else 1.

    >>> tools = [ToolDeclaration("book", parameters={"type": "object", "required": ["seat"]})]
    >>> ToolArguments()(run=Run(tools=tools, tool_calls=[ToolCall(name="book", args={})])).outcome
    'fail'
    """

    def assess(self, run: Run) -> Feedback:
        if (stated := run.expectations.get(ACTUAL_CALLS)) is not None:
            try:
                run = msgspec.structs.replace(run, tool_calls=parse_calls(stated))
            except ValueError as error:
                return self.broke(f"Cannot read {ACTUAL_CALLS}: {error}.", "bad_reference")
        elif not run.tool_calls_known:
            return self.without_calls()
        calls = [call for call in run.all_tool_calls() if call.name not in FRAMEWORK_CALLS]
        if not calls:
            return self.without_all_spans(run) or self.scored(1.0, "No tool was called.")
        if run.tools is None:
            return self.skipped(Skip.NOT_CAPTURED, "The tool declarations were not captured.")
        tools = _tools_of(run.tools)
        own = set(map(id, run.tool_calls))
        faults: list[Misfit] = []
        unknown = None
        for number, call in enumerate(calls, 1):
            if call.by_app:
                continue
            if call.name in tools.declared:
                misfits, doubt = tools.check(call)
                unknown = unknown or doubt
                if misfits:
                    wrong = listed([misfit.message for misfit in misfits], "; ", 3)
                    kind = f"bad arguments to {call.name}: {misfits[0].kind}"
                    faults.append(Misfit(kind, f"Call {number}, {call.name}: {wrong}."))
            elif not call.name:
                unknown = unknown or f"The name of call {number} was not captured."
            # It ran, so it may have been declared out of sight: in a model call that is missing, or whose
            # instrumentation records no tools.
            elif not call.failed and (
                run.partial or not run.tools or (id(call) not in own and call.step is None)
            ):
                unknown = unknown or f"The declaration of {call.name} was not captured."
            # No call could pass here, so failures alone would count. `tool_errors` fails this one.
            elif call.failed and run.content_hint:
                unknown = unknown or f"The arguments of {call.name} were not captured."
            else:
                name = clip(call.name, 80)
                faults.append(Misfit(f"undeclared tool: {name}", f"Call {number}, {name}: not declared."))
            if len(faults) == _MOST_FAULTS:
                break
        if faults:
            return self.scored(0.0, " ".join(fault.message for fault in faults), faults[0].kind)
        if unknown:
            return self.skipped(Skip.NOT_CAPTURED, unknown)
        return self.without_all_spans(run) or self.scored(1.0, "Every call fits its tool's declaration.")


class _Tools:
    """A run's declarations. Only those of the tools that were called are compiled."""

    def __init__(self, tools: list[ToolDeclaration]) -> None:
        self._schemas = [tool.parameters for tool in tools]
        self.declared: defaultdict[str, list[int]] = defaultdict(list)
        for position, tool in enumerate(tools):
            self.declared[tool.name].append(position)
        self._checkers: dict[int, Checker | str] = {}

    def check(self, call: ToolCall) -> tuple[list[Misfit], str | None]:
        """What is wrong with the arguments, or why that is unknown. Agents may share a tool's name."""
        if call.args is None:
            return [], f"The arguments to {call.name} were not captured."
        positions = self.declared[call.name]
        if call.declaration is not None and call.declaration in positions:
            positions = [call.declaration]
        misfits: list[Misfit] = []
        doubt = None
        for position in positions:
            if position not in self._checkers:
                schema = self._schemas[position]
                self._checkers[position] = "it was not captured" if schema is None else tool_checker(schema)
            checker = self._checkers[position]
            if isinstance(checker, Checker):
                try:
                    if not (misfits := checker.misfits(call.args, "the argument object")):
                        return [], None
                except TooCostly as error:
                    doubt = f"The call to {call.name} was not checked: {error}."
            elif call.args or any(self._schemas[each] for each in positions):
                doubt = f"The schema of {call.name} cannot be used: {checker}."
        return ([] if doubt else misfits), doubt


_tools_of = once_if_shared(_Tools)
