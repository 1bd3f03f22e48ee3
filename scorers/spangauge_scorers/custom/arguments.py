"""Fills a user's function's parameters, by name, from a Run."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from spangauge_scorers.core.conversation import Conversation
from spangauge_scorers.core.expectations import AMBIGUOUS, NOTES
from spangauge_scorers.core.run import Run
from spangauge_scorers.core.shared import SharedExpectations, Toolset


class Unknown(KeyError):
    """The function needs something that the run does not hold, so the run is skipped."""

    def __init__(self, part: str, key: str = "") -> None:
        super().__init__(key or part)
        self.part, self.key = part, key


class Content:
    """A `request` or a `response`."""

    def __init__(self, part: str, text: str | None) -> None:
        self._part, self._text = part, text

    @property
    def content(self) -> str:
        if self._text is None:
            raise Unknown(self._part)
        return self._text

    def __str__(self) -> str:
        return self.content


class Expectations(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise Unknown("expectations", str(key))


def _inputs(run: Run) -> Any:
    # Only a row gives `inputs` as a string. A span's list of messages is not the application's inputs.
    if isinstance(run.inputs, Mapping | str) or (run.inputs is not None and not run.trace_id):
        return run.inputs
    return None if run.input is None else {"question": run.input}


_SOURCES: dict[str, Callable[[Run], Any]] = {
    "inputs": _inputs,
    "outputs": lambda run: run.output if run.outputs is None else run.outputs,
    "expectations": lambda run: Expectations(
        (key, value) for key, value in run.expectations.items() if key not in (AMBIGUOUS, NOTES)
    ),
    "run": lambda run: run,
    "trace": lambda run: run,
    "request": lambda run: Content("inputs", run.input),
    "response": lambda run: Content("outputs", run.output),
}
_NAMES = (*_SOURCES, "conversation")


def _copied(value: Any) -> Any:
    """Copies containers, so that a function cannot change what the next scorer sees. Objects are shared."""
    if isinstance(value, msgspec.Struct):
        fields = {name: _copied(getattr(value, name)) for name in value.__struct_fields__}
        return msgspec.structs.replace(value, **fields)
    if type(value) in (dict, SharedExpectations):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) in (list, Toolset) else value


class Arguments:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._parameters = list(inspect.signature(function).parameters.values())
        self.names = {each.name for each in self._parameters} & set(_NAMES)
        for each in self._parameters:
            if each.kind is each.VAR_KEYWORD:
                self.names |= {"inputs", "outputs", "expectations", "run", "trace"}
            elif each.name not in _NAMES and each.default is each.empty:
                raise TypeError(f"{name} has the parameter {each.name!r}; choose from {', '.join(_NAMES)}")

    def call(self, conversation: Conversation) -> Any:
        """Every parameter but `conversation` is filled from the last run."""
        conversation = _copied(conversation)
        named = {
            name: conversation if name == "conversation" else _SOURCES[name](conversation.last)
            for name in self.names
        }
        positional = []
        for each in self._parameters:
            if each.name in named and named[each.name] is None:
                if each.default is each.empty:
                    raise Unknown(each.name)
                named[each.name] = each.default
            if each.kind is each.POSITIONAL_ONLY:
                positional.append(named.pop(each.name, each.default))
        return self._function(*positional, **named)
