"""LangGraph graphs and other LangChain runnables.

A compiled graph takes no middleware, so the hook is `BaseTool.run`, which every tool goes through, MCP's too.
"""

import copy
import functools
import gc
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from spangauge.base.errors import UserError
from spangauge.base.replayable import as_arguments, as_text
from spangauge.datasets import Turn
from spangauge.datasets.history import as_chat
from spangauge.evaluation.adapters.base import Adapter, Played, unmarked
from spangauge.evaluation.player import Player, player_for
from spangauge.evaluation.recordings import Replay
from spangauge_scorers import ToolCall
from spangauge_scorers.core.run import ToolDeclaration
from spangauge_scorers.core.text import answer_text

_QUESTION_KEYS = ("input", "question", "query")
_HISTORY_KEYS = ("chat_history", "history")
_HANDOFF = "__handoff_destination"  # the mark of langgraph-supervisor and langgraph-swarm


def adapt(given: Any) -> Adapter | None:
    return LangChainAgent(given) if isinstance(given, Runnable) else None


class LangChainAgent(Adapter):
    def __init__(self, runnable: Any) -> None:
        _hook_tools()
        if getattr(runnable, "checkpointer", None):  # Cases must stay out of the real one.
            from langgraph.checkpoint.memory import InMemorySaver

            runnable = runnable.copy({"checkpointer": InMemorySaver()})
        self._runnable = runnable
        self._is_graph = hasattr(runnable, "channels")
        keys = runnable.channels if self._is_graph else runnable.get_input_schema().model_fields
        self._keys = {key for key in keys if key != "root" and not key.startswith(("__", "branch:"))}

    def obstacle(self, replay: Replay) -> str | None:
        parts = list(_parts(self._runnable))
        if any(type(part).__name__ == "RemoteGraph" for part in parts):
            return "A RemoteGraph runs its tools elsewhere, so they cannot be held back."
        if any(hasattr(part, "tools_by_name") for part in parts):  # a ToolNode
            return None
        # Its own code makes the calls, and may make them of plain functions.
        tools = {each.name for each in gc.get_objects() if BaseTool in type(each).__mro__}
        if missing := unmarked(replay.recordings.names - replay.real - tools):
            return (
                f"Calls of {', '.join(missing)} cannot be held back: no LangChain tool has such a name. "
                "Mark a plain function with @spangauge.replayable."
            )
        return None

    def check(self, turn: Turn) -> None:
        self._input(turn, {}, [])

    async def ask(self, dialogue: Played, turn: Turn) -> Any:
        case = dialogue.case
        state, earlier = dialogue.memory or (
            copy.deepcopy(case.state),
            convert_to_messages(as_chat(case.history)),
        )
        watcher = _Watcher(dialogue.player)
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "callbacks": [watcher]}
        result = await self._runnable.ainvoke(self._input(turn, state, earlier), config)
        # Never resumed: what waits for a person may be code that acts, and that no replay holds back.
        dialogue.player.paused = isinstance(result, dict) and bool(result.get("__interrupt__"))
        state = result if self._is_graph and isinstance(result, dict) else state
        if isinstance(result, dict) and (messages := result.get("messages")):
            messages = convert_to_messages(messages)
            asked = max((at for at, each in enumerate(messages) if each.type == "human"), default=-1)
            new = messages[asked + 1 :]
            _note_calls(dialogue.player, new)
            answer = result.get("structured_response") or (str(new[-1].text) if new else "")
            has_answered = bool(new) and new[-1].type == "ai" and not new[-1].tool_calls
            state = {key: value for key, value in state.items() if key != "structured_response"}
        else:
            answer = str(result.text) if isinstance(result, BaseMessage) else result
            has_answered = False
            messages = [*earlier, HumanMessage(turn.input), AIMessage(answer_text(answer))]
        dialogue.memory = state, messages
        return None if dialogue.player.paused and not has_answered else answer

    def _input(self, turn: Turn, state: dict[str, Any], earlier: list[Any]) -> Any:
        if not self._keys:
            return [*earlier, HumanMessage(turn.input)] if earlier else turn.input
        inputs = turn.inputs if isinstance(turn.inputs, dict) else {}
        own = {key: copy.deepcopy(value) for key, value in inputs.items() if key in self._keys}
        given = {key: value for key, value in state.items() if key in self._keys}
        given |= {key: earlier for key in _HISTORY_KEYS if key in self._keys}
        if "messages" in self._keys:
            given["messages"] = [*earlier, HumanMessage(turn.input)]
        if key := next((key for key in _QUESTION_KEYS if key in self._keys), None):
            given[key] = turn.input
        elif "messages" not in self._keys and not own:
            raise UserError(
                f"the agent takes {', '.join(sorted(self._keys))}, and none is messages, "
                f"{', '.join(_QUESTION_KEYS)} or one of the case's inputs"
            )
        return given | own


def _parts(runnable: Any) -> Iterator[Any]:
    yield runnable
    for node in getattr(runnable, "nodes", {}).values():
        yield from _parts(getattr(node, "bound", None))


def _note_calls(player: Player, messages: list[Any]) -> None:
    replies = [each for each in messages if isinstance(each, AIMessage)]
    errors = {m.tool_call_id: str(m.text) for m in messages if getattr(m, "status", None) == "error"}
    for step, reply in enumerate(replies):
        for call in reply.tool_calls:
            error = errors.get(call["id"])
            request = ToolCall(name=call["name"], args=call["args"], id=call["id"], step=step, error=error)
            request.failed = True if error is not None else None
            player.asked(request)


class _Watcher(BaseCallbackHandler):  # type: ignore[misc]
    """Notes the tools that a model is offered. It stops a request that offers a hosted MCP server."""

    raise_error = True

    def __init__(self, player: Player) -> None:
        self._player = player

    def on_chat_model_start(self, *_: Any, invocation_params: Any = None, **__: Any) -> None:
        params = invocation_params or {}
        tools = [each for each in params.get("tools") or () if isinstance(each, dict)]
        hosted = {each.get("server_label", "mcp") for each in tools if each.get("type") == "mcp"}
        hosted |= {each.get("name", "mcp") for each in params.get("mcp_servers") or ()}
        if (replay := self._player.replay) and (names := ", ".join(sorted(hosted - replay.real))):
            raise RuntimeError(f"The provider would call the MCP server {names}. Allow it with --real-tool.")
        for offered in tools:
            if "name" in (tool := offered.get("function", offered)):
                schema = tool.get("parameters") or tool.get("input_schema")
                self._player.tools[tool["name"]] = ToolDeclaration(
                    tool["name"], tool.get("description"), schema
                )


@functools.cache
def _hook_tools() -> None:
    run, arun = BaseTool.run, BaseTool.arun

    @functools.wraps(run)
    def hooked_run(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with _played(tool, tool_input, kwargs.get("tool_call_id")) as (runner, outputs):
            outputs.append(run(runner, tool_input, *args, **kwargs))
        return outputs[0]

    @functools.wraps(arun)
    async def hooked_arun(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with _played(tool, tool_input, kwargs.get("tool_call_id")) as (runner, outputs):
            outputs.append(await arun(runner, tool_input, *args, **kwargs))
        return outputs[0]

    BaseTool.run, BaseTool.arun = hooked_run, hooked_arun


@contextmanager
def _played(tool: Any, tool_input: Any, call_id: str | None) -> Iterator[tuple[Any, list[Any]]]:
    """Gives the tool to run, and a list for its output."""
    outputs: list[Any] = []
    if (player := player_for(tool.name)) is None:
        yield tool, outputs
        return
    args = (
        tool._filter_injected_args(tool_input) if isinstance(tool_input, dict) else as_arguments(tool_input)
    )
    with player.call(tool.name, args, id=call_id, is_harmless=_HANDOFF in (tool.metadata or {})) as outcome:
        yield tool if outcome.is_real else _stand_in(tool, as_text(outcome.result)), outputs
        outcome.result = outputs[0].content if isinstance(outputs[0], ToolMessage) else outputs[0]


def _stand_in(tool: Any, result: str) -> Any:
    """A copy without the tool's code. Its arguments are still validated, and its callbacks called."""

    async def answer(*_: Any, **__: Any) -> str:
        return result

    stand_in = tool.model_copy(update={"response_format": "content"})
    vars(stand_in).update(_run=lambda *_, **__: result, _arun=answer)
    return stand_in
