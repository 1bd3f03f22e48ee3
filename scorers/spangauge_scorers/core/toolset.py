"""The tools that an agent declares in run after run, and what is worked out from them only once."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar

from spangauge_scorers.core.run import ToolDeclaration

T = TypeVar("T")


class Toolset(list[ToolDeclaration]):
    """A `Run.tools` that many runs share, so nobody may change it. A copy of it is a plain list."""

    __slots__ = ("derived",)

    def __init__(self, tools: Iterable[ToolDeclaration]) -> None:
        super().__init__(tools)
        self.derived: dict[Callable[..., Any], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def once_per_toolset(derive: Callable[[list[ToolDeclaration]], T]) -> Callable[[list[ToolDeclaration]], T]:
    """Keeps a function's result with the Toolset that it was given. For any other list it runs each time."""

    @wraps(derive, updated=())
    def remembered(tools: list[ToolDeclaration]) -> T:
        if type(tools) is not Toolset:
            return derive(tools)
        if derive not in tools.derived:
            tools.derived[derive] = derive(tools)
        result: T = tools.derived[derive]
        return result

    return remembered
