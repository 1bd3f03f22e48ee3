"""What agents and tools say on their own spans, which adds to what the model calls show or replaces it."""

import re

import msgspec

from spangauge.traces.dialects.application import ROUTE_KEY, earlier_turns
from spangauge.traces.dialects.conversation import read_opening
from spangauge.traces.dialects.outline import Placed
from spangauge.traces.dialects.step import Step, tool_declaration
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import Run, ToolDeclaration

_ROUTE_TO_END = re.compile(rf'^finish$|"{ROUTE_KEY}": ?"(?:finish|end|__end__)"', re.I)


def spokesman(root: Span | None, steps: list[Step]) -> Step | None:
    """The root's step, or the one directly inside it if that is the same agent again and has the content."""
    if root is None or not steps or steps[0].span.span_id != root.span_id:
        return None
    outer, inner = steps[0], steps[:2][-1]
    repeats = (
        (inner.input is not None or inner.inputs is not None)
        and outer.input is None
        and outer.inputs is None
        and inner.agent == outer.agent
        and all(step.span.start_ns <= inner.span.end_ns for step in steps)
    )
    return inner if repeats else outer


def prefer_what_the_root_states(run: Run, root: Step) -> None:
    """The application may change the user's message before the model sees it, and the answer afterwards."""
    if run.history is None:
        instructions = run.instructions
        for prompt in (root.prompt, earlier_turns(root)):
            if prompt and run.history is None:
                read_opening(run, prompt)
                run.instructions = instructions = instructions or run.instructions
    elif run.instructions is None and root.prompt:
        run.instructions = root.prompt.instructions()
    # What resumes a turn is a decision, and the model's prompt still has the user's message.
    asked = None if run.resumed and run.input else root.input or _only_text(root, run.input)
    if asked and run.input and asked != run.input:
        # What the application wrapped around the message is evidence too: a template, or documents.
        run.instructions = "\n".join(filter(None, [run.instructions, run.input]))
    run.input, run.inputs = asked or run.input, root.inputs
    if run.error is None:
        run.outputs = run.outputs if root.outputs is None else root.outputs
        run.output = run.output if root.output is None else root.output or run.output or ""
        if run.steps is None and run.output is None and run.outputs is not None:
            run.output = msgspec.json.encode(run.outputs).decode()
        if root.said_nothing and run.output and not run.paused and _ROUTE_TO_END.search(run.output.strip()):
            run.output = ""


def _only_text(root: Step, prompted: str | None) -> str | None:
    """A function's one text argument is the user's message, unless the model was asked something else."""
    texts = [v for v in root.inputs.values() if type(v) is str] if type(root.inputs) is dict else []
    return texts[0] if len(texts) == 1 and (prompted is None or texts[0] in prompted) else None


def declared_tools(run: Run, steps: list[Placed]) -> list[ToolDeclaration] | None:
    """For runs whose model calls declare no tools. None unless the list accounts for every agent or call."""
    agents = [placed.step for placed in steps if placed.step.kind == "agent"]
    lists = [agent.prompt.tools() if agent.prompt else None for agent in agents]
    declared = {tool.name: tool for tools in lists for tool in tools or ()}
    every_agent_declares = bool(lists) and None not in lists
    for placed in steps:
        if placed.step.kind == "tool" and (tool := tool_declaration(placed.step)):
            listed = declared.get(tool.name)
            declared[tool.name] = listed if listed and listed.parameters else tool
    if every_agent_declares or (declared and all(call.name in declared for call in run.all_tool_calls())):
        return list(declared.values())
    return None
