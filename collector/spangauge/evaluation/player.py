"""Answers the tool calls of one turn from recordings, and notes them for agents that have no spans.

A turn is found through a context variable, so cases can run side by side. The hooks that look for it stay in
place once set and do nothing without it: a turn that timed out is still held back after the evaluation.
"""

import copy
import functools
import json
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, cast

from msgspec.structs import replace

from spangauge.base.replayable import InterceptedCall, as_text, holding, listener, listener_for, strays
from spangauge.datasets import Case, Turn
from spangauge.evaluation.recordings import Replay
from spangauge.traces.dialects.failures import error_in
from spangauge_scorers import Run, ToolCall
from spangauge_scorers.core.run import ToolDeclaration

NOT_RECORDED = "This call was not made: the evaluation has no recorded result for these arguments."
_running: ContextVar[ToolCall | None] = ContextVar("spangauge_running_tool", default=None)


class Player:
    def __init__(self, replay: Replay | None, case: Case, turn: Turn) -> None:
        self.replay, self._case, self._turn = replay, case, turn
        self.unrecorded: list[ToolCall] = []
        self.tools: dict[str, ToolDeclaration] = {}
        """What the model was offered, where the adapter can tell."""
        self.paused = False
        """The turn stopped to wait, where the adapter can tell."""
        self._calls: list[ToolCall] = []
        self._answered: list[ToolCall] = []
        self._lock = threading.Lock()

    @contextmanager
    def playing(self) -> Iterator[None]:
        token = listener.set(self)
        try:
            yield
        finally:
            listener.reset(token)

    @contextmanager
    def call(
        self,
        name: str,
        args: dict[str, Any],
        *,
        id: str | None = None,
        defaults: Mapping[str, Any] | None = None,
        is_harmless: bool = False,
    ) -> Iterator[InterceptedCall]:
        """Surrounds a tool call. A harmless tool only steers, or is an agent whose calls come here."""
        outer = _running.get()
        is_real = self.replay is None or name in self.replay.real
        if is_real and outer and outer.name == name:  # a framework's tool around a replayable function
            yield InterceptedCall(is_real=True)
            return
        call = ToolCall(name=name, args=_plain(args), id=id)
        (outer.children if outer else self._calls).append(call)
        if is_real or is_harmless:
            outcome = InterceptedCall(is_real=True)
        else:
            outcome = InterceptedCall(False, self.recorded(call, defaults or {}))
        token = _running.set(call)
        try:
            yield outcome
        except Exception as error:
            call.failed, call.error = True, f"{type(error).__name__}: {error}"
            raise
        finally:
            _running.reset(token)
        add_result(call, _result(outcome.result))

    def recorded(self, call: ToolCall, defaults: Mapping[str, Any]) -> Any:
        """The recorded result, or an error for the agent to read."""
        assert self.replay
        asked = ToolCall(name=call.name, args=call.args)
        # A framework may have filled in defaults that the model left out.
        chosen = {k: v for k, v in (call.args or {}).items() if k not in defaults or defaults[k] != v}
        with self._lock:
            repeats = self._answered.count(asked)
            self._answered.append(asked)
        for each in (asked, replace(asked, args=chosen)):
            if found := self.replay.recordings.find(self._case, self._turn, each, repeats):
                return copy.deepcopy(found.response)
        self.unrecorded.append(asked)
        return {"error": NOT_RECORDED}

    def asked(self, request: ToolCall) -> None:
        """Takes the calls in the model's own order, which parallel tools do not keep.

        One that reached no tool counts if `failed` is set: a handoff, say, or refused arguments.
        """
        for position, call in enumerate(self._calls):
            if call.id == request.id:
                call.step = request.step
                if request.failed:
                    call.failed, call.error = True, request.error
                self._calls.append(self._calls.pop(position))
                return
        if request.failed is not None:
            self._calls.append(request)

    def completed(self, run: Run | None) -> Run:
        """The run that the spans show, if any, with the calls and content that they lack."""
        run = run or Run()
        unmatched = list(run.all_tool_calls())
        for call in self._calls:
            namesakes = [each for each in unmatched if each.name == call.name]
            if not namesakes:
                run.tool_calls.append(call)
                continue
            twin = max(namesakes, key=lambda each: (each.id == call.id, each.args == call.args))
            unmatched = [each for each in unmatched if each is not twin]
            twin.args = call.args if twin.args is None else twin.args
            if not twin.result_captured:
                twin.result, twin.result_captured = call.result, call.result_captured
            if call.failed and not twin.failed:
                twin.failed, twin.error = True, call.error
        run.tool_calls_known = True
        run.paused = run.paused or self.paused
        run.tools = run.tools or list(self.tools.values()) or None
        return run


@contextmanager
def held(agent: object) -> Iterator[None]:
    """Surrounds an evaluation. If it replays, no thread may run a tool meanwhile, even between turns."""
    _follow_into_pools()  # before the taps, which put back what they found
    if getattr(agent, "replay", None):
        holding.add(agent)
    try:
        yield
    finally:
        holding.discard(agent)


def add_result(call: ToolCall, result: Any) -> None:
    call.result, call.result_captured, call.error = result, True, error_in(result)
    call.failed = call.error is not None


def player_for(tool: str) -> Player | None:
    """The turn that a call of this tool belongs to. None outside an evaluation."""
    return cast(Player | None, listener_for(tool))


@functools.cache
def _follow_into_pools() -> None:
    """Loops often run parallel calls in a pool, whose threads inherit no context. Other threads are noted."""
    start: Any = threading.Thread.start
    original: Any = ThreadPoolExecutor.submit

    @functools.wraps(original)
    def submit(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not listener.get():
            return original(pool, function, *args, **kwargs)
        function = functools.partial(copy_context().run, function)
        token = listener.set(None)  # A worker that starts now serves others later, so it is no stray.
        try:
            return original(pool, function, *args, **kwargs)
        finally:
            listener.reset(token)

    @functools.wraps(start)
    def noted_start(thread: threading.Thread) -> None:
        if getattr(listener.get(), "replay", None) or threading.current_thread() in strays:
            strays.add(thread)
        start(thread)

    threading.Thread.start = noted_start  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign,assignment]


def _plain(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, default=str))
    except (TypeError, ValueError):  # odd keys, or a cycle
        return str(value)


def _result(value: Any) -> Any:
    """As a span would give it: JSON text is read."""
    value = _plain(value)
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(as_text(value)), dict | list):
            return parsed
    return value
